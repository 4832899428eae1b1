package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// One keyspace's prefix starts with the other's.
const nested = `keyspace "product" {
	key         = "product:<id>"
	integer_ids = true
	query       = "SELECT id, name FROM product"
	ttl         = "1h"
	restore     = true
	format { preset = "stoker" }
}
keyspace "stock" {
	key     = "product:stock:<id>"
	query   = "SELECT id, name FROM product"
	ttl     = "1h"
	restore = true
	format { preset = "stoker" }
}`

// listener records what Watch hands on, from every shard.
type listener struct {
	t      testing.TB
	mu     sync.Mutex
	keys   []string
	missed []error
}

// listen returns once every shard is heard. restore may be nil.
func listen(t testing.TB, r *testenv.Rig, restore func() bool) *listener {
	l := &listener{t: t}
	opts := Options{
		Store: r.Store, Keyspaces: r.Config.Keyspaces,
		Wanted: func(_ *keyspace.Keyspace, key string) bool { return key != "product:13" },
		Submit: func(_ context.Context, w intent.Work) (counts outcome.Counts, _ error) {
			l.mu.Lock()
			l.keys = append(l.keys, w.Keys...)
			l.mu.Unlock()
			if restore != nil && !restore() {
				counts[outcome.Dropped] = len(w.Keys)
			}
			return counts, nil
		},
		Missed: func(_ *keyspace.Keyspace, why error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.missed = append(l.missed, why)
		},
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for _, sh := range r.Store.Shards() {
		wg.Go(func() {
			if err := Watch(t.Context(), sh, opts); t.Context().Err() == nil {
				t.Error(err)
			}
		})
	}
	l.await("listening", func() bool { return len(l.missed) == len(opts.Keyspaces)*len(r.Store.Shards()) })
	return l
}

func (l *listener) await(what string, cond func() bool) {
	l.t.Helper()
	testenv.Eventually(l.t, what, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return cond()
	})
}

// handed waits for a key, and returns all that have been handed on.
func (l *listener) handed(key string) (keys []string) {
	l.t.Helper()
	l.await(key, func() bool { keys = slices.Sorted(slices.Values(l.keys)); return slices.Contains(keys, key) })
	return keys
}

func (l *listener) misses(why error) {
	l.t.Helper()
	l.await(why.Error(), func() bool { return slices.ContainsFunc(l.missed, func(err error) bool { return errors.Is(err, why) }) })
}

// touch creates and deletes a key in one step.
func touch(t testing.TB, r *testenv.Rig, key string) {
	testenv.Must(t, r.App.Eval(t.Context(), "redis.call('SET', KEYS[1], 1) return redis.call('DEL', KEYS[1])", []string{key}).Err())
}

func TestOnlyEntriesThatWentAreHandedOn(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, nested)
		l := listen(t, r, nil)
		for id := range 10 {
			r.App.Set(t.Context(), fmt.Sprint("product:", id), "{}", 0)
		}
		for _, key := range []string{"product:1:updating", "product:stock:1:updating", "product:13", "order:1"} {
			touch(t, r, key)
		}
		r.App.Del(t.Context(), "product:1")
		r.App.Unlink(t.Context(), "product:2")
		r.App.PExpire(t.Context(), "product:3", time.Millisecond)
		touch(t, r, "product:stock:茶\r\n")
		want := []string{"product:1", "product:2", "product:3", "product:stock:茶\r\n"}
		var got []string
		for _, key := range want {
			got = l.handed(key)
		}
		if !slices.Equal(slices.Compact(got), want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestNothingIsRestoredNearMaxmemory(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested, "--maxmemory-policy", "allkeys-lru")
	for id := range 40 {
		r.App.SetRange(t.Context(), fmt.Sprint("product:", id), 256<<10, "x")
	}
	l := listen(t, r, nil)
	testenv.Must(t, r.App.ConfigSet(t.Context(), "maxmemory", "10mb").Err())
	l.misses(redisconn.ErrNearFull)
	l.await("no key", func() bool { return len(l.keys) == 0 })

	testenv.Must(t, r.App.ConfigSet(t.Context(), "maxmemory", "0").Err())
	l.await("a delete to count again", func() bool { touch(t, r, "product:99"); return slices.Contains(l.keys, "product:99") })
}

func TestStuckConsumerCostsABoundedQueueAndIsOwnedUpTo(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested)
	l := listen(t, r, func() bool { <-t.Context().Done(); return true })
	touch(t, r, "product:1")
	l.handed("product:1")
	for from := 100; from <= backlog+100; from += 1000 {
		testenv.Must(t, r.App.Eval(t.Context(), "for i = ARGV[1], ARGV[1] + 999 do redis.call('SET', 'product:' .. i, 1) end return 1", nil, from).Err())
	}
	l.misses(errOverrun)
}

func TestKeysThatFindNoRoomAreOwnedUpTo(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested)
	l := listen(t, r, func() bool { return false })
	touch(t, r, "product:1")
	l.misses(errOverrun)
}

func TestKeyThatKeepsGoingIsHandedOnAFewTimesASecond(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested)
	l, start := listen(t, r, nil), time.Now()
	for range 500 {
		touch(t, r, "product:1")
	}
	touch(t, r, "product:2")
	if n, most := len(l.handed("product:2"))-1, perSecond*int(1+time.Since(start).Seconds()); n == 0 || n > most {
		t.Errorf("handed on %d times, want up to %d", n, most)
	}
}

func TestDenialIsToldFromFailure(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested, "--rename-command", "CLIENT", "")
	watch := func() error {
		return Watch(context.Background(), r.Store.Shards()[0], Options{Store: r.Store, Keyspaces: r.Config.Keyspaces})
	}
	if err := watch(); !errors.Is(err, redisconn.ErrNoTracking) {
		t.Errorf("got %v", err)
	}
	r.Nodes[0].Kill()
	if err := watch(); err == nil || errors.Is(err, redisconn.ErrNoTracking) {
		t.Errorf("got %v", err)
	}
}

func TestTheLastDeleteOfAKeyThatKeepsGoingIsHandedOnLater(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, nested)
	l := listen(t, r, nil)
	for n := 1; n <= perSecond+1; n++ {
		touch(t, r, "product:1")
		l.await(fmt.Sprint("delete ", n), func() bool { return len(l.keys) >= n })
	}
}
