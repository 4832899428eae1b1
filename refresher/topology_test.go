package refresher

import (
	"context"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestEveryTopology(t *testing.T) {
	behaviours(t, map[string]func(*world){
		"a held reload does not undo an invalidation":         heldReload,
		"a held due refresh does not undo an invalidation":    heldDueRefresh,
		"a held fill does not undo an invalidation":           heldFill,
		"a held page does not undo an invalidation":           heldPage,
		"due entries are renewed in batches and unlocked":     dueEntriesAreRenewed,
		"flushing the scripts in mid-batch costs nothing":     scriptFlush,
		"another owner's lock is respected and never freed":   othersLocks,
		"a promoted key is wrapped and later unwrapped as is": promoteAndDemote,
	})
}

func heldReload(w *world) {
	w.set(key(1), envelope(row(1, "older"), time.Hour), 0)
	w.set(key(2), row(2, "older"), time.Hour)
	w.set(key(3), row(3, "older"), time.Hour)
	w.set(key(4), row(4, "older"), time.Hour)
	w.duringLoad(func() {
		w.update(1, "new")
		w.update(2, "new")
		w.update(3, "new")
		w.set(key(3), row(3, "new"), time.Hour)
	})
	w.gives(outcome.Counts{outcome.Changed: 3, outcome.Refreshed: 1})(w.reload(keyRange(1, 4)...))
	w.holds(key(1), codec.Missing, "")
	w.holds(key(2), codec.Missing, "")
	w.holds(key(3), codec.Plain, row(3, "new"))
	w.holds(key(4), codec.Plain, row(4, "p4"))
	w.hasNoLocks(1, 2, 3, 4)
}

func heldDueRefresh(w *world) {
	w.set(key(1), envelope(row(1, "older"), -time.Second), 0)
	w.set(key(2), envelope(row(2, "older"), -time.Second), 0)
	w.duringLoad(func() { w.update(1, "new") })
	w.due(w.Keyspace, keyRange(1, 2))
	w.start()
	w.gives(outcome.Counts{outcome.Changed: 1, outcome.Refreshed: 1})(w.await(2))
	w.holds(key(1), codec.Missing, "")
	w.holds(key(2), codec.Envelope, row(2, "p2"))
}

func heldFill(w *world) {
	w.duringLoad(func() {
		w.update(1, "new")
		w.DB.Do("DELETE FROM product WHERE id = 2")
		w.DB.Do("INSERT INTO product VALUES (5000, 'born')")
		w.update(4, "new")
		w.set(key(4), row(4, "new"), time.Hour)
	})
	w.gives(outcome.Counts{outcome.Filled: 3, outcome.Nulled: 1, outcome.Present: 1})(w.fill(append(keyRange(1, 4), key(5000))...))
	w.holds(key(1), codec.Envelope, row(1, "new"))
	w.holds(key(2), codec.Marker, "")
	w.holds(key(3), codec.Envelope, row(3, "p3"))
	w.holds(key(4), codec.Plain, row(4, "new"))
	w.holds(key(5000), codec.Envelope, row(5000, "born"))
}

func heldPage(w *world) {
	ticket := w.ticket()
	defer ticket.Release()
	_, err := w.Table().Page(w.ctx, ticket, source.Cursor{}, 100) // the first also asks for the query's plan
	testenv.Must(w.t, err)
	w.duringLoad(func() {
		w.update(1, "new")
		w.DB.Do("DELETE FROM product WHERE id = 2")
	})
	page, err := w.Table().Page(w.ctx, ticket, source.Cursor{}, 100)
	testenv.Must(w.t, err)
	if page.Rows[0].Value != row(1, "p1") {
		w.t.Fatalf("the page starts with %v, not the old row", page.Rows[0])
	}
	reread := func(ctx context.Context) ([]source.Row, error) { return w.Table().Reread(ctx, ticket, page) }
	w.gives(outcome.Counts{outcome.Filled: len(page.Rows) - 1, outcome.NoRow: 1})(w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Prewarm, Rows: page.Rows, Reread: reread, Ticket: ticket}))
	w.holds(key(1), codec.Envelope, row(1, "new"))
	w.holds(key(2), codec.Missing, "")
	w.holds(key(3), codec.Envelope, row(3, "p3"))
}

func dueEntriesAreRenewed(w *world) {
	keys, pipe := keyRange(1, 1200), w.App.Pipeline()
	for _, key := range keys {
		pipe.Set(w.ctx, key, envelope("{}", -time.Minute), 0)
	}
	_, err := pipe.Exec(w.ctx)
	testenv.Must(w.t, err)
	w.due(w.Keyspace, keys)
	w.due(w.Keyspace, keys) // as SCAN may repeat keys
	stop := w.start()
	w.gives(outcome.Counts{outcome.Refreshed: 1200})(w.await(1200))
	stop()
	if n := w.queries.Load(); n != 3 || w.reported().Total() != 1200 {
		w.t.Errorf("%v took %d queries, want each key once in 3", w.reported(), n)
	}
	w.holds(key(1200), codec.Envelope, row(1200, "p1200"))
	for _, sh := range w.Store.Shards() {
		if locks, err := w.Store.Node(sh.Addr).Keys(w.ctx, "*:updating").Result(); err != nil || len(locks) > 0 {
			w.t.Errorf("locks %v linger (error %v)", locks, err)
		}
	}
}

func scriptFlush(w *world) {
	keys := keyRange(1, 250)
	w.gives(outcome.Counts{outcome.Filled: 250})(w.fill(keys...))
	w.gives(outcome.Counts{outcome.Refreshed: 250})(w.reload(keys...))
	w.DB.Do("UPDATE product SET name = 'new'")
	w.duringLoad(func() {
		for _, sh := range w.Store.Shards() {
			testenv.Must(w.t, w.Store.Node(sh.Addr).ScriptFlush(w.ctx).Err())
		}
	})
	w.gives(outcome.Counts{outcome.Refreshed: 250})(w.reload(keys...))
	w.holds(key(250), codec.Envelope, row(250, "new"))
	w.hasNoLocks(1, 2, 3, 250)
}

func othersLocks(w *world) {
	for id := 1; id <= 3; id++ {
		w.set(key(id), row(id, "old"), time.Hour)
	}
	w.set("product:1:updating", "1", time.Hour)
	w.duringLoad(func() {
		w.lives("product:3:updating", 0, 10*time.Second)
		w.set("product:2:updating", "theirs", time.Hour) // as if ours had expired
	})
	w.gives(outcome.Counts{outcome.Locked: 1, outcome.Refreshed: 2})(w.reload(keyRange(1, 3)...))
	w.holds(key(1), codec.Plain, row(1, "old"))
	w.lives("product:1:updating", time.Hour, time.Hour)
	w.lives("product:2:updating", time.Hour, time.Hour)
	w.hasNoLocks(3)
}
