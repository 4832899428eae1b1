package lookups

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/lease"
	"github.com/cache-stoker/stoker/internal/rig"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const products = "keyspace \"product\" {\nkey = \"product:<id>\"\nquery = \"SELECT id FROM product\"\nttl = \"1h\"\n}"

// process connects as one more Stoker process would.
func process(t *testing.T, r *rig.Rig) (*Own, *entries.Cache) {
	own, opts := &Own{}, r.Config.Redis
	opts.Hooks = []redis.Hook{own}
	s, err := store.Connect(t.Context(), opts)
	rig.Must(t, err)
	t.Cleanup(s.Close)
	own.Attach(s)
	return own, entries.New(s.Client, s.Now)
}

// meters returns what reads the apps' lookups on every shard.
func meters(t *testing.T, r *rig.Rig, own *Own) func() Counts {
	var all []*Meter
	for _, sh := range r.Store.Shards() {
		all = append(all, own.Meter(sh))
	}
	return func() (sum Counts) {
		for _, m := range all {
			apps, err := m.Read(t.Context())
			rig.Must(t, err)
			sum = sum.Plus(apps)
		}
		return sum
	}
}

func TestEveryStepOnEntriesIsTakenOffExactly(t *testing.T) {
	rig.Topologies(t, func(t *testing.T, topology store.Topology) {
		r, ctx := rig.On(t, topology, products), t.Context()
		ks := r.Keyspace
		values := []string{`{"id":1}`, `{"expire_time":1,"value":1}`, "NULL_OBJECT", "", `"` + strings.Repeat("x", 9000) + `"`}
		var ids, keys []string
		for i := range 70 {
			ids, keys = append(ids, fmt.Sprint(i)), append(keys, ks.Key(fmt.Sprint(i)))
			if kind := i % 7; kind < len(values) {
				r.App.Set(ctx, keys[i], values[kind], time.Hour)
			} else if kind == 5 {
				r.App.HSet(ctx, keys[i], "a", 1)
			}
		}
		own, cache := process(t, r)
		read := meters(t, r, own)
		read()
		step := func(name string, do func() error) {
			rig.Must(t, do())
			// Lookups on top show too much being taken off, as well as too little.
			for i, key := range keys {
				r.App.Get(ctx, key+"-none")
				r.App.Exists(ctx, keys[i-i%7])
			}
			if got := read(); got != (Counts{70, 70}) {
				t.Errorf("after %s the apps have %+v", name, got)
			}
		}
		ignore := func(_ []entries.Result, err error) error { return err }

		var writes []entries.Write
		step("a read", func() error {
			return cache.Read(ctx, &ks.Format, keys, func(i int, e entries.Entry) bool {
				if e.Form != keyfmt.Missing && i%7 != 5 {
					content, _ := entries.Renewal(ks, ks.Timing, e, "2", time.Now())
					writes = append(writes, entries.Write{Key: keys[i], Old: e, New: content})
				}
				return true
			})
		})
		step("a swap", func() error { return ignore(cache.Swap(ctx, writes)) })
		step("an add", func() error { return ignore(cache.Add(ctx, writes)) })
		step("a look for missing keys", func() error { _, err := cache.Missing(ctx, keys); return err })
		for _, ks.Format.HashLock = range []bool{false, true} {
			locks := cache.Locks(ks, ids...)
			step("taking locks", func() error { return ignore(locks.Take(ctx)) })
			step("finding them held", func() error { return ignore(cache.Locks(ks, ids...).Take(ctx)) })
			step("releasing them", func() error { return ignore(locks.Release(ctx)) })
			step("finding them gone", func() error { return ignore(locks.Release(ctx)) })
		}

		command, theirs := process(t, r)
		step("another process's read", func() error {
			defer command.Share(ctx)()
			_, err := theirs.Missing(ctx, keys)
			return err
		})
		step("the last read of a daemon that is stopping", func() error {
			running, stop := context.WithCancel(ctx)
			defer command.Share(running)()
			defer stop()
			_, err := theirs.Missing(ctx, keys)
			return err
		})
	})
}

// A daemon asks for the epoch several times a second for each keyspace, and renews a lease for each.
func TestEpochsAndRenewalsAreNotTheAppsHits(t *testing.T) {
	t.Parallel()
	r, ctx := rig.New(t, products), t.Context()
	own, _ := process(t, r)
	s, key := own.store.Load(), r.Store.Shards()[0].Key("lease")
	epoch := func() {
		_, err := fleet.Epoch(ctx, s, s.Shards()[0])
		rig.Must(t, err)
	}
	epoch()
	_, held, err := lease.Acquire(ctx, s.Client, key, "us")
	rig.Must(t, err)
	defer held.Release()
	ours := func() Counts {
		n, err := own.share(ctx, s.Shards()[0])
		rig.Must(t, err)
		return n
	}
	// gap is the lookups that are taken for the apps'.
	gap := func() Counts {
		n := ours()
		info, err := store.ReadInfo(ctx, r.App, "stats")
		rig.Must(t, err)
		return Counts{info.Int("keyspace_hits") - n.Hits, info.Int("keyspace_misses") - n.Misses}
	}
	first := ours()
	before := gap()

	testbed.Eventually(t, "a renewal", func() bool { return ours() != first })
	for range 50 {
		epoch()
	}
	testbed.Eventually(t, "our count to be Redis's", func() bool {
		return gap() == before
	})
}

func TestACountThatStartsAgainIsNoBurstOfLookups(t *testing.T) {
	t.Parallel()
	r, ctx := rig.New(t, products), t.Context()
	own, cache := process(t, r)
	read := meters(t, r, own)
	for _, reset := range [][]any{{"config", "resetstat"}, {"flushall"}} {
		_, err := cache.Missing(ctx, make([]string, 1000))
		rig.Must(t, err)
		read()
		rig.Must(t, r.App.Do(ctx, reset...).Err())
		first := read()
		r.App.Get(ctx, "none")
		if second := read(); first != (Counts{}) || second != miss {
			t.Errorf("after %v: %+v, then %+v", reset, first, second)
		}
	}
}
