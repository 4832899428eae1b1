package databases_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/check"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

const (
	polled = `follow { changed_at = "updated_at" }`
	now    = "CURRENT_TIMESTAMP(6)"
)

func item(id int, name string) string { return fmt.Sprintf(`{"id":%d,"name":%q}`, id, name) }

// polledItems has a daemon poll five cached rows, whose times have some digits after the second.
func polledItems(t *testing.T, db *testenv.DB, digits int) *world {
	w := newWorld(t, db, space("item:<id>", "SELECT id, name FROM item", polled),
		fmt.Sprintf("CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), updated_at %s(%d))", db.Either("DATETIME", "TIMESTAMP"), digits),
		"INSERT INTO item SELECT i, 'old', '2020-01-01' FROM "+numbers(db, 5))
	for id := 1; id <= 5; id++ {
		w.set(fmt.Sprint("item:", id), item(id, "old"))
	}
	w.start()
	testenv.Eventually(t, "the first pass", w.isAudited)
	return w
}

func (w *world) rename(id int, name, at string) {
	w.DB.Do("UPDATE item SET name = ?, updated_at = "+at+" WHERE id = ?", name, id)
}

// wantKeys fails the test unless the feed has named so many keys.
func (w *world) wantKeys(n int64) {
	w.t.Helper()
	if w.catchUp(); w.records()[0].Keys != n {
		w.t.Errorf("the feed has named %d keys, want %d", w.records()[0].Keys, n)
	}
}

func TestPollingFindsALateCommitAndNamesEachChangeOnce(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		if db.Postgres { // where an open transaction holds up other tests
			db = testenv.PostgresDatabaseOn(t, testenv.Postgres(t, "wal_level=replica"))
		}
		w := polledItems(t, db, 6)
		late := db.MustBegin()
		late.MustExec("UPDATE item SET name = 'late', updated_at = " + now + " WHERE id = 1")
		w.rename(2, "new", now)
		w.await("item:2", item(2, "new"))
		w.wantKeys(1)
		testenv.Must(t, late.Commit())
		testenv.Eventually(t, "a reread", func() bool { return w.records()[0].Keys > 1 })
		w.await("item:1", item(1, "late"))
		w.wantKeys(2)
		w.wantNoResync()
	})
}

func TestPollingIsNotMisledByTimesThatLieAhead(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := polledItems(t, db, 6)
		w.rename(1, "old", "'2099-01-01'")
		w.rename(2, "east", now+" + INTERVAL '8' HOUR")
		testenv.Eventually(t, "a poll", func() bool { return w.records()[0].Keys == 1 })
		w.rename(3, "here", now)
		w.wantKeys(2)
		w.want("item:2", item(2, "east"))
		w.want("item:3", item(3, "here"))
	})
}

func TestPollingSeesARowChangeTwiceInOneSecond(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := polledItems(t, db, 0)
		w.rename(1, "first", "'2021-01-01'")
		w.await("item:1", item(1, "first"))
		w.rename(1, "second", "'2021-01-01'")
		w.await("item:1", item(1, "second"))
		if proof, _ := audit.LoadProof(t.Context(), w.Store, "item"); proof.LastHour.Wrong > 0 {
			t.Error("it was left to the audit")
		}
	})
}

func TestTheAuditFindsWhatPollingCannotAndRaisesNoAlarm(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := polledItems(t, db, 6)
		w.DB.Do("DELETE FROM item WHERE id = 1")
		w.await("item:1", absent)
		w.want("item:2", item(2, "old"))
		w.Run(0, "status")
	})
}

