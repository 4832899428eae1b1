package refresher

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// listApp returns a race with an app that caches each name in a Redis list.
func listApp(t *testing.T) (race, *testenv.Site) {
	t.Parallel()
	site := testenv.NewSite(t)
	r := testenv.New(t, "keyspace \"k\" {\nkey = \"k:<id>\"\nrestore = true\nloader {\nurl = \""+site.URL+"/<id>\"\nwrites = \"app\"\n}\nfollow {\ntable \"product\" {}\n}\n}")
	r.Products(8)
	site.Handle(func(w http.ResponseWriter, req *http.Request) {
		var name string
		id := path.Base(req.URL.Path)
		if r.DB.Get(&name, "SELECT name FROM product WHERE id = ?", id) != nil {
			http.NotFound(w, req)
		} else if id != "8" && r.App.Exists(req.Context(), "k:"+id).Val() == 0 {
			r.App.RPush(req.Context(), "k:"+id, name)
		}
	})
	return race{world: on(t, r)}, site
}

func (r race) list(n int) string {
	return strings.Join(r.App.LRange(r.ctx, r.key(n), 0, -1).Val(), " ")
}

func TestAnAppIsAskedOnlyForAbsentKeysAndEachHasToAppear(t *testing.T) {
	r, site := listApp(t)
	r.App.RPush(r.ctx, r.key(1), "its own")
	r.gives(outcome.Counts{outcome.Present: 1, outcome.Filled: 1, outcome.Unfit: 1, outcome.NoRow: 1})(r.write(intent.Prewarm, 1, 2, 8, 99))
	if got := site.Requests(); !slices.Equal(got, []string{"/2", "/8", "/99"}) || r.list(1) != "its own" || r.list(2) != "p2" {
		t.Errorf("after the requests %q, the lists are %q and %q", got, r.list(1), r.list(2))
	}
	if log := r.Logs.String(); !strings.Contains(log, "the key did not appear") || !strings.Contains(log, "k:8") {
		t.Errorf("the key that did not appear is not named:\n%s", log)
	}
}

func TestAKeyThatIsAskedForIsDeletedFirstAndOneWithNoRowStaysGone(t *testing.T) {
	r, _ := listApp(t)
	r.gives(outcome.Counts{outcome.Filled: 3})(r.write(intent.Prewarm, 1, 2, 3))
	r.DB.Do("UPDATE product SET name = 'new'")
	r.DB.Do("DELETE FROM product WHERE id = 2")
	r.gives(outcome.Counts{outcome.Refreshed: 2, outcome.NoRow: 1})(r.write(intent.Asked, 1, 2, 3))
	if r.list(1) != "new" || r.list(2) != "" || r.list(3) != "new" {
		t.Errorf("the lists are %q, %q and %q", r.list(1), r.list(2), r.list(3))
	}
}

func TestAnAppThatStopsFillingKeysLosesOneAtMost(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusMovedPermanently, http.StatusNotFound, http.StatusBadGateway, http.StatusServiceUnavailable} {
		for _, good := range []int64{0, 2} { // requests before it breaks
			t.Run(fmt.Sprint(status, " after ", good), func(t *testing.T) {
				r, site := listApp(t)
				var requests atomic.Int64
				site.Handle(func(w http.ResponseWriter, req *http.Request) {
					if requests.Add(1) > good {
						w.WriteHeader(status)
					} else {
						r.App.RPush(req.Context(), "k:"+path.Base(req.URL.Path), "new")
					}
				})
				for n := 1; n <= 4; n++ {
					r.App.RPush(r.ctx, r.key(n), "old")
				}
				counts, err := r.write(intent.Overwrite, 1, 2, 3, 4)
				if left := r.App.DBSize(r.ctx).Val(); left < 3 || err == nil && counts[outcome.Unfit] == 0 {
					t.Errorf("%d keys are left, after %v and the error %v", left, counts, err)
				}
			})
		}
	}
}

func TestADryRunAsksNoAppToWrite(t *testing.T) {
	r, site := listApp(t)
	r.opts.Writer = entries.DryRun(r.cache)
	r.App.RPush(r.ctx, r.key(1), "its own")
	r.gives(outcome.Counts{outcome.Refreshed: 1, outcome.Filled: 1})(r.write(intent.Asked, 1, 2))
	if got := site.Requests(); len(got) > 0 || r.list(1) != "its own" {
		t.Errorf("it requested %q, and the list is %q", got, r.list(1))
	}
}

func TestAChangedKeyIsRequestedAgainOnlyIfItWasCached(t *testing.T) {
	r, site := listApp(t)
	r.gives(outcome.Counts{outcome.Filled: 1})(r.write(intent.Prewarm, 1))
	r.DB.Do("UPDATE product SET name = 'new'")
	r.start()
	_, err := r.Submit(r.ctx, intent.Work{Keyspace: r.Keyspace, Why: intent.Committed, Checks: []outcome.Check{{Key: r.key(1)}, {Key: r.key(2)}}})
	testenv.Must(t, err)
	r.gives(outcome.Counts{outcome.Filled: 2, outcome.Deleted: 1, outcome.NotDue: 1})(r.await(4))
	if got := site.Requests(); len(got) != 2 || r.list(1) != "new" {
		t.Errorf("after the requests %q, the list is %q", got, r.list(1))
	}
}

func TestAnAppIsNotAskedForADeletedKeyUntilItsTransactionHasHadTimeToCommit(t *testing.T) {
	r, _ := listApp(t)
	var keys []string
	for n := range 600 { // more than a batch, which is no reason to go early
		keys = append(keys, r.key(n))
	}
	deleted := time.Now()
	_, _ = r.Submit(r.ctx, intent.Work{Keyspace: r.Keyspace, Why: intent.Deleted, Keys: keys})
	q := r.queueOf(r.Keyspace)
	if ks, _, _ := q.take(deleted.Add(3900*time.Millisecond), r.batchSize); ks != nil {
		t.Error("the keys were ready before 4 s")
	}
	if _, c, items := q.take(time.Now().Add(4*time.Second), r.batchSize); len(items) == 0 || c.why != intent.Prewarm {
		t.Errorf("after 4 s, %d keys were ready for %v", len(items), c)
	}
}
