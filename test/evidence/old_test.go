package evidence_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestAChangedEntryOfAHeldKeyspaceIsDeletedAndOneThatHadToStayIsRefreshedAfterwards(t *testing.T) {
	w := newWorld(t, products("follow {}", plain))
	w.cache(1, 10, `{"id":ID,"name":"pID","added":true}`)
	w.App.Set(t.Context(), key(11), row(11, "p11"), 0)
	w.start()
	w.awaitStatus("item: held")
	w.DB.Do("UPDATE product SET name = 'new' WHERE id IN (1, 11)")
	w.await(1, absent)
	w.awaitStatus("an entry may stay old", "item:11")
	w.want(11, row(11, "p11"))

	w.awaitLastRecheck()
	w.cache(2, 10, asQueried)
	w.await(11, row(11, "new"))
}

func TestAChangedEntryIsDeletedFromARedisThatIsFull(t *testing.T) {
	w := newWorld(t, products("follow {}"))
	w.cache(1, 3, asQueried)
	w.start()
	testenv.Must(t, w.App.ConfigSet(t.Context(), "maxmemory", "1").Err())
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.await(1, absent)
	w.awaitStatus("out of memory", "follow up to date")
	w.want(2, row(2, "p2"))
}

// withLoader has the app serve each product's row, unless it is down.
func withLoader(t *testing.T, rate int) (w *world, down *atomic.Bool) {
	site, down := testenv.NewSite(t), &atomic.Bool{}
	w = newWorld(t, keyspace("SELECT id FROM product", "follow {}", fmt.Sprintf("loader {\nurl = \"%s/<id>\"\nmax_requests_per_second = %d\n}", site.URL, rate)))
	site.Handle(func(res http.ResponseWriter, req *http.Request) {
		var name string
		if down.Load() || w.DB.Get(&name, "SELECT name FROM product WHERE id = ?", path.Base(req.URL.Path)) != nil {
			res.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(res, `{"name":%q}`, name)
	})
	w.cache(1, 20, `{"name":"pID"}`)
	return w, down
}

func TestAChangedEntryDoesNotWaitForALoaderThatIsDown(t *testing.T) {
	w, down := withLoader(t, 50)
	w.start()
	w.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
	w.await(1, `{"name":"new"}`)
	down.Store(true)
	for id := 2; id <= 3; id++ { // the second comes while the loader is backed off from
		w.DB.Do("UPDATE product SET name = 'new' WHERE id = ?", id)
		w.await(id, absent)
	}
}

func TestManyChangedEntriesAreDeletedFirstAndFilledAtTheLoadersPace(t *testing.T) {
	w, _ := withLoader(t, 4)
	w.start()
	w.DB.Do("UPDATE product SET name = 'new'")
	testenv.Eventually(t, "a first entry to be filled", func() bool {
		return strings.Contains(fmt.Sprint(w.all()), "new")
	})
	for id, value := range w.all() {
		if value != absent && value != `{"name":"new"}` {
			t.Errorf("%s still holds %s", key(id+1), value)
		}
	}
}

func (w *world) all() (values []string) {
	for id := 1; id <= 20; id++ {
		values = append(values, w.get(id))
	}
	return values
}

func TestTheAppsOwnMarkerGoesWhenItsRowIsInserted(t *testing.T) {
	w := newWorld(t, products("follow {}"))
	w.cache(1, 3, asQueried)
	markers := []string{"", "nil", "*", "none of these"}
	for i, marker := range markers {
		w.set(100+i, marker)
	}
	w.App.Persist(t.Context(), key(100))
	w.start()
	for i := range markers {
		w.DB.Do("INSERT INTO product VALUES (?, 'new')", 100+i)
		w.await(100+i, absent)
	}
}

func TestEntriesGoWithTheirWholeTable(t *testing.T) {
	t.Parallel()
	for name, hcl := range map[string]string{
		"refresh": products("follow {}", "prewarm {}"),
		"delete":  testenv.Unstated + "keyspace \"item\" {\nkey = \"item:<id>\"\nfollow {\naction = \"delete\"\ntable \"product\" {}\n}\n}\n",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, hcl)
			w.cache(1, 10, asQueried)
			w.start()
			w.DB.Do("TRUNCATE product")
			w.awaitEntries(0)
		})
	}
}

func TestEntriesGoWhoseRowsWereDeletedWhileNoDaemonRan(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"logged":    "DELETE FROM product WHERE id <= 20",
		"truncated": "TRUNCATE product",
		"unlogged":  "SET binlog_format = STATEMENT; DELETE FROM product WHERE id <= 20",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, keyspace("SELECT id, name FROM product", "follow {}", `mode = "logical"`))
			w.start()
			w.daemon.Stop()
			w.says(0, "prewarm item", "20 filled")
			w.DB.Do("INSERT INTO product VALUES (99, 'other')")
			w.DB.Session(strings.Split(change, "; ")...)
			w.start()
			testenv.Eventually(t, "no row to be cached", func() bool { return !strings.Contains(fmt.Sprint(w.all()), "name") })
		})
	}
}

func TestEveryCommandAgreesOnCachedIDsThatHaveNoRows(t *testing.T) {
	w := newWorld(t, products(plain))
	w.cache(101, 120, asQueried)
	const cause = "no cached id matches a row"
	w.says(1, "check", "contradicted", cause)
	w.says(1, "refresh item:101", "held", cause)
	w.says(0, "inspect item:101", "contradicted", cause)
	w.start()
	w.awaitStatus("item: held", cause)

	w.cache(1, 1, asQueried)
	w.awaitStatus("format stated")
	w.says(0, "check", "format stated")
	w.says(0, "refresh item:101", "1 nulled")
}
