package baseline

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// BogusShare is the share of requests for an id that has no row. No such id is asked for twice.
const BogusShare = 0.1

// A getter returns an id's row, or sql.ErrNoRows.
type getter func(ctx context.Context, id int) (shop.Product, error)

// serve reads every row once, and then has its callers read as fast as they can. It checks every answer.
func (r *run) serve(ctx context.Context) (Outcome, error) {
	var bogus, bogusLoads, hottestLoads atomic.Int64
	get, err := r.readPath(func(ctx context.Context, id int) (shop.Product, error) {
		if id > r.Rows {
			bogusLoads.Add(1)
		} else if id == 1 {
			hottestLoads.Add(1)
		}
		return shop.Load(ctx, r.db, r.Query, id)
	})
	if err != nil {
		return Outcome{}, err
	}
	rows, err := r.warm(ctx, get)
	if err != nil {
		return Outcome{}, err
	}
	hottestLoads.Store(0)
	before, err := shop.Queries(ctx, r.db)
	if err != nil {
		return Outcome{}, err
	}
	setup, pick := cpuSoFar(), load.Zipf(r.Rows)
	timing, err := load.Flood(ctx, r.Workers, r.Span, func(ctx context.Context) error {
		if rand.Float64() < BogusShare {
			id := r.Rows + int(bogus.Add(1))
			if _, err := get(ctx, id); !errors.Is(err, sql.ErrNoRows) {
				return errors.Join(fmt.Errorf("id %d has no row, but was not refused", id), err)
			}
			return nil
		}
		id := pick()
		return expect(ctx, get, rows[id])
	})
	if err != nil {
		return Outcome{}, err
	}
	after, err := shop.Queries(ctx, r.db)
	return Outcome{
		Took: timing.Took, Done: timing.Calls, P50: timing.P50, P99: timing.P99, SetupCPU: setup,
		Queries: after - before, Bogus: int(bogus.Load()), BogusLoads: int(bogusLoads.Load()), HottestLoads: int(hottestLoads.Load()),
	}, err
}

// warm reads every row, the most popular last, and returns them by id.
func (r *run) warm(ctx context.Context, get getter) ([]shop.Product, error) {
	rows := make([]shop.Product, r.Rows+1)
	var g errgroup.Group
	g.SetLimit(connections)
	for id := r.Rows; id > 0; id-- {
		rows[id] = shop.Row(id)
		g.Go(func() error { return expect(ctx, get, rows[id]) })
	}
	return rows, g.Wait()
}

func expect(ctx context.Context, get getter, want shop.Product) error {
	got, err := get(ctx, want.ID)
	if err != nil {
		return fmt.Errorf("id %d: %w", want.ID, err)
	}
	if got != want {
		return fmt.Errorf("the answer for id %d is %+v", want.ID, got)
	}
	return nil
}
