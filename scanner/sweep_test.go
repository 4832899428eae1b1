package scanner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/timers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func block(label, key, settings string) string {
	return fmt.Sprintf("keyspace %q {\nkey = %q\nquery = \"SELECT id, name FROM product\"\nttl = \"1h\"\n%s\n}\n", label, key, settings)
}

var products = block("product", "product:<id>", "")

// world is a Scanner on a rig, with the keys that it has handed on.
type world struct {
	*testenv.Rig
	*Scanner
	timers *timers.Scheduler
	t      *testing.T

	mu  sync.Mutex
	due map[string]time.Time // when each was first handed on
}

func on(t *testing.T, r *testenv.Rig) *world {
	w := &world{Rig: r, t: t, due: map[string]time.Time{}}
	w.timers = timers.New(r.Store, r.Config.Keyspaces, func(*keyspace.Keyspace) { t.Error("a timer was dropped") })
	w.Scanner = New(Options{
		Timers: w.timers,
		Store:  r.Store, Keyspaces: r.Config.Keyspaces, Interval: time.Minute, MaxDuty: 1,
		Due: func(_ context.Context, ks *keyspace.Keyspace, keys []string) {
			w.mu.Lock()
			defer w.mu.Unlock()
			for _, key := range keys {
				if _, ok := ks.ID(key); !ok {
					t.Errorf("%s was handed on as a key of %s", key, ks.Label)
				}
				if w.due[key].IsZero() {
					w.due[key] = r.Store.Now()
				}
			}
		},
	})
	return w
}

func (w *world) handedOn() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.due))
}

func (w *world) set(value string, ttl time.Duration, keys ...string) {
	w.t.Helper()
	pipe := w.App.Pipeline()
	for _, key := range keys {
		pipe.Set(w.t.Context(), key, value, ttl)
	}
	_, err := pipe.Exec(w.t.Context())
	testenv.Must(w.t, err)
}

// sweep sweeps the first shard.
func (w *world) sweep() map[keyspace.Label]*keystats.Stats {
	w.t.Helper()
	seen, err := w.Sweep(w.t.Context(), w.Store.Shards()[0])
	testenv.Must(w.t, err)
	return seen.Keyspaces
}

func envelope(in time.Duration) string {
	return fmt.Sprintf(`{"expire_time":%d,"value":{}}`, time.Now().Add(in).Unix())
}

func keysUnder(prefix string, n int) (keys []string) {
	for id := range n {
		keys = append(keys, fmt.Sprint(prefix, id))
	}
	slices.Sort(keys)
	return keys
}

func TestEveryPrimaryIsSweptFromOneSeed(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		w := on(t, testenv.On(t, topology, products))
		want := keysUnder("product:", 900)
		w.set(envelope(-time.Minute), 0, want...)
		w.set("{}", 0, keysUnder("other:", 5000)...) // many pages, most of whose keys do not match
		overdue := 0
		for _, sh := range w.Store.Shards() {
			seen, err := w.Sweep(t.Context(), sh)
			testenv.Must(t, err)
			overdue += seen.Keyspaces[w.Keyspace.Label].Overdue
		}
		if got := w.handedOn(); !slices.Equal(got, want) || overdue != len(want) {
			t.Errorf("handed on %d keys and counted %d overdue, want %d", len(got), overdue, len(want))
		}
	})
}

func TestWhatElseThePrefixMatchesIsCountedAndSkipped(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, block("product", "product:<id>", "integer_ids = true")+block("stock", "product:stock:<id>", "")+block("home", "product:home", "")))
	w.set(envelope(-time.Minute), 0, "product:1", "product:stock:1", "product:home", "product:007", "product:"+strings.Repeat("1", keyspace.MaxKeyBytes))
	w.set(envelope(30*time.Minute), 0, "product:2")
	w.set("{}", time.Minute, "product:3")
	w.set("NULL_OBJECT", time.Minute, "product:4")
	w.set("not JSON", 0, "product:5")
	w.set(strings.Repeat("1", codec.MaxValueBytes+1), 0, "product:6")
	testenv.Must(t, w.App.HSet(t.Context(), "product:7", "a", "b").Err())
	w.set(envelope(-time.Minute), time.Minute, "product:1:updating", "product:stock:1:updating")

	seen := w.sweep()
	c := seen[w.Keyspace.Label]
	got := fmt.Sprint(c.Envelopes, c.Plain, c.Markers, c.Unreadable, c.Oversize, c.Foreign, c.Locks, c.LongLocks)
	if want := "2 1 1 2 1 2 1 0"; got != want {
		t.Errorf("counted %s, want %s: %+v", got, want, c)
	}
	if stock := seen[w.Config.Keyspaces[1].Label]; stock.Entries() != 1 || stock.Locks != 1 {
		t.Errorf("stock: %+v", stock)
	}
	if got, want := w.handedOn(), []string{"product:1", "product:home", "product:stock:1"}; !slices.Equal(got, want) {
		t.Errorf("handed on %v, want %v", got, want)
	}
}

