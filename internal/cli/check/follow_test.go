package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func followBlock(lines ...string) string { return "follow {\n" + strings.Join(lines, "\n") + "\n}" }

// deleting is a keyspace with no query.
func deleting(name string, tables ...string) string {
	return fmt.Sprintf("keyspace %q {\nkey = \"%s:<id>\"\n%s\n}\n", name, name, followBlock(append(tables, `action = "delete"`)...))
}

const replication = "REPLICATION CLIENT, REPLICATION SLAVE ON *.*"

func TestOnlyFollowAsksForABinlog(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products())
	r.Products(1)
	r.DB.DSN = account(t, r, "SELECT ON product")
	r.Configure(products())
	run(t, r).lacks("binlog", "follow", "REPLICATION", "problem")

	r.Configure(products("follow {}"))
	fs := run(t, r)
	fs.has("problem binlog", "set log_bin")
	fs.has("ok product query")
}

// The parts share a server, whose settings some of them change.
func TestFollow(t *testing.T) {
	t.Parallel()
	server := testenv.MySQL(t, servers.Binlog()...)
	for name, test := range map[string]func(*testing.T, *testenv.Rig){
		"the cures mend the grants":          curesMendTheGrants,
		"the printed blocks cover the query": printedBlocksCoverTheQuery,
		"ids queries are tried":              idsQueriesAreTried,
		"columns must be in the log":         columnsMustBeInTheLog,
		"watched columns are named":          watchedColumnsAreNamed,
		"a table can be left out of shards":  aTableCanBeLeftOutOfShards,
		"cascades are named":                 cascadesAreNamed,
		"parts are followed":                 partsAreFollowed,
		"a loader's tables are named":        aLoadersTablesAreTheUsersToName,
		"no query is needed":                 noQueryIsNeeded,
		"the page's ACL and grant serve":     pagesACLAndGrantServe,
	} {
		t.Run(name, func(t *testing.T) {
			r := testenv.With(t, testenv.DatabaseOn(t, server), redisconn.Standalone, products())
			r.Products(20)
			test(t, r)
		})
	}
}

// asReader checks some keyspaces as a user with the least grants.
func asReader(t *testing.T, r *testenv.Rig) func(hcl ...string) findings {
	r.DB.DSN = account(t, r, "SELECT ON "+r.DB.Name+".*", replication)
	return func(hcl ...string) findings {
		t.Helper()
		r.Configure(strings.Join(hcl, ""))
		return run(t, r)
	}
}

func setGlobal(t *testing.T, r *testenv.Rig, name, value string) {
	var old string
	testenv.Must(t, r.DB.Get(&old, "SELECT @@GLOBAL."+name))
	r.DB.Do("SET GLOBAL " + name + " = " + value)
	t.Cleanup(func() {
		_, err := r.DB.Exec("SET GLOBAL " + name + " = " + old)
		testenv.Must(t, err)
	})
}

func curesMendTheGrants(t *testing.T, r *testenv.Rig) {
	r.DB.DSN = account(t, r, "SELECT ON product")
	r.Configure(products("follow {}"))
	r.Config.Database.MaxConnections = 1
	run(t, r).has("problem binlog", "GRANT "+replication+" TO '"+r.DB.Name+"'@'%'")

	r.DB.Do("GRANT REPLICATION CLIENT ON *.* TO " + r.DB.Name)
	_, cure, _ := strings.Cut(run(t, r).has("problem binlog", "may not read the binlog"), "; ")
	r.DB.Do(cure)
	fs := run(t, r)
	fs.has("ok binlog")
	fs.has("ok grants")
	fs.has("ok product follow", "changes to product")
	fs.lacks("problem", "hunter2")
	var gtidsOff []struct{ Value string } // MariaDB has no such setting, and MySQL 9.6 has it on by default
	testenv.Must(t, r.DB.Unsafe().Select(&gtidsOff, "SHOW VARIABLES WHERE Variable_name = 'gtid_mode' AND Value = 'OFF'"))
	if len(gtidsOff) == 0 {
		fs.lacks("warning binlog")
	} else {
		fs.has("warning binlog", "no GTIDs", "5 s", "gtid_mode = ON")
	}

	setGlobal(t, r, "binlog_format", "MIXED")
	run(t, r).has("warning binlog", "binlog_format = ROW")
	r.Configure(products())
	run(t, r).has("warning grants", "REPLICATION SLAVE", "only SELECT")
}

