package scanner

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/rig"
	"github.com/cache-stoker/stoker/internal/testbed"
)

func TestEntriesDueBeforeTheNextSweepGetOneTimerEach(t *testing.T) {
	t.Parallel()
	w := on(t, rig.New(t, products))
	w.set(envelope(time.Minute), 0, "product:1")
	w.set(envelope(30*time.Minute), 0, "product:2")
	w.sweep()
	w.sweep()
	if n := w.Timers(); n != 1 || len(w.handedOn()) != 0 {
		t.Errorf("%d timers, with %v handed on; want the near entry's alone", n, w.handedOn())
	}
}

func TestAShortLivedEntryGetsATimerHoweverQuickTheLastSweep(t *testing.T) {
	t.Parallel()
	w := on(t, rig.New(t, products))
	w.sweep()
	w.Expires(w.Keyspace, "product:1", w.Store.Now().Add(time.Minute))
	w.Expires(w.Keyspace, "product:2", w.Store.Now().Add(time.Hour))
	if w.Timers() != 1 {
		t.Errorf("%d timers, want one", w.Timers())
	}
}

func TestATimerFiresWithoutAnotherSweepOnShardsInOurCare(t *testing.T) {
	t.Parallel()
	w := on(t, rig.New(t, products))
	lead := w.Keyspace.Timing.Lead()
	expiry := w.Store.Now().Add(lead + 2*time.Second)
	w.Expires(w.Keyspace, "product:1", expiry)
	w.sweep()
	w.Expires(w.Keyspace, "product:2", expiry)
	w.Forget(w.Store.Shards()[0])
	w.Expires(w.Keyspace, "product:3", expiry)

	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { w.Scanner.Run(ctx) })
	testbed.Eventually(t, "a timer", func() bool { return len(w.handedOn()) > 0 })
	cancel()
	wg.Wait()
	if got := w.handedOn(); !slices.Equal(got, []string{"product:2"}) || w.Timers() != 0 {
		t.Errorf("handed on %v, with %d timers left", got, w.Timers())
	}
	if early := expiry.Sub(w.due["product:2"]); early > lead*3/2 {
		t.Errorf("it fired %v before the expiry, when the refresher finds it not yet due", early)
	}
}

func TestTimersFireEarliestFirstAndNeverLate(t *testing.T) {
	ks := &keyspace.Keyspace{Timing: keyspace.Timing{TTL: time.Hour}}
	timers, start := newTimers(keyspace.Set{ks}), time.Unix(1798218220, 0)
	for _, minutes := range []int{2, 3, 1} {
		timers.set(ks, strconv.Itoa(minutes), start.Add(time.Duration(minutes)*time.Minute))
	}
	if keys := timers.fire(ks, start.Add(time.Minute-slotOf(ks))); len(keys) > 0 {
		t.Errorf("%v fired a whole slot early", keys)
	}
	if keys := timers.fire(ks, start.Add(2*time.Minute)); !slices.Equal(keys, []string{"1", "2"}) || timers.count.Load() != 1 {
		t.Errorf("%v fired, and %d are left", keys, timers.count.Load())
	}
}

func TestKeysPastTheTimerLimitAreDroppedAndCounted(t *testing.T) {
	ks, dropped := &keyspace.Keyspace{Timing: keyspace.Timing{TTL: time.Hour}}, 0
	s := &Scanner{opts: Options{Dropped: func(*keyspace.Keyspace) { dropped++ }}, timers: newTimers(keyspace.Set{ks})}
	s.timers.count.Store(timerLimit - 1)
	now := time.Now()
	for _, key := range []string{"a", "a", "b"} {
		s.schedule(time.Minute, ks, key, now.Add(6*time.Second), now)
	}
	if dropped != 1 || s.Timers() != timerLimit {
		t.Errorf("%d dropped, with %d timers", dropped, s.Timers())
	}
}
