package evidence_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func (w *world) awaitProof(what string, holds func(audit.Proof) bool) (proof audit.Proof) {
	w.t.Helper()
	testenv.Eventually(w.t, what, func() bool {
		proof, _ = audit.LoadProof(w.t.Context(), w.Store, w.Keyspace.Label)
		return holds(proof)
	})
	return proof
}

func (w *world) awaitFirstPass() audit.Proof {
	w.t.Helper()
	return w.awaitProof("the audit's first pass", func(p audit.Proof) bool { return !p.Since.IsZero() })
}

func TestWhatTheLogMissesIsFoundAndPutRight(t *testing.T) {
	for name, settings := range map[string][]string{"refresh": {"follow {}"}, "delete": {`follow { action = "delete" }`}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, products(settings...))
			w.DB.Do("CREATE TABLE brand (id INT PRIMARY KEY)")
			w.DB.Do("INSERT INTO brand VALUES (1)")
			w.DB.Do("ALTER TABLE product ADD brand INT, ADD FOREIGN KEY (brand) REFERENCES brand (id) ON DELETE CASCADE")
			w.DB.Do("UPDATE product SET brand = 1 WHERE id = 3")
			w.cache(1, 20, asQueried)
			w.App.Persist(t.Context(), key(2))
			w.start()
			w.awaitFirstPass()
			w.DB.Session("SET sql_log_bin = 0", "UPDATE product SET name = 'new' WHERE id <= 2", "DELETE FROM brand")

			w.await(1, absent) // the query might be at fault, and the app can do without an entry that has a TTL
			w.await(2, map[string]string{"refresh": row(2, "new"), "delete": absent}[name])
			w.await(3, absent)
			w.want(4, row(4, "p4"))
			proof := w.awaitProof("a pass that finds nothing", func(p audit.Proof) bool { return p.LastHour.Wrong >= 3 && p.Recent.Wrong == 0 })
			if got := proof.LastHour; got.Wrong != 3 || got.Unexplained != 3 || got.Left != 0 || got.Checked < 20+17 {
				t.Errorf("the last hour had %+v", got)
			}
		})
	}
}

func TestAnotherSpellingOfAnIDIsAuditedToo(t *testing.T) {
	for _, c := range []struct{ table, quote, changed, kept string }{
		{"id INT PRIMARY KEY", "", "007", "08"},
		{"id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY", `"`, "u7", "u8"},
	} {
		t.Run(c.changed, func(t *testing.T) {
			w := newWorld(t, keyspace("SELECT id, name FROM account", "follow {}"))
			w.DB.Do("CREATE TABLE account (" + c.table + ", name TEXT)")
			value := func(id string) string {
				return `{"id":` + c.quote + strings.TrimLeft(id, "0") + c.quote + `,"name":"old"}`
			}
			prefix := strings.ToUpper(strings.Trim(c.kept, "08"))
			for i := 1; i < 20; i++ {
				id := fmt.Sprint(prefix, i)
				w.DB.Do("INSERT INTO account VALUES (?, 'old')", id)
				testenv.Must(t, w.App.Set(t.Context(), key(id), value(id), time.Hour).Err())
			}
			for _, id := range []string{c.changed, c.kept} { // whose values have the ids as their keys do
				testenv.Must(t, w.App.Set(t.Context(), key(id), value(id), time.Hour).Err())
			}
			w.start()
			w.awaitFirstPass()
			w.DB.Session("SET sql_log_bin = 0", "UPDATE account SET name = 'new' WHERE id = '"+c.changed+"'")
			w.await(c.changed, absent)
			w.want(c.kept, value(c.kept))
		})
	}
}

func TestAFirstPassRepairsOldEntriesAndNothingElse(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, name, note FROM product", "follow {}", plain))
	w.DB.Do("ALTER TABLE product ADD note TEXT")
	w.cache(1, 20, `{"name": "pID", "id": ID}`) // with no null, and in another order
	kept := map[any]string{2: `{"id":2,"name":"p2","more":1}`, 3: "\x80\x05\x95", 404: "null", "next_id": "21", "7:cart": "[1]"}
	for id, value := range kept {
		w.set(id, value)
	}
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1") // before anything follows the log
	w.start()
	if got := w.awaitFirstPass().Recent; got.Wrong != 1 || got.Unexplained != 0 || got.Example != key(1) {
		t.Errorf("the first pass found %+v", got)
	}
	w.want(1, absent)
	w.want(4, `{"name": "p4", "id": 4}`)
	for id, value := range kept {
		w.want(id, value)
	}
}

func TestADeployIsNoticedAndTheAuditWritesOverNoneOfItsValues(t *testing.T) {
	for name, c := range map[string]struct {
		hcl     string
		changed int
	}{
		"in all entries": {products("follow {}"), 20},
		"in a few, with samples no more often than passes": {strings.Replace(products("follow {}"), `interval = "200ms"`, "", 1), 5},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.hcl)
			w.cache(1, 20, asQueried)
			w.start()
			w.awaitFirstPass()
			w.cache(1, c.changed, `{"id":ID,"name":"***"}`)
			testenv.Eventually(t, "the format to be contradicted", func() bool {
				for id := 1; id <= c.changed; id++ {
					switch value := w.get(id); value {
					case row(id, "***"):
					case absent:
						w.set(id, row(id, "***"))
					default:
						t.Fatalf("%s holds %s", key(id), value)
					}
				}
				return w.daemon.Logged("the keyspace is held") > 0
			})
		})
	}
}

