package databases_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// deleting is a keyspace that has no query, so that only the stream can touch its keys.
func deleting(key, tables string) string {
	label, _, _ := strings.Cut(key, ":")
	return fmt.Sprintf("keyspace %q {\nkey = %q\nfollow {\naction = \"delete\"\n%s\n}\n}\n", label, key, tables)
}

func onPostgres(t *testing.T, hcl string, schema ...string) *world {
	t.Parallel()
	return newWorld(t, testenv.PostgresDatabase(t), hcl, schema...)
}

var (
	items       = space("item:<id>", "SELECT id, name FROM item", "follow {}")
	itemsSchema = []string{"CREATE TABLE item (id int PRIMARY KEY, name text)", "INSERT INTO item VALUES (1, 'old'), (2, 'old')", "CREATE PUBLICATION stoker FOR TABLE item"}
)

func (w *world) slots() (n int) {
	testenv.Must(w.t, w.DB.Get(&n, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"))
	return n
}

func TestTheSQLThatCheckPrintsIsAllThatAJoinNeeds(t *testing.T) {
	w := onPostgres(t, space("listing:<id>", `SELECT p.id, c.name, (SELECT count(*) FROM "Sku" WHERE product_id = p.id) AS skus
			FROM product p JOIN category c ON c.id = category_id`, "prewarm {}", "bloom {}", `follow {
			table "product" {}
			table "Sku" { columns = ["product_id"] }
			table "category" { ids = "SELECT id FROM product WHERE category_id IN (<id>)" }
		}`),
		"CREATE TABLE category (id uuid PRIMARY KEY, name text)", "INSERT INTO category VALUES (gen_random_uuid(), 'old')",
		"CREATE TABLE product (id int PRIMARY KEY, category_id uuid)", "INSERT INTO product SELECT i, id FROM category, generate_series(1, 3) i",
		`CREATE TABLE "Sku" (product_id int REFERENCES product ON DELETE CASCADE)`, `INSERT INTO "Sku" VALUES (1)`,
		"CREATE TABLE unrelated (n int)", "INSERT INTO unrelated VALUES (1)")
	listing := func(id int, name string, skus int) string {
		return fmt.Sprintf(`{"id":%d,"name":%q,"skus":%d}`, id, name, skus)
	}
	w.cure("there is no publication stoker")
	w.wantNoProblem()
	w.DB.Do("UPDATE unrelated SET n = 2") // which would fail if it had been published
	w.start()
	w.await("listing:3", listing(3, "old", 0))

	w.DB.Do(`UPDATE "Sku" SET product_id = 2`)
	w.DB.Do("DELETE FROM product WHERE id = 3")
	w.catchUp()
	w.want("listing:1", listing(1, "old", 0))
	w.want("listing:2", listing(2, "old", 1))
	w.want("listing:3", "NULL_OBJECT")
	w.DB.Do("UPDATE category SET name = 'new'")
	w.catchUp()
	w.want("listing:1", listing(1, "new", 0))
	w.wantNoResync()

	w.daemon.Signal(syscall.SIGKILL)
	testenv.Eventually(t, "the slot to go with the daemon", func() bool { return w.slots() == 0 })
	w.DB.Do("UPDATE category SET name = 'unseen'")
	w.start()
	w.await("listing:1", listing(1, "unseen", 0))
}

func TestEveryKindOfIDInTheStreamNamesItsKey(t *testing.T) {
	const uuid = "0a000000-0000-1000-8000-000000000001"
	table := func(columns string) string { return `table "t" { columns = [` + columns + `] }` }
	w := onPostgres(t, deleting("a:<id>", table(`"u"`))+deleting("b:<id>", table(`"d"`))+deleting("c:<x>:<y>", table(`"n", "s"`))+
		strings.Replace(deleting("d:<id>", table(`"b"`)), "follow", "id_format = \"hex\"\nfollow", 1)+deleting("e:<id>:*", table(`"n"`))+
		deleting("all", `table "t" { watch = ["s"] }`)+deleting("w:<id>", `table "t" {
			columns = ["n"]
			watch = ["big"]
		}`),
		"CREATE DOMAIN raw AS bytea", "CREATE TABLE t (u uuid, d date, n numeric(20), s varchar, b raw, big text, other int)",
		"ALTER TABLE t REPLICA IDENTITY FULL, ALTER big SET STORAGE EXTERNAL", "CREATE PUBLICATION stoker FOR TABLE t",
		`INSERT INTO t VALUES ('`+uuid+`', '2030-01-02', 18446744073709551615, 'é ''', '\x00ff', repeat('x', 50000), 0)`)
	w.DB.Do("ALTER DATABASE " + w.DB.Name + " SET DateStyle = 'German'")
	w.DB.Do("ALTER DATABASE " + w.DB.Name + " SET bytea_output = 'escape'")
	named := []string{"a:" + uuid, "b:2030-01-02", "c:18446744073709551615:é '", "d:00ff", "e:18446744073709551615:page:1"}
	unwatched := []string{"all", "w:18446744073709551615", "b:2030-01-03"}
	for _, key := range append(named, unwatched...) {
		w.set(key, "cached")
	}
	w.start()
	w.DB.Do("UPDATE t SET other = 1") // the stream leaves out the large value, which has not changed
	w.catchUp()
	for _, key := range named {
		w.want(key, absent)
	}
	for _, key := range unwatched {
		w.want(key, "cached")
	}
	w.DB.Do("UPDATE t SET big = NULL, s = NULL")
	w.await(unwatched[0], absent)
	w.await(unwatched[1], absent)
	w.wantNoResync()
}

func TestWhatTheStreamLeavesOutIsResynced(t *testing.T) {
	const gone = "NULL_OBJECT"
	partitioned := []string{
		"CREATE TABLE item (id int PRIMARY KEY, name text) PARTITION BY LIST (id)", "CREATE TABLE item_1 PARTITION OF item FOR VALUES IN (1)",
		"CREATE TABLE item_2 PARTITION OF item DEFAULT", itemsSchema[1], itemsSchema[2],
	}
	viaRoot := append(slices.Clone(partitioned), "ALTER PUBLICATION stoker SET (publish_via_partition_root)")
	view := []string{"CREATE TABLE base (id int PRIMARY KEY, name text)", "CREATE VIEW item AS TABLE base", itemsSchema[1], "CREATE PUBLICATION stoker FOR TABLE base"}
	for name, c := range map[string]struct {
		schema       []string
		change, want string
	}{
		"a rewritten column":    {itemsSchema, "ALTER TABLE item ALTER name TYPE text USING upper(name)", item(1, "NEW")},
		"a truncated table":     {itemsSchema, "TRUNCATE item; INSERT INTO item VALUES (2, 'two')", gone},
		"a dropped partition":   {partitioned, "DROP TABLE item_1", gone},
		"a truncated partition": {viaRoot, "TRUNCATE item_1", gone},
		"a replaced view":       {view, "CREATE OR REPLACE VIEW item AS SELECT id, upper(name) AS name FROM base", item(1, "NEW")},
		"a table made again":    {itemsSchema, "DROP TABLE item; " + itemsSchema[0] + "; INSERT INTO item VALUES (1, 'again')", item(1, "again")},
	} {
		t.Run(name, func(t *testing.T) {
			w := onPostgres(t, items, c.schema...)
			w.set("item:1", item(1, "old"))
			w.start()
			w.DB.Do("UPDATE item SET name = 'new' WHERE id = 1")
			w.wantNoResync()
			w.want("item:1", item(1, "new"))
			w.DB.Do(c.change)
			testenv.Eventually(t, "a resync", func() bool { return w.resyncs() > 0 })
			testenv.Eventually(t, "the entry to be put right", func() bool { return w.get("item:1") == c.want || c.want == gone && w.get("item:1") == absent })
			if name == "a table made again" {
				w.daemon.Await("the publication stoker lacks the table public.item")
				w.cure("lacks the table")
				w.wantNoProblem()
			}
		})
	}
}

func TestARowThatItsOwnTransactionRewritesIsCachedOnlyAsItWasCommitted(t *testing.T) {
	w := onPostgres(t, items, itemsSchema...)
	w.DB.Do("ALTER TABLE item REPLICA IDENTITY FULL")
	w.set("item:1", item(1, "old"))
	w.start()
	w.DB.Do("UPDATE item SET name = 'warm' WHERE id = 1")
	w.await("item:1", item(1, "warm"))
	w.catchUp()
	w.DB.Do("BEGIN; UPDATE item SET name = 'new' WHERE id = 1; ALTER TABLE item ALTER name TYPE text USING upper(name); COMMIT")
	testenv.Eventually(t, "the entry to change", func() bool { return w.get("item:1") != item(1, "warm") })
	w.want("item:1", item(1, "NEW"))
}

func TestCheckAsksForTheOldIDOfEachPartition(t *testing.T) {
	w := onPostgres(t, deleting("cart:<id>", `table "line" { columns = ["cart_id"] }`),
		"CREATE TABLE line (id int PRIMARY KEY, cart_id int) PARTITION BY RANGE (id)", "CREATE TABLE line_1 PARTITION OF line DEFAULT",
		"ALTER TABLE line REPLICA IDENTITY FULL", "CREATE PUBLICATION stoker FOR TABLE line", "INSERT INTO line VALUES (1, 1)")
	w.finding(check.Problem, "ALTER TABLE public.line_1 REPLICA IDENTITY FULL;", "each later partition")
	w.cure("replica identity")
	w.wantNoProblem()
	w.set("cart:1", "cached")
	w.start()
	w.DB.Do("UPDATE line SET cart_id = 2")
	w.await("cart:1", absent)
	w.wantNoResync()
}

func TestCheckNeverAdvisesWhatWouldBreakTheAppsUpdates(t *testing.T) {
	w := onPostgres(t, deleting("a:<id>", `table "made" { columns = ["n"] }`)+deleting("b:<id>", `table "parts" { columns = ["n"] }`)+deleting("c:<id>", `table "scratch" {}`),
		"CREATE TABLE made (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED)", "INSERT INTO made VALUES (1, 1)",
		"CREATE TABLE parts (n int) PARTITION BY LIST (n)", "CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY)")
	w.cure("there is no publication")
	w.DB.Do("CREATE TABLE part PARTITION OF parts DEFAULT")
	w.DB.Do("INSERT INTO parts VALUES (1)")
	w.DB.Do("UPDATE made SET n = 2")
	w.DB.Do("UPDATE parts SET n = 2")
	w.finding(check.Problem, "public.parts has no primary key")
	w.finding(check.Problem, "public.scratch is foreign or unlogged")
}

// Since PostgreSQL 18, a published table takes no UPDATE if its replica identity has a generated column.
func TestCheckLeadsATableWithAGeneratedColumnToAnIdentityThatWorks(t *testing.T) {
	t.Parallel()
	var version int
	testenv.Must(t, testenv.PostgresDatabase(t).Get(&version, "SHOW server_version_num"))
	refuses, kinds := version >= 180000, []string{"STORED"}
	if refuses {
		kinds = append(kinds, "VIRTUAL")
	}
	for _, kind := range kinds {
		schema := []string{
			"CREATE TABLE line (id int PRIMARY KEY, cart_id int NOT NULL, twice int GENERATED ALWAYS AS (2 * id) " + kind + ")",
			"INSERT INTO line VALUES (1, 1), (2, 3)", "CREATE PUBLICATION stoker FOR TABLE line",
		}
		t.Run(kind+" and an old id", func(t *testing.T) {
			w := onPostgres(t, deleting("cart:<id>", `table "line" { columns = ["cart_id"] }`), schema...)
			if _, err := w.DB.Exec("ALTER TABLE line REPLICA IDENTITY FULL; UPDATE line SET id = id; ALTER TABLE line REPLICA IDENTITY DEFAULT"); (err != nil) != refuses {
				t.Errorf("with a full identity, an update returns %v", err)
			}
			if refuses {
				w.finding(check.Problem, "has a generated column", "REPLICA IDENTITY USING INDEX", "cart_id")
			} else {
				w.finding(check.Problem, "ALTER TABLE public.line REPLICA IDENTITY FULL")
			}
			w.DB.Do("CREATE UNIQUE INDEX by_cart ON line (cart_id, id); ALTER TABLE line REPLICA IDENTITY USING INDEX by_cart")
			w.wantNoProblem()
			keys := []string{"cart:1", "cart:2", "cart:3"}
			for _, key := range keys {
				w.set(key, "cached")
			}
			w.start()
			w.DB.Do("UPDATE line SET cart_id = 2 WHERE id = 1; DELETE FROM line WHERE id = 2")
			w.wantNoResync()
			for _, key := range keys {
				w.want(key, absent)
			}
		})
		t.Run(kind+" and old numbers", func(t *testing.T) {
			number := func(more string) string {
				return space("cart_of:<id>", "SELECT id, cart_id FROM line", `shape = "value"`, "follow {}", more)
			}
			w := onPostgres(t, number(""), schema...)
			if cure := w.finding(check.Problem, "counters = []").Cure; strings.Contains(cure, "IDENTITY FULL") == refuses {
				t.Errorf("the cure is: %s", cure)
			}
			w.Configure(number("counters = []"))
			w.wantNoProblem()
		})
		if !refuses {
			continue
		}
		t.Run(kind+" and published", func(t *testing.T) {
			w := onPostgres(t, deleting("twice:<id>", `table "line" { columns = ["twice"] }`), schema...)
			w.DB.Do("ALTER PUBLICATION stoker SET (publish_generated_columns = stored)")
			if kind == "VIRTUAL" {
				w.finding(check.Problem, "is generated, so the stream leaves it out")
				return
			}
			w.cure("replica identity")
			w.wantNoProblem()
			w.set("twice:2", "cached")
			w.start()
			w.DB.Do("UPDATE line SET id = 5 WHERE id = 1")
			w.wantNoResync()
			w.want("twice:2", absent)
		})
	}
}

// With the default identity, the stream has neither the old row nor a large value that has not changed, even if that is the id.
func TestAnUnchangedLargeValueIsNotTakenForNULL(t *testing.T) {
	id := strings.Repeat("x", 200)
	w := onPostgres(t, space("doc:<id>", "SELECT id, length(body) AS size, title FROM doc", "follow {}"),
		"CREATE TABLE doc (id text PRIMARY KEY, body text, title text, pad text) WITH (toast_tuple_target = 128)",
		"ALTER TABLE doc ALTER id SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL, ALTER pad SET STORAGE PLAIN",
		"INSERT INTO doc VALUES ('"+id+"', repeat('x', 50000), 'old', repeat('x', 3000))", "CREATE PUBLICATION stoker FOR TABLE doc")
	doc := func(title string) string { return fmt.Sprintf(`{"id":%q,"size":50000,"title":%q}`, id, title) }
	w.set("doc:"+id, doc("old"))
	w.start()
	w.DB.Do("UPDATE doc SET title = 'new'")
	w.wantKeys(1)
	w.want("doc:"+id, doc("new"))
	w.wantNoResync()
}

func TestAChangedNumberIsToldFromACounter(t *testing.T) {
	w := onPostgres(t, space("stock:<id>", "SELECT id, n FROM item", `shape = "value"`, "follow {}"),
		"CREATE TABLE item (id int PRIMARY KEY, n int)", "INSERT INTO item VALUES (1, 10), (2, 10)", itemsSchema[2])
	w.cure("cannot be told from a counter")
	w.set("stock:1", "10")
	testenv.Must(t, w.App.Set(t.Context(), "stock:2", "7", 0).Err())
	w.start()
	w.DB.Do("UPDATE item SET n = 20")
	w.await("stock:1", "20")
	w.want("stock:2", "7")
}

func TestACommitIsLoadedOnlyOnceItsStandbyHasIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testenv.PostgresDatabaseOn(t, testenv.Postgres(t, "synchronous_standby_names=missing", "synchronous_commit=local")), items, itemsSchema...)
	w.set("item:1", item(1, "old"))
	w.set("item:2", item(2, "old"))
	w.start()
	committed := make(chan error)
	go func() {
		_, err := w.DB.Exec("SET synchronous_commit = on; UPDATE item SET name = 'new' WHERE id = 1")
		committed <- err
	}()
	testenv.Eventually(t, "the commit to be sent", func() bool { return w.records()[0].Keys == 1 })
	w.DB.Do("UPDATE item SET name = 'overtook' WHERE id = 2")
	// That is after the last recheck would have come.
	testenv.Eventually(t, "the follower to be behind", func() bool { return w.Store.Now().Sub(w.records()[0].Current) > 7*time.Second })
	w.want("item:1", item(1, "old"))
	w.DB.Do("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") // which lets the commit show
	testenv.Must(t, <-committed)
	w.catchUp()
	w.want("item:1", item(1, "new"))
	w.want("item:2", item(2, "overtook"))
}