func printedBlocksCoverTheQuery(t *testing.T, r *testenv.Rig) {
	r.DB.Do("CREATE TABLE category (id INT PRIMARY KEY, name VARCHAR(20))")
	r.DB.Do("CREATE TABLE sku (id INT PRIMARY KEY, product_id BIGINT, KEY (product_id))")
	r.DB.Do("ALTER TABLE product ADD category_id INT, ADD KEY (category_id)")
	const query = "SELECT p.id, c.name, (SELECT COUNT(*) FROM sku WHERE product_id = p.id) n FROM product p LEFT JOIN category c ON c.id = p.category_id"
	check := asReader(t, r)

	fs := check(keyspaceOf("k", query, followBlock(`table "product" {}`)))
	fs.has("problem k follow", `the table "sku"`, `add table "sku" { columns = ["product_id"] }`)
	fs.has("problem k follow", `the table "category"`, `add table "category" { ids = `)
	fs.lacks("ok k follow")

	blocks := matches(`(?m); add (table .*)$`, check(keyspaceOf("k", query, "follow {}")).String())
	fs = check(keyspaceOf("k", query, followBlock(blocks...), "bloom {}"))
	fs.has("ok k follow", "product", "sku", "category")
	fs.lacks("problem", "warning k follow", "budget") // the filter needs no poll for new ids

	fs = check(keyspaceOf("k", "SELECT id, NOW() AS at FROM product", "follow {}", "bloom {}"))
	fs.has("warning k follow", "the clock")
	fs.has("ok budget")
	check(keyspaceOf("k", "SELECT id, RANK() OVER (ORDER BY name) r FROM product", "follow {}")).has("warning k follow", "other rows' keys")
	check(keyspaceOf("k", "SELECT HEX(id) AS id FROM product", followBlock(`table "product" {}`))).has("problem k follow", "computes its id", "generated")
}

func idsQueriesAreTried(t *testing.T, r *testenv.Rig) {
	r.DB.Do("CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(20))")
	ids := func(name, query string) string { return deleting(name, fmt.Sprintf(`table "tag" { ids = %q }`, query)) }
	fs := asReader(t, r)(
		ids("sound", "SELECT id FROM product WHERE id IN (<id>)"),
		ids("scans", "SELECT id FROM product WHERE name IN (<name>)"),
		ids("broken", "SELECT id FROM product WHERE tag_id IN (<id>)"),
		ids("late", "SELECT (SELECT name FROM product q WHERE q.id >= p.id) FROM product p WHERE id IN (<id>)"),
		ids("unknown", "SELECT id FROM product WHERE id IN (<product_id>)"))
	fs.has("ok sound follow")
	fs.has("warning scans follow", "rows of product", "index the column that it compares with <name>")
	fs.has("problem broken follow", `the ids query of the table "tag" fails`, "tag_id", "correct it")
	fs.has("problem late follow", "more than one row")
	fs.has("problem unknown follow", `no column "product_id"`)
	fs.lacks("warning sound", "problem scans", "ok broken follow", "missed")
}

func columnsMustBeInTheLog(t *testing.T, r *testenv.Rig) {
	for _, shard := range []string{"sku_0", "sku_1"} {
		r.DB.Do("CREATE TABLE " + shard + " (id INT PRIMARY KEY, product_id INT, code TEXT, weight DOUBLE, uid BINARY(16))")
	}
	check := asReader(t, r)
	var hcl []string
	for _, column := range []string{"id", "product_id", "code", "weight", "uid"} {
		hcl = append(hcl, deleting(column, `table "sku_*" { columns = ["`+column+`"] }`))
	}
	fs := check(hcl...)
	fs.has("problem weight follow", `"weight" of the table "sku_*" is double`)
	fs.has("warning uid follow", "raw bytes")
	fs.lacks("binlog_row_image")
	if fs.Count(Problem) != 1 {
		t.Errorf("two shards should give one problem:\n%s", fs)
	}

	r.DB.Do("CREATE TABLE essay (id INT PRIMARY KEY, body TEXT /*M! COMPRESSED */)")
	fs = check(deleting("essay", `table "essay" {}`))
	if strings.Contains(fs.has("ok mysql"), "MariaDB") {
		fs.has("problem essay follow", `"body" of the table "essay" is COMPRESSED`)

		r.DB.Do("SET GLOBAL mysql56_temporal_format = OFF")
		r.DB.Do("CREATE TABLE diary (id INT PRIMARY KEY, day DATETIME, written DATETIME(3))")
		r.DB.Do("SET GLOBAL mysql56_temporal_format = ON")
		check(deleting("diary", `table "diary" {}`)).has("problem diary follow", `"written" of the table "diary" has the time format`, "FORCE")
	}

	setGlobal(t, r, "binlog_row_image", "NOBLOB")
	fs = check(hcl...)
	fs.has("warning code follow", "NOBLOB", "binlog_row_image = FULL")
	fs.lacks("warning id", "warning product_id")

	setGlobal(t, r, "binlog_row_image", "MINIMAL")
	fs = check(hcl...)
	fs.has("warning product_id follow", "MINIMAL", "binlog_row_image = FULL")
	fs.lacks("warning id")
}

