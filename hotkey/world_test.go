package hotkey

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/timers"
	"github.com/cache-stoker/stoker/refresher"
	"github.com/cache-stoker/stoker/scanner"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// keepEvery is the daemon's pace.
const keepEvery = 250 * time.Millisecond

func products(settings string) string {
	return fmt.Sprintf("keyspace \"product\" {\nkey = \"product:<id>\"\nquery = \"SELECT id, name FROM product\"\n%s\n}", settings)
}

// hourly is a keyspace whose entries outlast any test.
func hourly(hotkey string) string { return products("ttl = \"1h\"\nhotkey {\n" + hotkey + "\n}") }

// world is a Tracker, wired to a refresher and a scanner as in the daemon.
type world struct {
	*testenv.Rig
	*Tracker
	t         testing.TB
	refresher *refresher.Refresher
	scanner   *scanner.Scanner
	timers    *timers.Scheduler
}

// wire starts with empty memory, so a second call on one rig is a restart.
func wire(t testing.TB, r *testenv.Rig) *world {
	w, view := &world{Rig: r, t: t}, hotset.NewView(r.Store)
	w.timers = timers.New(r.Store, r.Config.Keyspaces, func(*keyspace.Keyspace) { t.Error("a timer was dropped") })
	w.scanner = scanner.New(scanner.Options{
		Store: r.Store, Keyspaces: r.Config.Keyspaces, Interval: time.Second, MaxDuty: 1,
		Due:    w.due,
		Timers: w.timers,
	})
	w.refresher = refresher.New(refresher.Options{Store: r.Store, Sources: r.Sources(), Log: r.Log, Hot: view.IsHot, Expires: w.timers.Expires})
	w.Tracker = New(Options{
		Store: r.Store, Keyspaces: r.Config.Keyspaces, Log: r.Log, Hot: view,
		Submit: w.refresher.Submit, Expires: w.timers.Expires,
	})
	w.reload()
	return w
}

// background runs work until the test ends or stop is called.
func background(t testing.TB, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { work(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func repeat(t testing.TB, pause func() time.Duration, step func(context.Context)) (stop func()) {
	return background(t, func(ctx context.Context) {
		for step(ctx); loop.Sleep(ctx, pause()) == nil; {
			step(ctx)
		}
	})
}

func every(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

// run starts everything but Watch.
func (w *world) run() {
	background(w.t, w.refresher.Run)
	background(w.t, func(ctx context.Context) { w.timers.Run(ctx, w.due) })
	repeat(w.t, every(time.Second), func(ctx context.Context) { _, _ = w.opts.Hot.Reload(ctx, w.Keyspace) })
	for _, sh := range w.Store.Shards() {
		repeat(w.t, every(time.Second), func(ctx context.Context) { _, _ = w.scanner.Sweep(ctx, sh) })
		repeat(w.t, every(keepEvery), func(ctx context.Context) { _, _ = w.Keep(ctx, sh, w.opts.Keyspaces) })
	}
}

// hammer reads each key some thousands of times a second.
func hammer(t testing.TB, client redis.Cmdable, keys ...string) (stop func()) {
	return repeat(t, every(2*time.Millisecond), func(ctx context.Context) {
		pipe := client.Pipeline()
		for range 10 {
			for _, key := range keys {
				pipe.Get(ctx, key)
			}
		}
		_, _ = pipe.Exec(ctx)
	})
}

func (w *world) reload() hotset.Snapshot {
	w.t.Helper()
	s, err := w.opts.Hot.Reload(w.t.Context(), w.Keyspace)
	testenv.Must(w.t, err)
	return s
}

func (w *world) isHot(key string) bool { return w.reload().IsHot(key, w.Store.Now()) }

// sample takes one window on each shard, and returns their sum.
func (w *world) sample() (sum Window) {
	w.t.Helper()
	for _, sh := range w.Store.Shards() {
		window, err := w.Watch(w.t.Context(), sh)
		testenv.Must(w.t, err)
		sum = Window{sum.Commands + window.Commands, sum.Open + window.Open, sum.Admitted + window.Admitted}
	}
	return sum
}

func (w *world) sampleUntilHot(key string) {
	w.t.Helper()
	testenv.Eventually(w.t, key+" is hot", func() bool { w.sample(); return w.opts.Hot.IsHot(w.Keyspace, key) })
}

func (w *world) keep() (sum outcome.Counts) {
	w.t.Helper()
	for _, sh := range w.Store.Shards() {
		counts, err := w.Keep(w.t.Context(), sh, w.opts.Keyspaces)
		testenv.Must(w.t, err)
		sum.Add(counts)
	}
	return sum
}

func (w *world) set(key, value string, ttl time.Duration) {
	w.t.Helper()
	testenv.Must(w.t, w.App.Set(w.t.Context(), key, value, ttl).Err())
}

func (w *world) pin(keys ...string) {
	w.t.Helper()
	testenv.Must(w.t, hotset.Pin(w.t.Context(), w.App, w.Keyspace.Label, keys, w.Store.Now().Add(time.Hour)))
	w.reload()
}

func (w *world) unpin(keys ...string) {
	w.t.Helper()
	testenv.Must(w.t, hotset.Unpin(w.t.Context(), w.App, w.Keyspace.Label, keys))
	w.reload()
}

func (w *world) wantForm(key string, want codec.Form) {
	w.t.Helper()
	if got := w.Entry(key).Form; got != want {
		w.t.Fatalf("%s is %v, want %v", key, got, want)
	}
}

// calls returns how often the first primary has run a command.
func (w *world) calls(command string) int {
	w.t.Helper()
	info, err := redisconn.ReadInfo(w.t.Context(), w.Store.Node(w.Nodes[0].Addr), "commandstats")
	testenv.Must(w.t, err)
	n, _ := strconv.Atoi(info.Part("cmdstat_"+command, "calls"))
	return n
}

func productKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "product:" + strconv.Itoa(i+1)
	}
	return keys
}

func (w *world) due(ctx context.Context, ks *keyspace.Keyspace, keys []string) {
	_, _ = w.refresher.Submit(ctx, intent.Work{Keyspace: ks, Why: intent.Due, Keys: keys})
}
