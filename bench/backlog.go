package main

import (
	"context"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
)

const (
	plainLoop = "Plain loop"
	// aRate is the note of a contender that is too slow to wait for.
	aRate = "its rate over the first "
)

// backlog is a cache in which every entry has expired.
func backlog(ctx context.Context, l *lab) (plan, error) {
	const atDefaults, sixteen = "Stoker, throttled", "Plain loop, 16 goroutines"
	n, span := l.size(1_000_000), l.span(5*time.Second, 500*time.Millisecond)
	query, err := shop.Stored(ctx, l.db, n)
	gentle, flatOut := settings{query: query, ttl: longTTL}, settings{query: query, ttl: longTTL, unlimited: true, fullDuty: true}

	clearing := func(work func(context.Context) (usage, error)) func(context.Context) (figures, error) {
		return func(ctx context.Context) (figures, error) {
			if err := shop.Seed(ctx, l.rdb, n, shop.Outdated, time.Now().Add(-time.Hour), time.Minute); err != nil {
				return nil, err
			}
			u, err := work(ctx)
			if err != nil {
				return nil, err
			}
			refreshed, err := shop.CountFresh(ctx, l.rdb, n, 1, time.Now())
			if err == nil && refreshed == 0 {
				err = errors.New("it refreshed nothing")
			}
			return u.perKey(refreshed), err
		}
	}
	looping := func(workers int) func(context.Context) (usage, error) {
		return func(ctx context.Context) (usage, error) {
			_, u, err := l.runBaseline(ctx, baseline.Job{Kind: baseline.PlainLoop, Query: query, TTL: longTTL, Span: span, Workers: workers})
			return u, err
		}
	}
	return plan{
		work:    "Clear a backlog of " + count(n) + " expired entries",
		columns: []string{keysPerSecond, redisPerKey, mysqlPerKey, keysPerQuery},
		charted: keysPerSecond,
		contenders: []contender{
			{stoker, flatOut.note(), clearing(func(ctx context.Context) (usage, error) { return l.refreshAll(ctx, flatOut, n) })},
			{atDefaults, gentle.note() + "; " + aRate + seconds(span), clearing(func(ctx context.Context) (usage, error) { return l.refreshFor(ctx, gentle, span) })},
			{sixteen, aRate + seconds(span), clearing(looping(16))},
			{plainLoop, aRate + seconds(span), clearing(looping(1))},
		},
		targets: []target{
			{"Keys a second, over the plain loop's", ratioOf(stoker, plainLoop, keysPerSecond), report.AtLeast, 22},
			{"Redis CPU a key, over the plain loop's", ratioOf(stoker, plainLoop, redisPerKey), report.AtMost, 0.2},
			{"Keys a query", figureOf(stoker, keysPerQuery), report.AtLeast, 200},
			{"Keys a second, over 16 goroutines'", ratioOf(stoker, sixteen, keysPerSecond), report.AtLeast, 4},
		},
	}, err
}

// refreshAll runs the daemon until every entry is fresh, and returns the cost up to its last query.
// Reading the entries would slow it, so that waits until the queries have ceased.
func (l *lab) refreshAll(ctx context.Context, s settings, n int) (usage, error) {
	const quiet = 500 * time.Millisecond
	before, err := l.read(ctx)
	if err != nil {
		return usage{}, err
	}
	daemon, err := l.startStoker(s, "run")
	if err != nil {
		return usage{}, err
	}
	last, checked := before, before
	err = daemon.await(ctx, func() (bool, error) {
		now, err := l.read(ctx)
		if now.queries != last.queries {
			last = now
		}
		if err != nil || last == checked || now.took-last.took < quiet {
			return false, err
		}
		checked = last
		refreshed, err := shop.CountFresh(ctx, l.rdb, n, 1, time.Now())
		return refreshed == n, err
	})
	if err != nil {
		return usage{}, err
	}
	err = daemon.stop(ctx)
	last.peak = l.peak()
	return last.since(before), err
}

// refreshFor runs the daemon for some time from its first query.
func (l *lab) refreshFor(ctx context.Context, s settings, span time.Duration) (usage, error) {
	before, err := l.read(ctx)
	if err != nil {
		return usage{}, err
	}
	return l.metered(ctx, func() error {
		daemon, err := l.startStoker(s, "run")
		if err != nil {
			return err
		}
		err = daemon.await(ctx, func() (bool, error) {
			now, err := l.read(ctx)
			return now.queries > before.queries, err
		})
		if err != nil {
			return err
		}
		return errors.Join(loop.Sleep(ctx, span), daemon.stop(ctx))
	})
}