func TestAStreamWaitsForAnOpenWriterAndSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testenv.PostgresDatabaseOn(t, testenv.Postgres(t)), items, itemsSchema...)
	open := w.DB.MustBegin()
	open.MustExec("UPDATE item SET name = 'new' WHERE id = 2")
	w.daemon = w.Start("run")
	w.daemon.Await("one is still open")
	testenv.Must(t, open.Commit())
	w.catchUp()
	if n := w.slots(); n != 1 {
		t.Errorf("there are %d slots", n)
	}

	// The slot keeps up, though nothing that it sends changes.
	w.DB.Do("CREATE TABLE other AS SELECT generate_series(1, 100000)")
	var end string
	testenv.Must(t, w.DB.Get(&end, "SELECT pg_current_wal_flush_lsn()::text"))
	testenv.Eventually(t, "the log to be acknowledged", func() (done bool) {
		return w.DB.Get(&done, "SELECT confirmed_flush_lsn >= $1 FROM pg_replication_slots", end) == nil && done
	})
}

func TestEverythingButTheStreamWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	db := testenv.PostgresDatabaseOn(t, server)
	pool, err := server.StartPgBouncer()
	testenv.Must(t, err)
	t.Cleanup(pool.Stop)
	app := testenv.PostgresAt(t, pool.DSN(db.Name), db.Name)
	w := newWorld(t, app, items, append(itemsSchema[:3:3], "ALTER TABLE item ADD updated_at timestamptz")...)
	if stream, err := pgconn.Connect(t.Context(), app.DSN+"&replication=database"); err != nil {
		w.finding(check.Problem, "opening the stream", "PgBouncer", "1.23")
	} else {
		testenv.Must(t, stream.Close(t.Context()))
		w.wantNoProblem()
	}
	w.Configure(space("item:<id>", "SELECT id, name FROM item", polled, "prewarm {}"))
	w.wantNoProblem()
	w.start()
	w.await("item:1", item(1, "old"))
	for i := range 20 { // on the connections that Stoker uses too
		w.rename(1, fmt.Sprint(i), now)
		var limit string
		if testenv.Must(t, app.Get(&limit, "SHOW statement_timeout")); limit != "0" {
			t.Fatalf("the app has Stoker's time limit, %s", limit)
		}
	}
	w.await("item:1", item(1, "19"))
}
