package refresher

import (
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const hmdp = `format { preset = "hmdp" }`

// stock has the keys stock:1 to stock:20, whose rows all say 100.
func stock(t *testing.T) *world {
	t.Parallel()
	r := testenv.New(t, `keyspace "stock" {
		key   = "stock:<id>"
		query = "SELECT id, 100 AS units FROM product"
		shape = "value"
		ttl   = "1h"
	}`)
	r.Products(20)
	return on(t, r)
}

func TestARecheckLeavesWhatTheAppWroteMeanwhile(t *testing.T) {
	w := stock(t)
	w.afterQueries(func(n int) {
		if n == 2 { // the key is restored; the app now stocks it itself, and sells out
			w.set("stock:1", "100", time.Hour)
			w.App.DecrBy(w.ctx, "stock:1", 100)
		}
	})
	w.restore(w.Keyspace, []string{"stock:1"})
	stop := w.start()
	counts, _ := w.await(2)
	stop()
	if w.holds("stock:1", codec.Plain, "0"); counts != (outcome.Counts{outcome.Filled: 1, outcome.Present: 1}) || w.Queued() > 0 {
		t.Errorf("%v, with %d queued", counts, w.Queued())
	}
}

func TestAnOldRowShowsForAboutAsLongAsItsTransactionWasOpen(t *testing.T) {
	var elapsed time.Duration
	for _, wait := range recheckWaits {
		// A commit that just misses one recheck waits for the next.
		if wait > 2*max(elapsed, recheckGrid) {
			t.Errorf("a transaction of %v would show its old row for %v", elapsed, wait)
		}
		elapsed += wait
	}
	if elapsed < 4*time.Second {
		t.Errorf("rechecks end after %v", elapsed)
	}
}

func TestARestoredKeyWithAClockInItsRowIsFilledOnceAndLeft(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, strings.Replace(products(""), "SELECT *", "SELECT id, NOW(6) AS at", 1))
	r.Products(200)
	w := on(t, r)
	w.restore(w.Keyspace, keyRange(1, 200))
	w.start()
	w.gives(outcome.Counts{outcome.Filled: 200, outcome.Refreshed: 200 * len(recheckWaits)})(w.await(200 * (1 + len(recheckWaits))))
	if n := w.Queued(); n > 0 {
		t.Errorf("%d keys are still queued", n)
	}
}

func TestABareNumberIsNeverWrapped(t *testing.T) {
	w := stock(t)
	w.set("stock:1", "100", time.Hour)
	w.set("stock:2", "-1.5", time.Hour)
	w.set("stock:3", "many", time.Hour)
	w.gives(outcome.Counts{outcome.NotDue: 2, outcome.Promoted: 1})(w.submit(intent.Promote, []string{"stock:1", "stock:2", "stock:3"}))
	testenv.Must(t, w.App.Decr(w.ctx, "stock:1").Err())
}

func TestAnEntryWithNoTTLKeepsNone(t *testing.T) {
	w := newWorld(t, "")
	w.set(key(1), "{}", 0)
	w.set(key(2), "{}", 0)
	w.duringLoad(func() { w.set(key(2), "{}", 2*time.Hour) })
	w.gives(outcome.Counts{outcome.Refreshed: 2})(w.reload(key(1), key(2)))
	w.holds(key(1), codec.Plain, row(1, "p1"))
	if ttl := w.ttl(key(1)); ttl != entries.NoTTL {
		t.Errorf("it was given the TTL %v", ttl)
	}
	w.lives(key(2), 2*time.Hour, 2*time.Hour) // which its app gave it meanwhile
}

func TestAnEntryThatIsAskedForTakesTheFormThatItsAppReads(t *testing.T) {
	for mode, want := range map[string]codec.Form{"ttl": codec.Plain, "logical": codec.Envelope} {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t, hmdp+"\nmode = \""+mode+"\"")
			w.set(key(1), `{"data":{},"expireTime":1}`, 0)
			w.set(key(2), `{}`, time.Hour)
			w.gives(outcome.Counts{outcome.Refreshed: 2})(w.reload(key(1), key(2)))
			w.holds(key(1), want, row(1, "p1"))
			w.holds(key(2), want, row(2, "p2"))
			if lasting := w.ttl(key(1)) == entries.NoTTL; lasting != (want == codec.Envelope) {
				t.Errorf("its TTL is %v", w.ttl(key(1)))
			}
		})
	}
}

func TestAnEnvelopeWithoutItsValueStandsForAMissingRow(t *testing.T) {
	w := newWorld(t, hmdp+"\n"+logical)
	keys := []string{key(1), key(404)}
	for _, key := range keys {
		w.set(key, `{"expireTime":1698280758608}`, 0)
	}
	w.due(w.Keyspace, keys)
	w.start()
	w.gives(outcome.Counts{outcome.Refreshed: 1, outcome.Nulled: 1})(w.await(2))
	w.holds(key(1), codec.Envelope, row(1, "p1"))
	w.holds(key(404), codec.Marker, "")
}

func TestNoMarkerReplacesAValueUntilSomeCachedIDHasHadARow(t *testing.T) {
	w := newWorld(t, "")
	w.keepEvidence()
	for _, id := range []int{1, 401, 402} {
		w.set(key(id), row(id, "old"), time.Hour)
	}
	w.gives(outcome.Counts{outcome.Nulled: 1})(w.reload(key(401)))
	w.holds(key(401), codec.Missing, "")
	w.gives(outcome.Counts{outcome.Refreshed: 1, outcome.Nulled: 1})(w.reload(key(1), key(402)))
	w.holds(key(402), codec.Marker, "")
}

func TestAHotKeyGetsNoMarkerUntilSomeCachedIDHasHadARow(t *testing.T) {
	w := newWorld(t, "")
	w.keepEvidence()
	w.hot.Store(key(404), true)
	ticket := w.ticket()
	defer ticket.Release()
	w.gives(outcome.Counts{outcome.NoRow: 1})(w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Deleted, Keys: []string{key(404)}, Ticket: ticket}))
	w.holds(key(404), codec.Missing, "")
	w.gives(outcome.Counts{outcome.Filled: 1, outcome.Nulled: 1})(w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: intent.Deleted, Keys: []string{key(1), key(404)}, Ticket: ticket}))
	w.holds(key(404), codec.Marker, "")
}

func TestANumberThatDiffersFromItsRowIsLeftAloneWhateverTheReason(t *testing.T) {
	w := stock(t)
	w.set("stock:1", "7", time.Hour)
	ticket := w.ticket()
	defer ticket.Release()
	for why, want := range map[intent.Reason]outcome.Kind{
		intent.Due: outcome.NotDue, intent.Deleted: outcome.Present, intent.Restored: outcome.Present, intent.Prewarm: outcome.Present,
		intent.Overwrite: outcome.Held, intent.Asked: outcome.Held, intent.Repair: outcome.Held, intent.Committed: outcome.Held, intent.Resync: outcome.Held,
	} {
		var counts outcome.Counts
		counts[want] = 1
		w.gives(counts)(w.Submit(w.ctx, intent.Work{Keyspace: w.Keyspace, Why: why, Keys: []string{"stock:1"}, Ticket: ticket}))
		w.holds("stock:1", codec.Plain, "7")
	}
}
