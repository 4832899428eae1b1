package scanner

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// padding is so many keys that a sweep at rest outlasts any test's patience.
const padding = 50_000

// resting is a world with a large cache, whose sweeps may slow down.
type resting struct {
	*world
	target        redisconn.Shard
	sampled       chan Result
	stopListening func()
}

func rest(t *testing.T) *resting {
	w := &resting{world: on(t, testenv.New(t, products)), sampled: make(chan Result, 1)}
	w.target = w.Store.Shards()[0]
	w.opts.Adaptive, w.opts.Interval = true, 20*time.Millisecond
	w.opts.Sampled = func(_ context.Context, _ redisconn.Shard, last Result) {
		select {
		case w.sampled <- last:
		default:
		}
	}
	testenv.Must(t, testenv.Pad(t.Context(), w.Store, padding))
	return w
}

// listen returns once writes are heard.
func (w *resting) listen() (ended <-chan error) {
	began, result := make(chan struct{}), make(chan error, 1)
	w.stopListening = loop.Background(w.t.Context(), func(ctx context.Context) { result <- w.Listen(ctx, w.target, func() { close(began) }) })
	w.t.Cleanup(w.stopListening)
	<-began
	return result
}

// slowSweep starts a sweep, and returns its cycle once it has slowed down, and what says that it has ended.
func (w *resting) slowSweep() (cycle time.Duration, ended func() bool) {
	w.t.Helper()
	done := make(chan struct{})
	w.t.Cleanup(loop.Background(w.t.Context(), func(ctx context.Context) {
		if _, err := w.Sweep(ctx, w.target); err == nil {
			close(done)
		}
	}))
	select {
	case last := <-w.sampled:
		cycle = last.Cycle
	case <-done:
		w.t.Fatal("the sweep did not slow down")
	}
	return cycle, func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	}
}

// wantFullPace sweeps once.
func (w *resting) wantFullPace() {
	w.t.Helper()
	select {
	case <-w.sampled:
	default:
	}
	if w.sweep(); len(w.sampled) > 0 {
		w.t.Error("the sweep slowed down")
	}
}

func TestAtRestAnAppsEnvelopeIsHandedOnWithNoSweep(t *testing.T) {
	t.Parallel()
	w := rest(t)
	w.set(envelope(140*time.Second), 0, "product:1") // before the next visit, if that is late
	w.set(envelope(50*time.Minute), 0, "product:2")
	w.listen()
	w.wantFullPace()
	if n := w.timers.Len(); n != 1 {
		t.Errorf("the first sweep left %d timers for the slow one, want 1", n)
	}
	t.Cleanup(loop.Background(t.Context(), func(ctx context.Context) { w.timers.Run(ctx, w.opts.Due) }))
	w.set(envelope(5*time.Second), 0, "product:3")
	w.set("{}", time.Second, "product:4")
	testenv.Eventually(t, "the envelope", func() bool { return len(w.handedOn()) > 0 })
	if got := w.handedOn(); !slices.Equal(got, []string{"product:3"}) {
		t.Errorf("handed on %q", got)
	}
	if cycle, _ := w.slowSweep(); cycle < RestCycle(padding) {
		t.Errorf("the cycle is %v", cycle)
	}
}

func TestDoubtEndsTheRestForAWholeSweep(t *testing.T) {
	t.Parallel()
	for name, doubt := range map[string]func(w *resting){
		"due keys were given up":    func(w *resting) { w.Hurry() },
		"the listener is cut off":   func(w *resting) { w.stopListening() },
		"the cache is emptied":      func(w *resting) { w.App.FlushAll(w.t.Context()) },
		"a late entry is refreshed": func(w *resting) { w.set(envelope(time.Hour), 0, "product:late") },
		"an odd entry is deleted":   func(w *resting) { w.App.Del(w.t.Context(), "product:odd") },
		"a stuck lock is deleted":   func(w *resting) { w.App.Del(w.t.Context(), "product:late:updating") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rest(t)
			w.set(envelope(-time.Hour), 0, "product:late")
			w.set("<html>", 0, "product:odd", "product:late:updating")
			w.listen()
			w.wantFullPace()
			_, ended := w.slowSweep() // trouble that lasts is no reason to hurry
			doubt(w)
			testenv.Eventually(t, "the sweep's end", ended)
			w.wantFullPace()
		})
	}
}

// planned returns the cycle of the next sweep, had the last taken some time.
func (w *resting) planned(took time.Duration) time.Duration {
	sh := w.shard(w.target)
	sh.last.Took = took
	next := sweep{Scanner: w.Scanner, target: w.target, shard: sh, record: record{keys: sh.last.keys}}
	next.begin()
	return next.cycle()
}

func TestUnheardWritesKeepTheSweepWithinTheTTL(t *testing.T) {
	t.Parallel()
	w := rest(t)
	w.Keyspace.Timing.TTL = 3 * time.Minute
	w.sweep()
	if got := []time.Duration{w.planned(time.Second), w.planned(time.Hour).Truncate(time.Second)}; !slices.Equal(got, []time.Duration{2 * time.Second, RestCycle(padding)}) {
		t.Errorf("with no envelopes, the cycles are %v", got)
	}
	w.set(envelope(time.Hour), 0, "product:1")
	w.Hurry()
	w.sweep()
	if got := w.planned(time.Hour); got != 90*time.Second {
		t.Errorf("with an envelope, the cycle is %v", got)
	}
	w.shard(w.target).last.horizon = time.Minute
	if got := w.planned(time.Hour); got != 40*time.Second {
		t.Errorf("with timers for a minute only, the cycle is %v", got)
	}
	w.opts.Interval = 10 * time.Minute
	if got := w.planned(time.Hour); got != 0 {
		t.Errorf("a cache that is small for its interval has the cycle %v", got)
	}
}

func TestAStatedIntervalNeitherListensNorRests(t *testing.T) {
	t.Parallel()
	w := rest(t)
	w.opts.Adaptive = false
	testenv.Must(t, w.Listen(t.Context(), w.target, func() { t.Error("it listens") }))
	w.sweep()
	w.wantFullPace()
}

func TestAFloodOfWritesIsLeftToTheSweep(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products))
	w.opts.Adaptive = true
	r := &resting{world: w, target: w.Store.Shards()[0]}
	sh := w.shard(r.target)
	sh.writes = rate.NewLimiter(0, 100)
	ended := r.listen()
	w.sweep()
	w.set("{}", 0, keysUnder("product:", 200)...)
	if err := <-ended; !errors.Is(err, redisconn.ErrBusy) || !sh.hurry.Load() || sh.listener.Load() != nil {
		t.Errorf("listening ended with %v, and hurry is %v", err, sh.hurry.Load())
	}
}

func TestOnlyTheWritesOfOthersAreRead(t *testing.T) {
	l := &listener{written: map[string]int{}}
	for key, writes := range map[string][]int{"ours": {-1, 1}, "heard first": {1, -1}, "both": {1, -1, 1}, "theirs": {1, 1}, "unheard yet": {-1}} {
		for _, n := range writes {
			l.count(key, n)
		}
	}
	if got := slices.Sorted(slices.Values(l.take())); !slices.Equal(got, []string{"both", "theirs"}) {
		t.Errorf("read %q", got)
	}
	l.count("unheard yet", 1)
	if got := l.take(); len(got) != 1 {
		t.Errorf("an old write of ours hid a new one: read %q", got)
	}
}
