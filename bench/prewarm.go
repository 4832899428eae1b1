package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// linear is how far the time for each key may grow at ten times the size, and still count as linear.
const linear = 1.25

func prewarm(ctx context.Context, l *lab) (plan, error) {
	pipe := l.server.traits().client + " | redis-cli --pipe"
	n := l.size(1_000_000)
	query, err := shop.Stored(ctx, l.db, n)
	s := settings{query: query, ttl: longTTL, blocks: []string{"prewarm {}"}, unlimited: true}
	filling := func(work func(context.Context) (usage, error)) func(context.Context) (figures, error) {
		return func(ctx context.Context) (figures, error) {
			u, err := work(ctx)
			if err != nil {
				return nil, err
			}
			return u.perKey(n), shop.AllFresh(ctx, l.rdb, n, 1)
		}
	}
	return plan{
		work:    "Prewarm " + count(n) + " rows",
		columns: []string{keysPerSecond, redisPerKey, mysqlPerKey},
		charted: keysPerSecond,
		contenders: []contender{
			{stoker, s.note() + "; it reads every row twice", filling(func(ctx context.Context) (usage, error) { return l.runStoker(ctx, s, "prewarm") })},
			{pipe, "one query that writes SET commands; it can cache a row that has changed meanwhile", filling(func(ctx context.Context) (usage, error) {
				return l.metered(ctx, func() error { return l.pipe(ctx, query) })
			})},
		},
		targets: []target{{"Keys a second, over the pipe's", ratioOf(stoker, pipe, keysPerSecond), report.AtLeast, 1.3}},
	}, err
}

// pipe has the database print the Redis protocol.
func (l *lab) pipe(ctx context.Context, query string) error {
	dump, err := l.server.printSets(query)
	if err != nil {
		return err
	}
	feed := exec.Command("redis-cli", "-u", "redis://"+l.redis.Addr, "--pipe")
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	dump.Stdout, feed.Stdin = w, r
	dumping, dumpErr := l.start(dump)
	feeding, feedErr := l.start(feed)
	if err := errors.Join(dumpErr, feedErr, w.Close(), r.Close()); err != nil {
		return err
	}
	return errors.Join(dumping.wait(ctx, nil), feeding.wait(ctx, nil))
}

const (
	prewarmPerKey = "Prewarm µs a key"
	sweepPerKey   = "Sweep µs a key"
)

// hugeCache has the daemon fill a cache and then sweep it, at two sizes.
func hugeCache(_ context.Context, l *lab) (plan, error) {
	small := l.size(1_000_000)
	sized := func(n int) contender {
		return contender{name: "Stoker, " + count(n) + " entries", run: func(ctx context.Context) (figures, error) { return l.fillAndSweep(ctx, n) }}
	}
	base, huge := sized(small), sized(10*small)
	huge.note = "at both sizes the rows are computed rather than stored, the prewarm has `max_queries_per_second = 0`, " +
		"and the sweep, which finds nothing due, has `max_duty = 1`"
	return plan{
		work:       "Prewarm and sweep " + count(10*small) + " entries",
		columns:    []string{prewarmPerKey, sweepPerKey},
		contenders: []contender{huge, base},
		targets: []target{
			{"Prewarm time a key, over the smaller cache's", ratioOf(huge.name, base.name, prewarmPerKey), report.AtMost, linear},
			{"Sweep time a key, over the smaller cache's", ratioOf(huge.name, base.name, sweepPerKey), report.AtMost, linear},
			{"Peak MB", figureOf(huge.name, peakMemory), report.Under, 150},
		},
	}, nil
}

func (l *lab) fillAndSweep(ctx context.Context, n int) (figures, error) {
	query := shop.Computed(n)
	filler, err := l.startStoker(settings{query: query, ttl: longTTL, blocks: []string{"prewarm {}"}, unlimited: true}, "run")
	if err != nil {
		return nil, err
	}
	fill, err := l.meteredUntilStop(ctx, filler, func() error { return filler.awaitLog(ctx, "prewarm: done") })
	if err != nil {
		return nil, err
	}

	cfg, err := config.Load(l.configPath())
	if err != nil {
		return nil, err
	}
	st, err := redisconn.Connect(ctx, cfg.Redis)
	if err != nil {
		return nil, err
	}
	defer st.Close()
	var sweep *fleet.Sweep
	began := st.Now()
	sweeper, err := l.startStoker(settings{query: query, ttl: longTTL, fullDuty: true}, "run")
	if err != nil {
		return nil, err
	}
	u, err := l.meteredUntilStop(ctx, sweeper, func() error {
		return sweeper.await(ctx, func() (_ bool, err error) {
			sweep, err = fleet.LastSweep(ctx, st, st.Shards()[0], cfg.Keyspaces)
			return sweep != nil && sweep.Ended.After(began), err
		})
	})
	if err != nil {
		return nil, err
	}
	if seen := sweep.Keyspaces[label].Envelopes; seen < n {
		return nil, fmt.Errorf("the sweep saw %d of %d entries", seen, n)
	}
	u.own, u.peak = u.own+fill.own, max(filler.peak, sweeper.peak)
	const checkEvery = 11
	return u.with(figures{prewarmPerKey: micros(fill.took) / float64(n), sweepPerKey: 1e6 * sweep.Seconds / float64(n)}), shop.AllFresh(ctx, l.rdb, n, checkEvery)
}
