package hitrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const products = "keyspace \"product\" {\nkey = \"product:<id>\"\nquery = \"SELECT id FROM product\"\nttl = \"1h\"\n}"

// process connects as one more Stoker process would.
func process(t *testing.T, r *testenv.Rig) (*Own, *entries.Cache) {
	own, opts := &Own{}, r.Config.Redis
	opts.After = own.Count
	s, err := redisconn.Connect(t.Context(), opts)
	testenv.Must(t, err)
	t.Cleanup(s.Close)
	own.Attach(s)
	return own, entries.New(s.Client, s.Now)
}

// meters returns what reads the apps' lookups on every shard.
func meters(t *testing.T, r *testenv.Rig, own *Own) func() Counts {
	var all []*Meter
	for _, sh := range r.Store.Shards() {
		all = append(all, own.Meter(sh, r.Config.All))
	}
	return func() (sum Counts) {
		for _, m := range all {
			apps, err := m.Read(t.Context())
			testenv.Must(t, err)
			sum = sum.Plus(apps)
		}
		return sum
	}
}

func TestEveryStepOnEntriesIsTakenOffExactly(t *testing.T) {
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r, ctx := testenv.On(t, topology, products), t.Context()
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
			testenv.Must(t, do())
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
				if e.Form != codec.Missing && i%7 != 5 {
					content, _ := entries.Renewal(ks, ks.Timing, e, "2", time.Now())
					writes = append(writes, entries.Write{Key: keys[i], Old: e, New: content})
				}
				return true
			})
		})
		step("a swap", func() error { return ignore(cache.Swap(ctx, writes)) })
		step("an add", func() error { return ignore(cache.Add(ctx, writes)) })
		step("a check for missing keys", func() error { _, err := cache.Missing(ctx, keys); return err })
		for _, ks.HashLock = range []bool{false, true} {
			locks := cache.Locks(ks, ids...)
			step("taking locks", func() error { return ignore(locks.Take(ctx)) })
			step("finding them held", func() error { return ignore(cache.Locks(ks, ids...).Take(ctx)) })
			step("releasing them", func() error { return ignore(locks.Release(ctx)) })
			step("finding them gone", func() error { return ignore(locks.Release(ctx)) })
		}

		step("a swap of keys that have gone", func() error {
			for i := range writes {
				writes[i].Key += "-gone"
			}
			return ignore(cache.Swap(ctx, writes))
		})
		step("the reads of an audit, which tells nobody", func() error {
			present := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Index(keys, key)%7 == 6 })
			return entries.New(r.Store.Client, r.Store.Now).Read(ctx, &ks.Format, present, func(int, entries.Entry) bool { return true })
		})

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
	r, ctx := testenv.New(t, products), t.Context()
	own, _ := process(t, r)
	s, key := own.store.Load(), r.Store.Shards()[0].Key("lease")
	epoch := func() {
		_, err := fleet.Epoch(ctx, s, s.Shards()[0])
		testenv.Must(t, err)
	}
	epoch()
	_, held, err := lease.Acquire(ctx, s.Client, key, "us")
	testenv.Must(t, err)
	defer held.Release()
	read := meters(t, r, own)
	read()

	left := r.App.PTTL(ctx, key).Val()
	testenv.Eventually(t, "a renewal", func() bool {
		before := left
		left = r.App.PTTL(ctx, key).Val()
		return left > before
	})
	for range 50 {
		epoch()
	}
	r.App.Get(ctx, key)
	if got := read(); got != (Counts{Hits: 1}) {
		t.Errorf("the apps have %+v, want their one hit", got)
	}
}

func TestScansAndReadsOfFieldsAreNotTheAppsHits(t *testing.T) {
	t.Parallel()
	r, ctx := testenv.New(t, `
		keyspace "stock" {
			key = "shop:<shop>"
			field = "sku-<sku>"
			follow {
				action = "delete"
				table "stock" {}
			}
		}`), t.Context()
	ks := r.Config.All[0]
	testenv.Must(t, r.App.HSet(ctx, "shop:1", "sku-1", "5", "sku-2", "7").Err())
	own, cache := process(t, r)
	read := meters(t, r, own)
	read()

	names, _, err := cache.ScanFields(ctx, entries.NewFieldScan(ks, []string{"shop:1", "shop:2"}))
	if err != nil || len(names) != 2 {
		t.Fatalf("the scan found %q, %v", names, err)
	}
	testenv.Must(t, cache.Read(ctx, &ks.Format, names, func(int, entries.Entry) bool { return true }))
	r.App.Get(ctx, "none")
	if got := read(); got != (Counts{Misses: 1}) {
		t.Errorf("the apps have %+v, want their one miss", got)
	}
}

func TestACountThatStartsAgainIsNoBurstOfLookups(t *testing.T) {
	t.Parallel()
	r, ctx := testenv.New(t, products), t.Context()
	own, cache := process(t, r)
	read := meters(t, r, own)
	for _, reset := range [][]any{{"config", "resetstat"}, {"flushall"}} {
		_, err := cache.Missing(ctx, make([]string, 1000))
		testenv.Must(t, err)
		read()
		testenv.Must(t, r.App.Do(ctx, reset...).Err())
		first := read()
		r.App.Get(ctx, "none")
		if second := read(); first != (Counts{}) || second != (Counts{Misses: 1}) {
			t.Errorf("after %v: %+v, then %+v", reset, first, second)
		}
	}
}

func TestWithNoAppTheLookupsOfACommandAreNobodys(t *testing.T) {
	t.Parallel()
	r, ctx := testenv.New(t, products), t.Context()
	own, _ := process(t, r)
	read := meters(t, r, own)
	read()
	for range 50 { // as status does
		r.Store.Client.HGetAll(ctx, "stoker:{product}:job:prewarm")
		r.Store.Client.ZScan(ctx, "stoker:{product}:hot", 0, "", 10)
	}
	if got := read(); got != (Counts{}) {
		t.Errorf("the apps have %+v", got)
	}
	r.App.Get(ctx, "none")
	if got := read(); got != (Counts{Misses: 1}) {
		t.Errorf("the apps have %+v, want their one miss", got)
	}
}

// A daemon with many keyspaces, on a busy machine, often runs out of time to share its corrections.
func TestCorrectionsThatCouldNotBeSharedAreKept(t *testing.T) {
	t.Parallel()
	r, ctx := testenv.New(t, products), t.Context()
	own, cache := process(t, r)
	read := meters(t, r, own)
	read()
	_, err := cache.Missing(ctx, make([]string, 100))
	testenv.Must(t, err)
	late, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := own.share(late, r.Store.Shards()[0]); err == nil {
		t.Fatal("the corrections were shared after all")
	}
	r.App.Get(ctx, "none")
	if got := read(); got != (Counts{Misses: 1}) {
		t.Errorf("the apps have %+v, want their one miss", got)
	}
}

func TestMissesThatNobodySharesAreNotTheApps(t *testing.T) {
	t.Parallel()
	r, ctx := testenv.New(t, products), t.Context()
	own, _ := process(t, r)
	read := meters(t, r, own)
	read()
	_, err := entries.New(r.Store.Client, r.Store.Now).Missing(ctx, make([]string, 100))
	testenv.Must(t, err)
	r.App.Get(ctx, "none")
	if got := read(); got != (Counts{Misses: 1}) {
		t.Errorf("the apps have %+v, want their one miss", got)
	}
}