// A row whose last commit is lost goes back to an earlier time, which no poll asks for.
func TestPollingResyncsWhenAnotherServerAnswers(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, server testenv.Server) *world {
		w := newWorld(t, testenv.DatabaseOn(t, server), deleting("item:<id>", "changed_at = \"updated_at\"\ntable \"item\" {}"),
			"CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), updated_at TIMESTAMP(6) NULL)", "INSERT INTO item VALUES (1, 'old', '2020-01-01')")
		w.start()
		w.wantNoResync()
		return w
	}
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		server := testenv.Postgres(t)
		w := start(t, server)
		standby, err := server.StartStandby()
		testenv.Must(t, err)
		t.Cleanup(standby.Stop)
		standby.Kill()
		w.rename(1, "lost", now)
		w.wantKeys(1)
		w.set("item:1", "lost")
		testenv.Must(t, server.ReplaceWith(standby))
		testenv.Must(t, server.Promote())
		testenv.Eventually(t, "a resync", func() bool { return w.resyncs() > 0 })
		testenv.Eventually(t, "the entry's TTL to be cut", func() bool { return w.App.TTL(t.Context(), "item:1").Val() <= 5*time.Minute })
	})
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		w := start(t, testenv.MySQL(t, "--server-id=1"))
		w.DB.Do("SET GLOBAL server_id = 2")
		testenv.Eventually(t, "a resync", func() bool { return w.resyncs() > 0 })
		w.DB.Do("SET GLOBAL server_id = 1") // as behind a balancer, where each answers in turn
		w.catchUp()
		w.catchUp()
		if n := w.resyncs(); n != 1 {
			t.Errorf("there were %d resyncs", n)
		}
	})
}

func TestATableWithNoIndexIsNotPolledUntilItHasOne(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		w := newWorld(t, db, space("item:<id>", "SELECT i.id, s.name FROM item i JOIN shelf s ON s.id = i.shelf", `follow {
				changed_at = "updated_at"
				table "item" {}
				table "shelf" {
					changed_at = "version"
					ids = "SELECT id FROM item WHERE shelf IN (<id>)"
				}
			}`),
			"CREATE TABLE item (id INT PRIMARY KEY, shelf INT, updated_at TIMESTAMP NULL)", "CREATE INDEX by_shelf ON item (shelf)",
			"INSERT INTO item SELECT i, i, '2020-01-01' FROM "+numbers(db, 9000), db.Either("ANALYZE TABLE item", "ANALYZE item"),
			"CREATE TABLE shelf (id INT PRIMARY KEY, name VARCHAR(9), version BIGINT)", "INSERT INTO shelf VALUES (1, 'old', 1893456000000), (2, 'two', 1893456000000)")
		w.set("item:1", item(1, "old"))
		w.start()
		w.daemon.Await("no index of the table", "it is not polled")
		w.DB.Do("UPDATE item SET updated_at = " + now + " WHERE id = 5")
		w.DB.Do("UPDATE shelf SET name = 'new', version = version + 1 WHERE id = 1")
		w.wantKeys(1)
		w.want("item:1", item(1, "new"))

		w.cure("no index of the table")
		w.wantNoProblem()
		w.daemon.Await("could not be polled until now")
		w.DB.Do("UPDATE item SET shelf = 2, updated_at = " + now + " WHERE id = 1")
		w.await("item:1", item(1, "two"))
	})
}

func TestPollingIsOfferedWhenTheLogIsDenied(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, db *testenv.DB) {
		user := "reader_" + db.Name
		db.Do("CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), modified_at TIMESTAMP NULL)")
		db.Do("INSERT INTO item SELECT i, CONCAT('n', i), NULL FROM " + numbers(db, 20))
		db.Do("CREATE USER " + user + db.Either("@'127.0.0.1'", ""))
		db.Do("GRANT SELECT ON item TO " + user + db.Either("@'127.0.0.1'", ""))
		db.DSN = strings.Replace(db.DSN, db.Either("root@", "postgres@"), user+"@", 1)
		w := newWorld(t, db, space("item:<id>", "SELECT id, name FROM item", "follow {}"))
		w.finding(check.Problem, db.Either("GRANT REPLICATION", "ALTER ROLE "+user+" REPLICATION"))
		w.finding(check.Warning, "changed_at", "a delete")
		for id := 1; id <= 20; id++ {
			w.set(fmt.Sprint("item:", id), item(id, fmt.Sprint("n", id)))
		}
		drafted := testenv.Start(t, nil, "init", "--redis", w.Nodes[0].Addr, "--dsn", db.DSN)
		if drafted.Wait(); !testenv.HasAll(drafted.Stdout.String(), `# follow { changed_at = "modified_at" }`, "a delete") {
			t.Errorf("init drafts:\n%s", drafted.Stdout)
		}
		w.Configure(space("item:<id>", "SELECT id, name FROM item", `follow { changed_at = "modified_at" }`))
		w.wantNoProblem()
		w.finding(check.OK, "the user can only read")
	})
}
