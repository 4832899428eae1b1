package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
)

const (
	readsPerSecond = 5000

	unexpiredReads  = "Reads unexpired, %"
	freshKeys       = "Keys fresh at the end"
	queriesPerFresh = "Queries a fresh key"
)

// upkeep is one TTL in the life of a full cache, during which every entry comes due.
type upkeep struct {
	*lab
	n     int
	ttl   time.Duration
	query string
}

func fresh(ctx context.Context, l *lab) (_ plan, err error) {
	const sturdyc = "sturdyc, 4 processes"
	k := &upkeep{lab: l, n: l.size(1_000_000), ttl: l.span(2*time.Minute, 3*time.Second)}
	k.query, err = shop.Stored(ctx, l.db, k.n)
	return plan{
		work:    fmt.Sprintf("Keep %s entries with a TTL of %s fresh, under %s reads a second", count(k.n), seconds(k.ttl), count(readsPerSecond)),
		columns: []string{unexpiredReads, freshKeys, queryCount, queriesPerFresh},
		contenders: []contender{
			{stoker, "default settings; started half a TTL before the first expiry", k.stoker},
			{plainLoop, "", k.plainLoop},
			{sturdyc, "each process holds every row in memory and makes a quarter of the reads, whose CPU time is included; " +
				"a read of an expired record waits for MySQL, and counts as expired", k.sturdyc},
		},
		targets: []target{
			{"Reads unexpired, %", figureOf(stoker, unexpiredReads), report.AtLeast, 100},
			{peakMemory, figureOf(stoker, peakMemory), report.AtMost, 100},
			{"Queries a fresh key, over the plain loop's", ratioOf(stoker, plainLoop, queriesPerFresh), report.Under, 1},
			{"Queries a fresh key, over sturdyc's", ratioOf(stoker, sturdyc, queriesPerFresh), report.Under, 1},
		},
	}, err
}

func (k *upkeep) stoker(ctx context.Context) (figures, error) {
	begin, err := k.seed(ctx, k.ttl/2)
	if err != nil {
		return nil, err
	}
	daemon, err := k.startStoker(settings{query: k.query, ttl: k.ttl}, "run")
	if err != nil {
		return nil, err
	}
	// Its first refreshes precede the first expiry, so the count starts now.
	var reads, unexpired int
	u, err := k.meteredUntilStop(ctx, daemon, func() (err error) {
		reads, unexpired, err = k.readFrom(ctx, begin)
		return err
	})
	if err != nil {
		return nil, err
	}
	return k.judge(ctx, u, begin, reads, unexpired)
}

func (k *upkeep) plainLoop(ctx context.Context) (figures, error) {
	begin, err := k.seed(ctx, 0)
	if err != nil {
		return nil, err
	}
	if err := loop.Sleep(ctx, time.Until(begin)); err != nil {
		return nil, err
	}
	var g errgroup.Group
	var reads, unexpired int
	g.Go(func() (err error) {
		reads, unexpired, err = k.readFrom(ctx, begin)
		return err
	})
	// Its sweeps keep their rhythm of five seconds, so a shorter TTL needs the time for a second one.
	_, u, err := k.runBaseline(ctx, baseline.Job{Kind: baseline.PlainLoop, Query: k.query, TTL: k.ttl, Span: max(k.ttl, 6*time.Second), Workers: 1})
	if readErr := g.Wait(); err != nil || readErr != nil {
		return nil, errors.Join(err, readErr)
	}
	return k.judge(ctx, u, begin, reads, unexpired)
}

// seed fills the cache with entries that expire during one TTL, and returns when that begins.
func (k *upkeep) seed(ctx context.Context, notice time.Duration) (begin time.Time, err error) {
	seeding := time.Duration(k.n) * 8 * time.Microsecond
	begin = time.Now().Add(seeding + notice).Truncate(time.Second).Add(time.Second)
	return begin, shop.Seed(ctx, k.rdb, k.n, shop.Outdated, begin, k.ttl)
}

// readFrom plays the app for one TTL.
func (k *upkeep) readFrom(ctx context.Context, begin time.Time) (reads, unexpired int, err error) {
	if err := loop.Sleep(ctx, time.Until(begin)); err != nil {
		return 0, 0, err
	}
	var inTime atomic.Int64
	pick := load.Zipf(k.n)
	timing, err := load.Paced(ctx, readsPerSecond, k.ttl, func(ctx context.Context) error {
		entry, err := k.rdb.Get(ctx, shop.Key(pick())).Result()
		if err != nil {
			return err
		}
		expiry, err := shop.Expiry(entry)
		if expiry.After(time.Now()) {
			inTime.Add(1)
		}
		return err
	})
	return timing.Calls, int(inTime.Load()), err
}

func (k *upkeep) judge(ctx context.Context, u usage, begin time.Time, reads, unexpired int) (figures, error) {
	keys, err := shop.CountFresh(ctx, k.rdb, k.n, 1, begin.Add(k.ttl))
	return upkeepFigures(u, reads, unexpired, keys), err
}

func upkeepFigures(u usage, reads, unexpired, keys int) figures {
	return u.with(figures{
		unexpiredReads: 100 * float64(unexpired) / float64(reads), freshKeys: float64(keys), queriesPerFresh: float64(u.queries) / float64(keys),
	})
}

func (k *upkeep) sturdyc(ctx context.Context) (figures, error) {
	const processes = 4
	var reads, unexpired int
	var setup time.Duration
	loaded := map[int]bool{}
	u, err := k.metered(ctx, func() error {
		for range processes {
			job := baseline.Job{Kind: baseline.Sturdyc, Query: k.query, Rows: k.n, TTL: k.ttl, Span: k.ttl, PerSecond: readsPerSecond / processes}
			if _, err := k.startBaseline(job); err != nil {
				return err
			}
		}
		for _, c := range k.children {
			var o baseline.Outcome
			if err := c.wait(ctx, &o); err != nil {
				return err
			}
			reads, unexpired, setup = reads+o.Done, unexpired+o.Unexpired, setup+o.SetupCPU
			for _, id := range o.Loaded {
				loaded[id] = true
			}
		}
		return nil
	})
	u.own -= setup
	return upkeepFigures(u, reads, unexpired, len(loaded)), err
}
