package scanner

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestEntriesDueBeforeTheNextSweepGetTimers(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products))
	w.set(envelope(time.Minute), 0, "product:1")
	w.set(envelope(30*time.Minute), 0, "product:2")
	w.sweep()
	if n := w.timers.Len(); n != 1 || len(w.handedOn()) != 0 {
		t.Errorf("%d timers, with %v handed on; want the near entry's alone", n, w.handedOn())
	}
}

func TestAShortLivedEntryGetsATimerHoweverQuickTheLastSweep(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products))
	w.sweep()
	w.timers.Expires(w.Keyspace, "product:1", w.Store.Now().Add(time.Minute))
	w.timers.Expires(w.Keyspace, "product:2", w.Store.Now().Add(time.Hour))
	if w.timers.Len() != 1 {
		t.Errorf("%d timers, want one", w.timers.Len())
	}
}

func TestATimerFiresWithoutAnotherSweepOnShardsInOurCare(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products))
	lead := w.Keyspace.Timing.Lead()
	expiry := w.Store.Now().Add(lead + 2*time.Second)
	w.timers.Expires(w.Keyspace, "product:1", expiry)
	w.sweep()
	w.timers.Expires(w.Keyspace, "product:2", expiry)
	w.Forget(w.Store.Shards()[0])
	w.timers.Expires(w.Keyspace, "product:3", expiry)

	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { w.timers.Run(ctx, w.opts.Due) })
	testenv.Eventually(t, "a timer", func() bool { return len(w.handedOn()) > 0 })
	cancel()
	wg.Wait()
	if got := w.handedOn(); !slices.Equal(got, []string{"product:2"}) || w.timers.Len() != 0 {
		t.Errorf("handed on %v, with %d timers left", got, w.timers.Len())
	}
	if early := expiry.Sub(w.due["product:2"]); early > lead*3/2 {
		t.Errorf("it fired %v before the expiry, when the refresher finds it not yet due", early)
	}
}
