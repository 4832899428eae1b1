package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
)

const (
	lateSets     = "SETs of a replaced row"
	wrongEntries = "Entries left wrong"
	rightEntries = "Entries left right"

	carelessReads = 2000 // a second
	longestDelay  = 20 * time.Millisecond
	nearby        = 20 // rows, on either side of the one that is changing
)

// followRace is a cache that readers fill with an unguarded SET while its rows change.
func followRace(ctx context.Context, l *lab) (plan, error) {
	span, wait := l.span(5*time.Second, 500*time.Millisecond), l.span(settling, 0)
	n := commitsIn(span)
	run := func(ctx context.Context, f follower, db *sql.DB) (figures, error) {
		t, err := shop.NewTable(ctx, db, followedTable, n)
		if err != nil {
			return nil, err
		}
		c, err := f.start(ctx, t)
		if err != nil {
			return nil, err
		}
		r := race{table: t, rdb: l.rdb, committed: make([]atomic.Bool, n+1)}
		var found shop.Comparison
		u, err := l.meteredUntilStop(ctx, c, func() (err error) {
			if err := r.run(ctx, span); err != nil {
				return err
			}
			if err := loop.Sleep(ctx, wait); err != nil {
				return err
			}
			found, err = shop.Compare(ctx, l.rdb, shop.Every(1, n), shop.After(1))
			if err != nil {
				return err
			}
			return l.awaitCaughtUp(ctx, c, t)
		})
		if err == nil && r.late.Load() == 0 {
			err = errors.New("no reader lost a race with a commit")
		}
		return u.with(figures{lateSets: float64(r.late.Load()), wrongEntries: float64(len(found.Wrong)), rightEntries: float64(found.Right)}), err
	}
	return plan{
		work:       fmt.Sprintf("Change %s rows in %s while readers fill them with an unguarded SET, and count %s later", count(n), seconds(span), seconds(wait)),
		columns:    []string{lateSets, wrongEntries, rightEntries},
		contenders: l.contenders(l.followers(settings{}), run),
		targets: []target{
			{deleting + ": entries left wrong", figureOf(deleting, wrongEntries), report.AtMost, 0},
			{refreshing + ": entries left wrong", figureOf(refreshing, wrongEntries), report.AtMost, 0},
		},
	}, l.logRows(ctx)
}

// race changes each row once, so that no later change puts a wrong entry right. Its readers keep close
// to the row that is changing, where they can lose.
type race struct {
	table *shop.Table
	rdb   *redis.Client

	last      atomic.Int64  // the id whose change began last
	committed []atomic.Bool // by id
	late      atomic.Int64  // SETs of a row that had already been replaced
}

func (r *race) run(ctx context.Context, span time.Duration) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		_, err := load.Paced(ctx, commitsPerSecond, span, r.write)
		return err
	})
	g.Go(func() error {
		_, err := load.Paced(ctx, carelessReads, span, r.read)
		return err
	})
	return g.Wait()
}

func (r *race) write(ctx context.Context) error {
	id := int(r.last.Add(1))
	_, err := r.table.Change(ctx, id, id)
	r.committed[id].Store(true)
	return err
}

func (r *race) read(ctx context.Context) error {
	id := min(max(1, int(r.last.Load())-nearby+rand.IntN(2*nearby+1)), r.table.Rows)
	if err := r.rdb.Get(ctx, shop.Key(id)).Err(); !errors.Is(err, redis.Nil) {
		return err
	}
	row, err := r.table.Load(ctx, id)
	if err != nil {
		return err
	}
	if err := loop.Sleep(ctx, rand.N(longestDelay)); err != nil {
		return err
	}
	if r.committed[id].Load() && row == shop.Row(id) {
		r.late.Add(1)
	}
	return r.rdb.Set(ctx, shop.Key(id), shop.Wrap(row, time.Now().Add(longTTL)), 0).Err()
}
