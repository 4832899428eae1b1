package main

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

const commitRate = "Commits a second"

// followLatency is how long an old value outlives the commit that replaced it.
func followLatency(ctx context.Context, l *lab) (plan, error) {
	// The commits of the lead-in are not timed. After it, Stoker's rechecks are part of its load.
	leadIn, span := l.span(lastRecheck, 0), l.span(5*time.Second, 300*time.Millisecond)
	n := commitsIn(leadIn + span)
	ids := shop.Every(1, n)

	run := func(ctx context.Context, f follower, db *sql.DB) (figures, error) {
		t, err := shop.NewTable(ctx, db, followedTable, n)
		if err != nil {
			return nil, err
		}
		if err := shop.Cache(ctx, l.rdb, ids, shop.Row, time.Now().Add(longTTL)); err != nil {
			return nil, err
		}
		c, err := f.start(ctx, t)
		if err != nil {
			return nil, err
		}
		w, err := l.watchEntries(ctx, n, shop.After(1))
		if err != nil {
			return nil, err
		}
		defer w.close()

		// Each row changes once, so that a recheck for one change cannot pass for the answer to another.
		committed := make([]time.Time, n+1)
		var last atomic.Int64
		var commits load.Timing
		u, err := l.meteredUntilStop(ctx, c, func() (err error) {
			commits, err = load.Paced(ctx, commitsPerSecond, leadIn+span, func(ctx context.Context) (err error) {
				id := int(last.Add(1))
				committed[id], err = t.Change(ctx, id, id)
				return err
			})
			if err != nil {
				return err
			}
			return c.await(ctx, w.done)
		})
		if err != nil {
			return nil, err
		}
		var delays []time.Duration
		for _, id := range ids[commitsIn(leadIn):] {
			delays = append(delays, w.replaced[id].Sub(committed[id]))
		}
		timing := load.Summarize(delays, span)
		return u.with(figures{p50Latency: micros(timing.P50), p99Latency: micros(timing.P99), commitRate: commits.PerSecond()}),
			l.checkFollowed(ctx, f, ids, shop.After(1))
	}

	const where = " WHERE stock >= 0"
	byQuery := l.stokerFollower(querying, "refresh", settings{where: where})
	byQuery.note += "; its query has a WHERE, so the binlog's rows cannot give its values"
	followers := l.followers(settings{}, byQuery,
		l.stokerFollower(queryingFlatOut, "refresh", settings{where: where, unlimited: true}), l.debeziumFollower(debeziumUnbatched, unbatched))
	return plan{
		work:       fmt.Sprintf("From a commit until its old value is gone from Redis, at %s commits a second for %s", count(commitsPerSecond), seconds(span)),
		columns:    []string{p50Latency, p99Latency, commitRate, queryCount},
		contenders: l.contenders(followers, run),
		targets:    latencyTargets(),
	}, l.logRows(ctx)
}

// latencyTargets holds Stoker to whichever tuning of Debezium has the lower figure.
func latencyTargets() (targets []target) {
	percentiles := []struct{ name, column string }{{"p50", p50Latency}, {"p99", p99Latency}}
	for _, p := range percentiles {
		targets = append(targets, target{deleting + ": " + p.name + ", over the bare loop's", ratioOf(deleting, bareLoop, p.column), report.AtMost, 3})
	}
	targets = append(targets,
		target{refreshing + ": p50, over the bare loop's", ratioOf(refreshing, bareLoop, p50Latency), report.AtMost, 3},
		target{querying + ": p50, over that with no limit", ratioOf(querying, queryingFlatOut, p50Latency), report.AtMost, 3.5})
	for _, of := range []struct {
		name  string
		limit float64
	}{{deleting, 1}, {refreshing, 3}} {
		for _, p := range percentiles {
			ratio := func(r round) float64 {
				return r.get(of.name, p.column) / min(r.get(debezium, p.column), r.get(debeziumUnbatched, p.column))
			}
			targets = append(targets, target{of.name + ": " + p.name + ", over the quicker Debezium's", ratio, report.AtMost, of.limit})
		}
	}
	return targets
}
