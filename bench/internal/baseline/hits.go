package baseline

import (
	"context"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/client"
)

// hits times one caller's reads of a full cache, through the client and with a bare GET and decode. The
// two take turns many times a second, since they differ by less than the machine drifts.
func (r *run) hits(ctx context.Context) (o Outcome, err error) {
	const turn = 100
	load := func(ctx context.Context, id int) (shop.Product, error) { return shop.Load(ctx, r.db, r.Query, id) }
	get, err := r.client(client.Options{Logical: r.Kind == EnvelopeHits}, load)
	if err != nil {
		return o, err
	}
	bare := r.cacheAside(load)
	if r.Kind == EnvelopeHits {
		bare = func(ctx context.Context, id int) (shop.Product, error) {
			e, err := r.envelope(ctx, shop.Key(id))
			return e.Value, err
		}
	}
	rows, err := r.warm(ctx, get)
	if err != nil {
		return o, err
	}
	before, err := shop.Queries(ctx, r.db)
	if err != nil {
		return o, err
	}
	timed := func(get getter) time.Duration {
		start := time.Now()
		for i := 0; i < turn && err == nil; i++ {
			err = expect(ctx, get, rows[1+(o.Done+i)%r.Rows])
		}
		return time.Since(start)
	}
	for o.SetupCPU = cpuSoFar(); o.Took+o.BareTook < r.Span && err == nil; o.Done += turn {
		o.Took += timed(get)
		o.BareTook += timed(bare)
	}
	if err != nil {
		return o, err
	}
	after, err := shop.Queries(ctx, r.db)
	if err == nil && after != before {
		err = errors.New("some reads were not hits")
	}
	return o, err
}
