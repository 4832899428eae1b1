package prewarm_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/prewarm"
	"github.com/cache-stoker/stoker/refresher"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func products(extra string) string {
	return `keyspace "product" {
		key   = "product:<id>"
		query = "SELECT id, name FROM product"
		ttl   = "1h"
		` + extra + "\n}"
}

func options(r *testenv.Rig) prewarm.Options {
	writer := refresher.New(refresher.Options{Store: r.Store, Sources: r.Sources(), Log: r.Log})
	return prewarm.Options{Store: r.Store, Source: r.Table(), Lister: r.Table(), Submit: writer.Submit, Keyspace: r.Keyspace}
}

func expect(t *testing.T, opts prewarm.Options, want outcome.Counts) {
	t.Helper()
	if got, err := prewarm.Run(t.Context(), opts); err != nil || got != want {
		t.Fatalf("got %s and %v, want %s", got, err, want)
	}
}

func TestFillsEveryAbsentKeyWithSpreadExpiries(t *testing.T) {
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products(""))
		r.Products(2500)
		r.App.Set(t.Context(), "product:7", `{"app":true}`, time.Minute)
		expect(t, options(r), outcome.Counts{outcome.Filled: 2499, outcome.Present: 1})

		if got := r.Entry("product:7").Raw; got != `{"app":true}` {
			t.Errorf("the app's entry became %s", got)
		}
		minutes := map[int]bool{}
		for id := 2500; id > 7; id -= 13 {
			key := fmt.Sprint("product:", id)
			ttl := r.App.PTTL(t.Context(), key).Val()
			if got, want := r.Entry(key).Raw, fmt.Sprintf(`{"id":%d,"name":"p%d"}`, id, id); got != want || ttl <= 0 || ttl > 66*time.Minute {
				t.Fatalf("%s holds %s for %s", key, got, ttl)
			}
			minutes[int(ttl.Minutes())] = true
		}
		if len(minutes) < 5 {
			t.Errorf("expiries fall in only %d of the jitter's 6 minutes", len(minutes))
		}
	})
}

func TestOverwriteRefreshesWhatExists(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(""))
	r.Products(1000)
	r.App.Set(t.Context(), "product:700", `{"id":700,"name":"old"}`, time.Minute)
	opts := options(r)
	opts.Overwrite = true
	expect(t, opts, outcome.Counts{outcome.Filled: 999, outcome.Refreshed: 1})
	if got := r.Entry("product:700").Raw; got != `{"id":700,"name":"p700"}` {
		t.Errorf("got %s", got)
	}
}

func TestIDsQueryChoosesTheKeys(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`prewarm { ids = "SELECT id + 1 FROM product ORDER BY id DESC LIMIT 600" }`))
	r.Products(1000)
	opts, total := options(r), 0
	opts.Progress = func(p prewarm.Progress) { total = p.Total }
	expect(t, opts, outcome.Counts{outcome.Filled: 599, outcome.NoRow: 1})
	if n := r.App.DBSize(t.Context()).Val(); total != 600 || n != 599 || r.Entry("product:402").Form != codec.Plain {
		t.Errorf("a total of %d was told, and %d keys written", total, n)
	}
}

func TestEmptyTableWritesNothing(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(""))
	r.Products(0)
	expect(t, options(r), outcome.Counts{})
}

func TestOldRowDoesNotOutliveAnInvalidationDuringTheLoad(t *testing.T) {
	for name, block := range map[string]string{"every row": "", "ids": `prewarm { ids = "SELECT id FROM product" }`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testenv.New(t, products(block))
			r.Products(3)
			_, err := r.Table().Describe(t.Context(), r.Ticket())
			testenv.Must(t, err)
			// The last query before the write is the load: the first without an ids query, else the second.
			var queries atomic.Int32
			r.AfterQuery(func() {
				if n := queries.Add(1); r.App.Exists(t.Context(), "product:1").Val() == 0 && n <= 2 {
					r.DB.Do("UPDATE product SET name = CONCAT(name, '+') WHERE id = 2")
					r.App.Del(t.Context(), "product:2")
				}
			})
			expect(t, options(r), outcome.Counts{outcome.Filled: 3})
			var name string
			testenv.Must(t, r.DB.Get(&name, "SELECT name FROM product WHERE id = 2"))
			if got := r.Entry("product:2").Raw; name == "p2" || got != `{"id":2,"name":"`+name+`"}` {
				t.Errorf("the row is %q, and the cache holds %s", name, got)
			}
		})
	}
}

func TestResumesWhereItStopped(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(""))
	r.Products(20_000)
	ctx, cancel := context.WithCancel(t.Context())
	opts := options(r)
	var last prewarm.Progress
	opts.Progress = func(p prewarm.Progress) { last = p; cancel() }
	if _, err := prewarm.Run(ctx, opts); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if n := r.App.DBSize(t.Context()).Val(); n != int64(last.Counts[outcome.Filled]) || n == 20_000 {
		t.Fatalf("%d keys are cached after %s", n, last.Counts)
	}
	opts.From = last
	expect(t, opts, outcome.Counts{outcome.Filled: 20_000}) // none is met twice, or it would count as present
}

func TestFailedBatchIsNotPassedByTheCheckpoint(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(""))
	r.Products(20_000)
	opts := options(r)
	var last prewarm.Progress
	var once sync.Once
	opts.Progress = func(p prewarm.Progress) {
		last = p
		once.Do(func() { r.DB.Do("RENAME TABLE product TO away") })
	}
	if _, err := prewarm.Run(t.Context(), opts); err == nil {
		t.Fatal("the prewarm outlived its table")
	}
	r.DB.Do("RENAME TABLE away TO product")
	opts.From = last
	_, err := prewarm.Run(t.Context(), opts)
	if n := r.App.DBSize(t.Context()).Val(); err != nil || n != 20_000 {
		t.Errorf("%d keys are cached: %v", n, err)
	}
}

func TestStopsBeforeItWouldEvict(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(""), "--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru")
	r.Products(100_000)
	counts, err := prewarm.Run(t.Context(), options(r))
	if !errors.Is(err, redisconn.ErrNearFull) || !strings.Contains(err.Error(), "raise maxmemory") || counts[outcome.Filled] == 0 {
		t.Fatalf("got %s and %v", counts, err)
	}
	if stats := r.App.Info(t.Context(), "stats").Val(); !strings.Contains(stats, "evicted_keys:0\r") {
		t.Error("keys were evicted")
	}
}
