package baseline

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// Instances is how many copies of a read path share a stampede's callers. They share nothing in memory but
// connections, so only a lock in Redis keeps each from loading the row.
const Instances = 4

// stampede has its callers read one key as fast as they can. The key expires once, halfway through.
func (r *run) stampede(ctx context.Context) (o Outcome, err error) {
	const id = 1
	query := fmt.Sprintf("%s WHERE id = ? AND SLEEP(%g) = 0", r.Query, r.QueryTime.Seconds())
	instances, row := make([]getter, Instances), shop.Row(id)
	for i := range instances {
		instances[i], err = r.readPath(func(ctx context.Context, id int) (shop.Product, error) {
			return shop.Scan(r.db.QueryRowContext(ctx, query, id))
		})
		if err != nil {
			return o, err
		}
	}
	read := func(ctx context.Context) error { return expect(ctx, instances[rand.N(Instances)], row) }
	if err := read(ctx); err != nil {
		return o, err
	}
	before, err := shop.Queries(ctx, r.db)
	if err != nil {
		return o, err
	}
	if err := r.rdb.PExpire(ctx, shop.Key(id), r.Span/2).Err(); err != nil {
		return o, err
	}
	setup := cpuSoFar()
	timing, err := load.Flood(ctx, r.Workers, r.Span, read)
	if err != nil {
		return o, err
	}
	// On a machine that stalls, no caller may have come after the expiry.
	if err := read(ctx); err != nil {
		return o, err
	}
	after, err := shop.Queries(ctx, r.db)
	if err == nil && after == before {
		err = errors.New("the key was never loaded again")
	}
	return Outcome{Took: timing.Took, Done: timing.Calls, Slowest: timing.Slowest, SetupCPU: setup, Queries: after - before}, err
}
