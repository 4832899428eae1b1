package infer_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func pickled(text string) string {
	return "\x80\x05\x95\x0a\x00\x00\x00\x00\x00\x00\x00\x8c\x06" + text + "\x94."
}

// messy has several apps' keys over tables that all have the ids 1 to 4, among tables that none of them uses.
func messy(t *testing.T) *testenv.Rig {
	db := testenv.DatabaseOn(t, testenv.MySQL(t, servers.Binlog()...))
	r := testenv.With(t, db, redisconn.Standalone, unused)
	for _, statement := range []string{
		"CREATE TABLE users (id INT PRIMARY KEY, username VARCHAR(20) NOT NULL UNIQUE, nick VARCHAR(20) NOT NULL)",
		"CREATE TABLE shop_product (id INT PRIMARY KEY, title VARCHAR(20) NOT NULL, stock INT NOT NULL)",
		"CREATE TABLE orders (id INT PRIMARY KEY, total INT NOT NULL, status VARCHAR(9) NOT NULL)",
		"CREATE TABLE shipment (id INT PRIMARY KEY, order_id INT NOT NULL, carrier VARCHAR(20) NOT NULL, status VARCHAR(9) NOT NULL, KEY (order_id))",
		"CREATE TABLE coupon (id INT PRIMARY KEY, label VARCHAR(20) NOT NULL)",
		"CREATE TABLE price (tenant VARCHAR(9), sku INT, cents INT NOT NULL, PRIMARY KEY (tenant, sku))",
	} {
		db.Do(statement)
	}
	for n := range 20 {
		db.Do(fmt.Sprintf("CREATE TABLE other%d (id INT PRIMARY KEY) ENGINE MEMORY", n))
	}
	set := func(key, value string, ttl time.Duration) {
		testenv.Must(t, r.App.Set(t.Context(), key, value, ttl).Err())
	}
	for i, name := range []string{"alice", "bobby", "carol", "david"} {
		fill := strings.NewReplacer("ID", fmt.Sprint(i+1), "BACK", fmt.Sprint(4-i), "NAME", name).Replace
		for _, row := range []string{
			"users VALUES (ID, 'NAME', 'nick ID')", "shop_product VALUES (ID, 'Lamp ID', 70ID)", "orders VALUES (ID, 90ID, 'paid')",
			"shipment VALUES (BACK, ID, 'post ID', 'paid')", "coupon VALUES (ID, 'half ID')", "price VALUES ('acme', ID, 10ID), ('globex', ID, 20ID)",
		} {
			db.Do("INSERT INTO " + fill(row))
		}
		for key, value := range map[string]string{
			"order:ID":          `{"orderId":ID,"carrier":"post ID","status":"paid"}`,
			"user:ID":           `{"id":ID,"nick":"nick ID"}`,
			"a${b}%{c}\":ID":    `{"id":ID,"username":"NAME"}`,
			"u:NAME":            `{"id":ID,"username":"NAME"}`,
			"u:NAME:likes":      "ID",
			"prefs:ID":          `{"username":"NAME","theme":"dark ID"}`,
			"orders:ID":         `{"id":ID,"total":1,"status":"paid"}`,
			"coupon::ID":        `{"id":ID,"label":"half ID"}`,
			"offer::ID":         `{"id":ID,"label":"half ID"}`,
			"price:acme:ID":     "10ID",
			"price:globex:ID":   "20ID",
			"views:ID":          "3ID",
			":1:product:ID":     pickled("Lamp ID"),
			":1:order:ID":       pickled("paid"),
			":1:wishlist:ID":    pickled("username NAME"),
			"login:user:ID":     `{"id":ID,"nick":"nick ID"}`,
			"user:ID:updating":  "1",
			"stoker:{a}:run:ID": "1",
		} {
			set(fill(key), fill(value), time.Hour)
		}
		set(fill(":1:user:ID"), fill(pickled("NAME")), 0)
		set(fill("product:stock:ID"), fill("70ID"), 0)
		testenv.Must(t, r.App.RPush(t.Context(), fill("recent:orders:ID"), 1).Err())
	}
	set("home", "<div></div>", 0)
	db.Do("CREATE TABLE coupon_bak (PRIMARY KEY (id)) SELECT * FROM coupon")
	db.Do("CREATE VIEW people AS SELECT * FROM users")
	return r
}

