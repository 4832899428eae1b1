package refresher

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestRestoreCorrectsAKeyDeletedBeforeItsCommit(t *testing.T) {
	w := newWorld(t, "")
	tx, err := w.DB.Begin()
	testenv.Must(t, err)
	_, err = tx.Exec("UPDATE product SET name = 'new' WHERE id = 1")
	testenv.Must(t, err)
	w.afterQueries(func(n int) {
		if n == 2 { // the fill is confirmed, with the old row
			w.holds(key(1), codec.Plain, row(1, "p1"))
			testenv.Must(t, tx.Commit())
		}
	})
	if !w.restore(w.Keyspace, []string{key(1)}) {
		t.Fatal("an empty queue had no room")
	}
	w.start()
	testenv.Eventually(t, "the new row", func() bool { return w.Entry(key(1)).Value == row(1, "new") })
}

func TestRestoreMarksOnlyHotKeysWithoutARow(t *testing.T) {
	w := newWorld(t, "")
	w.hot.Store(key(404), true)
	w.restore(w.Keyspace, keyRange(404, 405))
	w.start()
	testenv.Eventually(t, "both keys", func() bool { c := w.reported(); return c[outcome.Nulled] > 0 && c[outcome.NoRow] > 0 })
	w.holds(key(404), codec.Marker, "")
	w.holds(key(405), codec.Missing, "")
}

func TestStoppingFinishesTheBatchAndPendingRechecks(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), envelope("{}", -time.Minute), 0)
	w.set(key(2), "{}", time.Hour)
	loading, resume := make(chan struct{}), make(chan struct{})
	w.duringLoad(func() { close(loading); <-resume })
	w.due(w.Keyspace, []string{key(1)})
	stop := w.start()
	<-loading
	w.queueRechecks(w.Keyspace, []item{{Check: outcome.Check{Key: key(2), Known: digest("{}", false)}, stage: lastRecheck}})
	go close(resume)
	stop()
	w.holds(key(1), codec.Envelope, row(1, "p1"))
	w.holds(key(2), codec.Plain, row(2, "p2"))
	w.hasNoLocks(1, 2)
}

func TestAPanicFailsOneBatchAndLeavesNoLock(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), envelope("{}", -time.Minute), 0)
	w.duringLoad(func() { panic("a bug") })
	w.start()
	w.due(w.Keyspace, []string{key(1)})
	w.gives(outcome.Counts{outcome.Failed: 1})(w.await(1))
	w.hasNoLocks(1)
	w.due(w.Keyspace, []string{key(1)})
	w.gives(outcome.Counts{outcome.Failed: 1, outcome.Refreshed: 1})(w.await(2))
	if !strings.Contains(w.Logs.String(), "dispatch_test.go") {
		t.Error("the panic's stack was not logged")
	}
}

func TestAnEntryWithNothingToWriteIsNotLoadedOnEverySweep(t *testing.T) {
	w := newWorld(t, logical)
	w.DB.Do("ALTER TABLE product DROP PRIMARY KEY")
	w.DB.Do("INSERT INTO product VALUES (1, 'twin')")
	keys := []string{key(1), "product:007"}
	for _, key := range keys {
		w.set(key, envelope("{}", -time.Minute), 0)
	}
	w.due(w.Keyspace, keys)
	stop := w.start()
	w.gives(outcome.Counts{outcome.Unfit: 1, outcome.ForeignID: 1})(w.await(2))
	stop()

	w.due(w.Keyspace, keys)
	w.expiries.Range(func(key, _ any) bool { t.Errorf("%s has a timer, which would fire at once", key); return true })
	if n := w.Queued(); n != 0 {
		t.Errorf("%d keys were queued again at once", n)
	}
	if later, _ := w.cooldown.split(keys, time.Now().Add(2*longestCooldown)); len(later) != 2 || len(w.cooldown.until) != 0 {
		t.Errorf("only %v get another try later, and %d are still held back", later, len(w.cooldown.until))
	}
}

func TestAStuckQueueDropsAndCountsWhatIsPastItsLimit(t *testing.T) {
	w := newWorld(t, "")
	start := time.Now()
	w.due(w.Keyspace, keyRange(1, laneLimit+7))
	if time.Since(start) < stuckAfter {
		t.Error("a queue that had been idle was taken for stuck at once")
	}
	w.due(w.Keyspace, keyRange(1, 100)) // queued already
	if got := w.reported(); got != (outcome.Counts{outcome.Dropped: 7}) || w.Queued() != laneLimit {
		t.Errorf("%v, with %d queued", got, w.Queued())
	}
	if w.restore(w.Keyspace, keyRange(1, laneLimit+1)) {
		t.Error("Restore found room for more than the limit")
	}
}