func TestBusyEntriesAndThoseOfAnEmptiedTableAreRepairedAndNoCountIsLost(t *testing.T) {
	const hashes = "SELECT id, name, stock FROM product"
	t.Run("busy", func(t *testing.T) {
		w := newWorld(t, keyspace(hashes, `shape = "hash"`, `counters = ["stock"]`, "follow {}")).withStock()
		for id := 1; id <= 9; id++ {
			w.App.HSet(t.Context(), key(id), "id", id, "name", fmt.Sprint("p", id), "stock", 100)
		}
		w.start()
		sold := 0
		testenv.Eventually(t, "the entries to be repaired", func() bool {
			sold++
			w.App.HIncrBy(t.Context(), key(1), "stock", -1)
			w.DB.Session("SET sql_log_bin = 0", fmt.Sprintf("UPDATE product SET name = IF(id = 1, 'new', 'new %d') WHERE id <= 2", sold))
			return w.field(1, "name") == "new" && w.field(2, "name") != "p2"
		})
		if got := w.field(1, "stock"); got != fmt.Sprint(100-sold) {
			t.Errorf("the stock is %s after %d were sold", got, sold)
		}
	})
	t.Run("counted, where changed keys are deleted", func(t *testing.T) {
		w := newWorld(t, keyspace(hashes, `shape = "hash"`, `follow { action = "delete" }`)).withStock()
		for id := 1; id <= 20; id++ {
			w.App.HSet(t.Context(), key(id), "id", id, "name", fmt.Sprint("p", id), "stock", 100)
			w.App.Expire(t.Context(), key(id), time.Hour)
		}
		w.App.HIncrBy(t.Context(), key(1), "stock", -7)
		w.start()
		if got := w.awaitFirstPass().Recent; got.Left != 1 || w.field(1, "stock") != "93" {
			t.Errorf("the first pass found %+v, and left the stock at %q", got, w.field(1, "stock"))
		}
	})
	t.Run("emptied", func(t *testing.T) {
		w := newWorld(t, products("follow {}"))
		w.cache(1, 20, asQueried)
		w.set("next_id", "21")
		w.start()
		w.DB.Session("SET sql_log_bin = 0", "DELETE FROM product")
		w.awaitEntries(0)
		w.want("next_id", "21")
	})
}

func TestAValueThatDiffersAtEachLoadIsNotRepaired(t *testing.T) {
	w := newWorld(t, keyspace("SELECT id, CAST(NOW(6) AS CHAR) AS at FROM product", "follow {}", plain))
	w.set(1, `{"id":1,"at":"2020-01-01 00:00:00.000000"}`)
	w.start()
	if got := w.awaitFirstPass().Recent; got.Wrong != 0 || w.get(1) == absent {
		t.Errorf("the first pass found %+v, and left %s", got, w.get(1))
	}
}

func TestAnOldRowThatIsSetAfterTheLastRecheckGoesBeforeAnyAudit(t *testing.T) {
	for name, follow := range map[string]string{"refresh": "follow {}", "delete": `follow { action = "delete" }`} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, products(follow))
			w.cache(3, 20, asQueried)
			w.start()
			w.DB.Do("UPDATE product SET name = 'new' WHERE id <= 2")
			w.awaitLastRecheck()
			w.set(2, row(2, "new"))
			if name == "refresh" { // an app that writes through, and has yet to commit
				w.App.Set(t.Context(), key(2), row(2, "newer"), 0)
			}
			w.set(1, row(1, "p1"))
			w.await(1, absent)
			if name == "refresh" {
				w.want(2, row(2, "newer"))
				w.set(2, row(2, "new"))
			}
			now := w.Store.Now()
			if got := w.awaitProof("the next pass", func(p audit.Proof) bool { return p.Since.After(now) }).LastHour; got.Wrong > 0 {
				t.Errorf("it was left to the audit, which found %+v", got)
			}
			w.want(2, row(2, "new"))
		})
	}
}

func TestAnEditedQueryReachesTheEntriesThatAreCached(t *testing.T) {
	w := newWorld(t, products("follow {}", "prewarm {}", plain))
	w.start()
	w.await(20, row(20, "p20"))
	config, err := os.ReadFile(w.Path)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(w.Path, []byte(strings.Replace(string(config), "id, name", "id, UPPER(name) AS name", 1)), 0o600))
	w.daemon.Signal(syscall.SIGHUP)
	w.awaitResync()
	for id := 1; id <= 20; id++ {
		w.want(id, row(id, fmt.Sprint("P", id)))
	}
}

func TestARepairOfManyUUIDsScansTheCacheOnlyToSampleAndToListIt(t *testing.T) {
	const entries, perScan = 4000, 500
	w := newWorld(t, keyspace("SELECT id, name FROM thing", plain))
	w.DB.Do("CREATE TABLE thing (id CHAR(36) PRIMARY KEY, name VARCHAR(9))")
	ids, pipe := make([]string, entries), w.App.Pipeline()
	for i := range ids {
		ids[i] = fmt.Sprintf("%08x-0000-4000-8000-000000000000", i)
		pipe.Set(t.Context(), key(ids[i]), fmt.Sprintf(`{"id":%q,"name":"old"}`, ids[i]), time.Hour)
	}
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)
	w.DB.Do("INSERT INTO thing VALUES ('" + strings.Join(ids, "', 'new'), ('") + "', 'new')")
	w.says(0, "audit --all --repair", fmt.Sprint(entries, " repaired"))
	info, err := redisconn.ReadInfo(t.Context(), w.App, "commandstats")
	testenv.Must(t, err)
	if scans, _ := strconv.Atoi(info.Part("cmdstat_scan", "calls")); scans == 0 || scans > entries/perScan+4 {
		t.Errorf("it took %d pages to repair %d entries", scans, entries)
	}
}