func TestAKeyGoneSinceTheScanIsCounted(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products))
	c := keystats.New(time.Hour)
	page := sweep{Scanner: w.Scanner, shard: &shard{}, counted: map[string]bool{}}
	page.Keyspaces = map[keyspace.Label]*keystats.Stats{w.Keyspace.Label: c}
	testenv.Must(t, page.visit(t.Context(), []string{"product:1", "product:1:updating"}))
	if c.Gone != 1 || c.Entries() != 0 || c.Locks != 0 || len(page.due) != 0 {
		t.Errorf("counted %+v, with %v due", c, page.due)
	}
}

func TestGlobCharactersInAPrefixAreText(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, block("odd", `a[bc]?\*\:<id>`, "")))
	w.set(envelope(-time.Minute), 0, `a[bc]?*\:1`, `abx:1`)
	w.sweep()
	if got := w.handedOn(); !slices.Equal(got, []string{`a[bc]?*\:1`}) {
		t.Errorf("handed on %q", got)
	}
}

func TestLocksWithNoTTLOrHeldTooLongAreReported(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products))
	w.set("1", 0, "product:1:updating")
	w.set("first", time.Hour, "product:2:updating", "product:3:updating")
	testenv.Must(t, w.App.HSet(t.Context(), "product:4:updating", "owner", 1).Err())
	long := func(want ...string) {
		t.Helper()
		if got := slices.Sorted(slices.Values(w.sweep()[w.Keyspace.Label].LongLockNames)); !slices.Equal(got, want) {
			t.Errorf("reported %v, want %v", got, want)
		}
	}
	long("product:1:updating", "product:4:updating")

	sh, _ := w.shards.Load(w.Store.Shards()[0].Tag)
	for h, since := range sh.(*shard).locks.last {
		sh.(*shard).locks.last[h] = since.Add(-2 * longHold)
	}
	w.set("second", time.Hour, "product:3:updating")
	long("product:1:updating", "product:2:updating", "product:4:updating")
}

func TestSweepingSendsNoGETAndTouchesNothingWhereRedisAllows(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products, "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0"))
	w.set("{}", time.Hour, "product:1")
	uses := func() int64 {
		n, err := w.App.ObjectFreq(t.Context(), "product:1").Result()
		testenv.Must(t, err)
		return n
	}
	before := uses()
	w.sweep()
	touched := uses() > before
	if canSpare := w.App.Do(t.Context(), "client", "no-touch", "off").Err() == nil; touched == canSpare {
		t.Errorf("touched: %v; the server has NO-TOUCH: %v", touched, canSpare)
	}
	stats, err := redisconn.ReadInfo(t.Context(), w.App, "commandstats")
	if err != nil || stats["cmdstat_getrange"] == "" || stats["cmdstat_get"]+stats["cmdstat_mget"]+stats["cmdstat_getex"] != "" {
		t.Errorf("the commands were %v (error %v)", stats, err)
	}
}

func TestASweepCutByARestartFailsAndTheNextFindsEveryKey(t *testing.T) {
	t.Parallel()
	w := on(t, testenv.New(t, products))
	want := keysUnder("product:", 4*pageSize)
	w.set(envelope(-time.Minute), 0, want...)
	record := w.opts.Due
	w.opts.Due = func(context.Context, *keyspace.Keyspace, []string) { w.Nodes[0].Kill() }
	if seen, err := w.Sweep(t.Context(), w.Store.Shards()[0]); err == nil {
		t.Fatalf("half a sweep passed for a whole one: %+v", seen)
	}

	testenv.Must(t, w.Nodes[0].Restart())
	w.set(envelope(-time.Minute), 0, want...)
	w.opts.Due = record
	w.sweep()
	if got := w.handedOn(); !slices.Equal(got, want) {
		t.Errorf("handed on %d keys, want %d", len(got), len(want))
	}
}