// discovered returns each drafted pattern's table, and each other pattern's reason with its hints.
func discovered(t *testing.T, opts infer.Options) (found infer.Discovery, tables, reasons map[string]string) {
	t.Helper()
	found, err := infer.Discover(t.Context(), opts, func(string) {})
	testenv.Must(t, err)
	tables, reasons = map[string]string{}, map[string]string{}
	for _, d := range found.Drafted {
		tables[d.Pattern] = d.Table
	}
	for _, left := range found.LeftOut {
		reasons[left.Pattern] = fmt.Sprint(left.Reason, " ", left.Try)
	}
	return found, tables, reasons
}

func TestDiscovery(t *testing.T) {
	t.Parallel()
	r := messy(t)
	opts := infer.Options{Redis: r.Config.Redis, DSN: r.DB.DSN}

	t.Run("drafts on evidence and gives a reason for the rest", func(t *testing.T) {
		found, tables, reasons := discovered(t, opts)
		want := map[string]string{
			"order:<id>": "shipment", "user:<id>": "users", `a${b}%{c}":<id>`: "users", "price:<tenant>:<sku>": "price", ":1:product:<id>": "shop_product",
			":1:order:<id>": "orders", "coupon::<id>": "coupon", "u:<id>": "users",
		}
		if !maps.Equal(tables, want) {
			t.Errorf("drafted %q, want %q", tables, want)
		}
		for pattern, reason := range map[string]string{
			":1:user:<id>":       "with no TTL",
			"prefs:<id>":         `no column for: "theme"`,
			"orders:<id>":        `rows in "orders", but the values do not agree with them []`,
			"offer::<id>":        "[{coupon offer::<id> } {coupon_bak offer::<id> }]",
			"views:<id>":         "counters",
			"product:stock:<id>": "numbers with no TTL",
			":1:wishlist:<id>":   "may be more than a copy",
			"recent:orders:<id>": "a Redis list",
			"login:user:<id>":    "sessions",
			"user:<id>:updating": "locks",
			"stoker:*":           "Stoker's own",
			"home":               "a single key",
		} {
			if !strings.Contains(reasons[pattern], reason) {
				t.Errorf("%s: got %q, want %q", pattern, reasons[pattern], reason)
			}
		}

		cfg, err := config.Parse("config.hcl", []byte(found.Config))
		testenv.Must(t, err)
		if len(cfg.All) != len(want) || len(cfg.Keyspaces) != len(want)-2 || strings.Contains(found.Config, "alice") {
			t.Error(found.Config)
		}
		for _, ks := range cfg.Keyspaces {
			report, err := audit.Run(t.Context(), audit.Options{Store: r.Store, Source: r.MySQL.Table(ks), Keyspace: ks, MaxDuty: 1})
			testenv.Must(t, err)
			if report.Matching < 4 || report.Stale > 0 || ks.Follow == nil || ks.Counters != nil {
				t.Errorf("%s: %s\n%s", ks.Label, report, found.Config)
			}
		}
	})

	t.Run("finds the other of table and key", func(t *testing.T) {
		for _, c := range []struct{ table, key, want string }{
			{"coupon", "", "map[coupon::<id>:coupon offer::<id>:coupon]"},
			{"", "login:user:<id>", "map[login:user:<id>:users]"},
			{"", "price:<id>", "map[price:<tenant>:<sku>:price]"},
			{"", "none:<id>", "map[]"},
		} {
			one := opts
			one.Table, one.Key = c.table, c.key
			if _, tables, reasons := discovered(t, one); fmt.Sprint(tables) != c.want {
				t.Errorf("drafted %v, want %s; %q", tables, c.want, reasons)
			}
		}
		view := opts
		view.Table = "people"
		if _, err := infer.Discover(t.Context(), view, nil); !errors.Is(err, infer.ErrInput) {
			t.Errorf("a view: got %v", err)
		}
	})

	t.Run("loses only the patterns that fail", func(t *testing.T) {
		r.DB.Do("CREATE USER reader")
		for _, grant := range []string{"SELECT ON users", "SELECT ON shop_product", "INSERT ON shipment"} {
			r.DB.Do("GRANT " + grant + " TO reader")
		}
		reader := opts
		reader.DSN = strings.Replace(opts.DSN, "root", "reader", 1)
		_, tables, reasons := discovered(t, reader)
		if !slices.Equal(slices.Collect(maps.Values(tables)), []string{"users", "users", "users"}) ||
			!strings.Contains(reasons["order:<id>"], "denied") || !strings.Contains(reasons[":1:product:<id>"], "GRANT REPLICATION") {
			t.Errorf("drafted %q, and left out %q", tables, reasons)
		}
	})
}