func TestHotKeysGoFirstAndKeyspacesTakeTurns(t *testing.T) {
	q, a, b := newQueue(), &keyspace.Keyspace{Label: "a"}, &keyspace.Keyspace{Label: "b"}
	q.offer(a, due, keyRange(1, source.MaxBatch+1))
	q.offer(b, due, keyRange(1, 2))
	q.offer(b, hotDue, keyRange(3, 5))
	for _, want := range []struct {
		ks *keyspace.Keyspace
		n  int
	}{{b, 3}, {a, source.MaxBatch}, {b, 2}, {a, 1}, {nil, 0}} {
		if ks, _, keys := q.take(time.Now().Add(time.Second), func(*keyspace.Keyspace) int { return source.MaxBatch }); ks != want.ks || len(keys) != want.n {
			t.Fatalf("took %d keys of %v, want %d of %v", len(keys), ks, want.n, want.ks)
		}
	}
}

func TestTheLastRecheckRepeatsOnlyItsUnsettledKeys(t *testing.T) {
	w := newWorld(t, "")
	last := func(keys ...string) (outcome.Counts, error) {
		var items []item
		for _, key := range keys {
			items = append(items, item{Check: outcome.Check{Key: key, Known: digest("{}", false)}, stage: lastRecheck})
		}
		return w.submitQueued(w.ctx, w.Ticket(), w.Keyspace, intent.Restored, items)
	}
	for id := 1; id <= 3; id++ {
		w.set(key(id), "{}", time.Hour)
	}
	w.set("product:1:updating", "1", time.Hour)
	w.duringLoad(func() { w.set(key(2), "[]", time.Hour) })
	want := outcome.Counts{outcome.Locked: 1, outcome.Changed: 1, outcome.Refreshed: 1, outcome.Filled: 1, outcome.NoRow: 1, outcome.ForeignID: 1}
	w.gives(want)(last(append(keyRange(1, 4), key(404), "product:007")...))
	_, _, again := w.queueOf(w.Keyspace).take(time.Now().Add(time.Minute), w.batchSize)
	if got := slices.Sorted(slices.Values(keysOf(again))); !slices.Equal(got, []string{key(1), key(2), key(4)}) {
		t.Errorf("queued again: %v, want the locked key, the changed one, and the one that was deleted anew", got)
	}

	w.set(key(3), "{}", time.Hour)
	w.DB.Do("DROP TABLE product")
	w.fails(1)(last(key(3)))
	if w.Queued() != 1 {
		t.Error("a key whose load failed was not queued again")
	}
}

func TestNoKeyspaceTakesEveryConnection(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products("")+"\n"+strings.Replace(products(""), "\"product\" {\nkey = \"product", "\"slow\" {\nkey = \"slow", 1))
	r.Products(1)
	w, slow := on(t, r), r.Config.Keyspaces[1]
	stalled := make(chan struct{})
	w.opts.Sources[slow] = &memory{budget: r.MySQL.Budget(), loaded: func() { <-stalled }}
	w.Refresher = New(w.opts)
	var keys []string
	for id := range 5 * source.MaxBatch {
		keys = append(keys, slow.Key(strconv.Itoa(id)))
	}
	w.restore(slow, keys)
	w.start()
	defer close(stalled)
	testenv.Eventually(t, "the slow batches", func() bool { return r.MySQL.Budget().State().InUse >= 3 })
	w.restore(w.Keyspace, []string{key(1)})
	testenv.Eventually(t, "the other keyspace's key", func() bool { return w.Entry(key(1)).Form == codec.Plain })
}

func TestAKeyThatABatchForgetsIsAnErrorOfItsOwn(t *testing.T) {
	w := newWorld(t, "")
	counts, err := w.run(w.ctx, job{Work: intent.Work{Keyspace: w.Keyspace, Keys: keyRange(1, 1)}}, func(*batch, context.Context, job) error { return nil })
	if !errors.Is(err, errUncounted) || counts != (outcome.Counts{outcome.Failed: 1}) {
		t.Errorf("got %v and %v", counts, err)
	}
}
