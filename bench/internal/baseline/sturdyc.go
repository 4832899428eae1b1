package baseline

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/viccon/sturdyc"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

type record struct {
	shop.Product
	loaded time.Time
}

// setClock is a clock that can be set, so that a cache can be filled with records of any age.
type setClock struct {
	sturdyc.Clock
	ahead atomic.Int64
}

func (c *setClock) Now() time.Time                  { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *setClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *setClock) set(t time.Time)                 { c.ahead.Store(int64(time.Until(t))) }

// sturdyc is one app process that holds every row in memory and reads through sturdyc. A record that is
// read in the second half of its life is refreshed in the background, in batches as large as Stoker's.
func (r *run) sturdyc(ctx context.Context) (Outcome, error) {
	const shards, evictPercent, batch = 64, 10, 500
	clock := &setClock{Clock: sturdyc.NewClock()}
	cache := sturdyc.New[record](2*r.Rows, shards, r.TTL, evictPercent, sturdyc.WithClock(clock), sturdyc.WithNoContinuousEvictions(),
		sturdyc.WithEarlyRefreshes(r.TTL/2, r.TTL*6/10, r.TTL, r.TTL/10), sturdyc.WithRefreshCoalescing(batch, r.TTL/20))
	keyOf, start := cache.BatchKeyFn("product"), time.Now()
	for id := 1; id <= r.Rows; id++ {
		clock.set(start.Add(-rand.N(r.TTL)))
		cache.Set(keyOf(strconv.Itoa(id)), record{shop.Outdated(id), clock.Now()})
	}
	runtime.GC()
	clock.set(start)
	setup := cpuSoFar()

	var loaded sync.Map
	fetch := func(ctx context.Context, ids []string) (map[string]record, error) {
		products, err := r.loadMany(ctx, ids)
		records := make(map[string]record, len(ids))
		for _, p := range products {
			records[strconv.Itoa(p.ID)] = record{p, clock.Now()}
			loaded.Store(p.ID, true)
		}
		return records, err
	}
	var unexpired atomic.Int64
	pick := load.Zipf(r.Rows)
	timing, err := load.Paced(ctx, r.PerSecond, r.Span, func(ctx context.Context) error {
		id, asked := pick(), clock.Now()
		records, err := cache.GetOrFetchBatch(ctx, []string{strconv.Itoa(id)}, keyOf, fetch)
		switch got := records[strconv.Itoa(id)]; {
		case err != nil:
			return err
		case got.ID != id || got.loaded.Sub(start) > time.Second && got.Product != shop.Row(id):
			return fmt.Errorf("sturdyc answered %+v for id %d", got.Product, id)
		case got.loaded.Before(asked) && asked.Sub(got.loaded) < r.TTL:
			unexpired.Add(1)
		}
		return nil
	})
	o := Outcome{Took: timing.Took, Done: timing.Calls, Unexpired: int(unexpired.Load()), SetupCPU: setup}
	for id := range loaded.Range {
		o.Loaded = append(o.Loaded, id.(int))
	}
	return o, err
}

func (r *run) loadMany(ctx context.Context, ids []string) (products []shop.Product, err error) {
	rows, err := r.db.QueryContext(ctx, r.Query+" WHERE id IN ("+strings.Join(ids, ",")+")")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		p, err := shop.Scan(rows)
		if err != nil {
			return nil, err
		}
		products = append(products, p)
	}
	return products, rows.Err()
}