func TestManyKindsOfKeyUnderOnePrefixAreToldApart(t *testing.T) {
	t.Parallel()
	r := shops(t)
	for _, kind := range strings.Fields("ant bat cat dog elk fox gnu hen ibis jay kiwi lynx mole shop") {
		r.App.MSet(t.Context(), "app:"+kind+":1", `{"size":1}`, "app:"+kind+":2", `{"size":2}`)
	}
	for i := range 2 * 500 { // as many words are ids, and must not use up the patterns that are tried
		r.App.Set(t.Context(), fmt.Sprintf("feed:%c%c%c:%d", 'g'+i%10, 'g'+i/10%10, 'g'+i/100, i), "x", 0)
	}
	r.App.MSet(t.Context(), "by:name:shop:Deli", `{"name":"Deli","typeId":8,"opened":"2020-02-01"}`, "app:shop:1", `{"name":"茶馆"}`, "app:shop:2", `{"name":"Café"}`)
	_, tables, reasons := discovered(t, infer.Options{Redis: r.Config.Redis, DSN: r.DB.DSN})
	if tables["app:shop:<id>"] != "shop" || tables["by:name:shop:<id>"] != "shop" || len(reasons) != 2 {
		t.Errorf("drafted %q, and left out %q", tables, reasons)
	}
}

func TestJunkCrowdsOutNoCache(t *testing.T) {
	t.Parallel()
	r := shops(t)
	pipe := r.App.Pipeline()
	for i := range 625 { // more patterns than are tried, each with more keys than the caches have
		outer, inner := fmt.Sprintf("x%c", 'a'+i%25), fmt.Sprintf("y%c", 'a'+i/25)
		for n := range 20 {
			pipe.Set(t.Context(), fmt.Sprintf("job:%s:%s:%d", outer, inner, n), "x", 0)
			pipe.Set(t.Context(), fmt.Sprintf("%s%s:%d", outer, inner, n), "x", 0)
		}
	}
	for _, prefix := range []string{"shop:", "job:shop:", "job:xa:shop:", "site:web:shop:"} {
		pipe.MSet(t.Context(), prefix+"1", `{"name":"茶馆"}`, prefix+"2", `{"name":"Café"}`)
	}
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)
	_, tables, reasons := discovered(t, infer.Options{Redis: r.Config.Redis, DSN: r.DB.DSN})
	want := map[string]string{"shop:<id>": "shop", "job:shop:<id>": "shop", "job:xa:shop:<id>": "shop", "site:web:shop:<id>": "shop"}
	if !maps.Equal(tables, want) || !strings.Contains(reasons["job:xb:yb:<id>"], "not tried, since over 100 patterns look like it") {
		t.Errorf("drafted %q, and said of some junk %q", tables, reasons["job:xb:yb:<id>"])
	}
}

func TestAParentIsFoundAmongManyTablesThatEndAlikeWithoutTryingThem(t *testing.T) {
	t.Parallel()
	db := testenv.DatabaseOn(t, testenv.MySQL(t, append(servers.Binlog(), "--general-log", "--log-output=TABLE")...))
	r := testenv.With(t, db, redisconn.Standalone, unused)
	for i := range 15 {
		db.Do(fmt.Sprintf("CREATE TABLE decoy%c_file (id INT PRIMARY KEY, name VARCHAR(20), batch_id INT) ENGINE MEMORY", 'a'+i))
	}
	db.Do("CREATE TABLE ticket_file (id INT PRIMARY KEY, name VARCHAR(20))")
	db.Do("CREATE TABLE batch (id INT PRIMARY KEY, title VARCHAR(20), ticket_file_id INT)")
	for id := 1; id <= 4; id++ {
		db.Do("INSERT INTO ticket_file VALUES (?, ?)", id+10, fmt.Sprint("receipt ", id))
		db.Do("INSERT INTO batch VALUES (?, ?, ?)", id, fmt.Sprint("spring ", id), id+10)
		value := fmt.Sprintf(`{"id":%d,"title":"spring %[1]d","ticket_file_name":"receipt %[1]d"}`, id)
		testenv.Must(t, r.App.Set(t.Context(), fmt.Sprint("batch:", id), value, time.Hour).Err())
	}
	found, _, _ := discovered(t, infer.Options{Redis: r.Config.Redis, DSN: db.DSN})
	if !strings.Contains(found.Config, `table "ticket_file" { ids =`) {
		t.Errorf("the parent is not followed:\n%s", found.Config)
	}
	var tried int
	testenv.Must(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM mysql.general_log WHERE argument RLIKE 'FROM .deco[y]|JOIN .deco[y]'").Scan(&tried))
	if tried > 0 {
		t.Errorf("%d queries read the other tables", tried)
	}
}