func cascadesAreNamed(t *testing.T, r *testenv.Rig) {
	child := func(name, action string) {
		r.DB.Do("CREATE TABLE " + name + " (id INT PRIMARY KEY, product_id BIGINT, CONSTRAINT `of ``" + name + "` FOREIGN KEY (product_id) REFERENCES product (id) " + action + ")")
	}
	child("sku", "ON DELETE CASCADE")
	child("review", "ON DELETE SET NULL")
	child("photo", "ON UPDATE CASCADE")
	child("sale", "")
	parentOf := func(name string) string {
		return `table "product" { ids = "SELECT id FROM ` + name + ` WHERE product_id IN (<id>)" }`
	}
	fs := asReader(t, r)(
		deleting("alone", `table "sku" { columns = ["product_id"] }`),
		deleting("gone", `table "sku" {}`, parentOf("sku")),
		deleting("nulled", `table "review" {}`),
		deleting("same", `table "sku" { columns = ["product_id"] }`, `table "product" {}`),
		deleting("moved", `table "photo" {}`, parentOf("photo")),
		deleting("restricted", `table "sale" {}`),
		strings.Replace(deleting("single", `table "sku" {}`, `table "product" {}`), ":<id>", "", 1))
	fs.lacks("problem", "warning same", "warning moved", "warning restricted", "warning single", "could not be read")

	log, err := r.MySQL.LogState(t.Context(), r.Ticket(), nil)
	testenv.Must(t, err)
	if log.LogsCascades {
		fs.lacks("foreign key")
		return
	}
	fs.has("warning alone follow", "\"of `sku\" (ON DELETE CASCADE)", `rows of "sku" when "product" changes`)
	fs.has("warning gone follow", "ON DELETE CASCADE")
	fs.has("warning nulled follow", "ON DELETE SET NULL")
}

func noQueryIsNeeded(t *testing.T, r *testenv.Rig) {
	check := asReader(t, r)
	testenv.Must(t, r.App.HSet(t.Context(), "user:1", "name", "secret").Err())
	testenv.Must(t, r.App.Set(t.Context(), "user:2", "\x80\x04secret", 0).Err())
	fs := check(deleting("user", `table "product" {}`))
	fs.has("ok config", "1 keyspace")
	fs.has("ok user follow")
	fs.has("ok user entries", "2 sampled keys")
	fs.lacks("problem", "secret", "query", "index", "format", "budget", "warning user")

	fs = check(deleting("typo", `table "produkt\u0027" {}`))
	fs.has("problem typo follow", "matches no table")
	fs.has("skipped typo entries", "correct key")
}

func pagesACLAndGrantServe(t *testing.T, r *testenv.Rig) {
	hcl := sweeps + products("follow {}", "prewarm {}") + deleting("user", `table "product" {}`)
	r.Configure(hcl)
	confine(t, r, hcl)
	r.DB.Do(strings.Replace(matches(`(?m)^(GRANT .*);$`, section(t, "access.md", "The grant for `follow`"))[0], "'stoker'", "'"+r.DB.Name+"'", 1))
	send(t, r, "ACL SETUSER stoker -unlink -sismember")
	fs := run(t, r)
	fs.has("problem acl", "+sismember +unlink")
	fs.has("problem acl", "~user:*")
	send(t, r, "ACL SETUSER stoker +unlink +sismember ~user:*")
	send(t, r, "ACL LOG RESET")

	tr := &trial{Rig: r, t: t}
	daemon := r.Start("run")
	tr.await("product:1", "p1")
	testenv.Eventually(t, "the follower to start", func() bool { return r.App.Exists(t.Context(), r.Config.All[1].Label.Key("follow")).Val() == 1 })
	testenv.Must(t, r.App.HSet(t.Context(), "user:1", "name", "p1").Err())
	testenv.Must(t, r.App.HSet(t.Context(), "user:2", "name", "p2").Err())
	r.DB.Do("UPDATE product SET name = 'changed' WHERE id = 1")
	tr.await("product:1", "changed")
	testenv.Eventually(t, "the key to be deleted", func() bool { return r.App.Exists(t.Context(), "user:1").Val() == 0 })
	r.DB.Do("ALTER TABLE product ADD note INT")
	testenv.Eventually(t, "a resync to cut a TTL", func() bool { return r.App.PTTL(t.Context(), "user:2").Val() != -1 })
	tr.finish(daemon)
}

func watchedColumnsAreNamed(t *testing.T, r *testenv.Rig) {
	r.DB.Do("ALTER TABLE product ADD views INT")
	check := asReader(t, r)
	check(keyspaceOf("k", "SELECT id, name FROM product", "follow {}")).has("ok k watch", "stated or proven", "only if it changes one of id, name")
	check(deleting("k", `table "product" {}`)).has("ok k watch", "every UPDATE of product counts")
	check(deleting("k", `table "product" { watch = ["VIEWS"] }`)).has("ok k watch", "only if it changes one of id, views")
	check(deleting("k", `table "product" { watch = ["name", "prise"] }`)).has("problem k follow", `has no column "prise"`, "watch")
}

func aTableCanBeLeftOutOfShards(t *testing.T, r *testenv.Rig) {
	r.DB.Session("CREATE TABLE order_00 (id INT)", "CREATE TABLE order_item_00 (no INT)", "CREATE TABLE order_item_01 (no INT)")
	check := asReader(t, r)
	_, cure, _ := strings.Cut(check(deleting("k", `table "order_*" {}`)).has("problem k follow", `"order_item_00" has no column`), "leave it out with ")
	check(deleting("k", `table "order_*" { `+strings.TrimSpace(cure)+` }`)).has("ok k follow")
}
