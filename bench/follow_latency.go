package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

const commitRate = "Commits a second"

// followLatency is how long an old value outlives the commit that replaced it.
func followLatency(ctx context.Context, l *lab) (plan, error) {
	p := l.latencyPlan(unbatched)
	p.targets = slices.Concat(deleteTargets(3, report.AtMost), refreshTargets())
	return p, l.logRows(ctx)
}

func followLatencyOnPostgres(ctx context.Context, l *lab) (plan, error) {
	p, err := onPostgres("follow-latency", func(context.Context, *lab) (plan, error) {
		p := l.latencyPlan(unbatchedOnPostgres)
		p.targets = refreshTargets()
		i := slices.IndexFunc(p.contenders, func(c contender) bool { return c.name == refreshing })
		p.contenders[i].note += "; on PostgreSQL every refresh is by query"
		return p, nil
	})(ctx, l)
	p.targets = append(deleteTargets(1.5, report.Under), p.targets...)
	return p, err
}

// timedCommits is a load that changes each of the first rows once, so that a recheck for one change cannot pass for the
// answer to another. The commits of the lead-in are not timed. After it, Stoker's rechecks are part of its load.
type timedCommits struct{ leadIn, span time.Duration }

func (l *lab) timedCommits() timedCommits {
	return timedCommits{l.span(lastRecheck, 0), l.span(5*time.Second, 300*time.Millisecond)}
}

func (tc timedCommits) rows() int { return commitsIn(tc.leadIn + tc.span) }

func (tc timedCommits) String() string {
	return fmt.Sprintf("%s commits a second for %s", count(commitsPerSecond), seconds(tc.span))
}

// run caches the rows, starts the follower, and times it.
func (tc timedCommits) run(ctx context.Context, l *lab, f follower, t *shop.Table) (figures, error) {
	n := tc.rows()
	ids := shop.Every(1, n)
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

	committed := make([]time.Time, n+1)
	var last atomic.Int64
	var commits load.Timing
	u, err := l.meteredUntilStop(ctx, c, func() (err error) {
		commits, err = load.Paced(ctx, commitsPerSecond, tc.leadIn+tc.span, func(ctx context.Context) (err error) {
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
	for _, id := range ids[commitsIn(tc.leadIn):] {
		delays = append(delays, w.replaced[id].Sub(committed[id]))
	}
	timing := load.Summarize(delays, tc.span)
	return u.with(figures{p50Latency: micros(timing.P50), p99Latency: micros(timing.P99), commitRate: commits.PerSecond()}),
		l.checkFollowed(ctx, f, ids, shop.After(1))
}

func (l *lab) latencyPlan(ofOne batching) plan {
	commits := l.timedCommits()
	run := func(ctx context.Context, f follower, db *sql.DB) (figures, error) {
		t, err := shop.NewTable(ctx, db, followedTable, commits.rows())
		if err != nil {
			return nil, err
		}
		return commits.run(ctx, l, f, t)
	}
	const where = " WHERE stock >= 0"
	byQuery := l.stokerFollower(querying, "refresh", settings{where: where})
	byQuery.note += "; its query has a WHERE, so the log's rows cannot give its values"
	followers := l.followers(settings{}, byQuery,
		l.stokerFollower(queryingFlatOut, "refresh", settings{where: where, unlimited: true}), l.debeziumFollower(debeziumUnbatched, ofOne))
	return plan{
		work:       "From a commit until its old value is gone from Redis, at " + commits.String(),
		columns:    []string{p50Latency, p99Latency, commitRate, queryCount},
		contenders: l.contenders(followers, run),
	}
}

var percentiles = []struct{ name, column string }{{"p50", p50Latency}, {"p99", p99Latency}}

func deleteTargets(overBareLoop float64, toDebezium report.Bound) (targets []target) {
	for _, p := range percentiles {
		targets = append(targets, target{deleting + ": " + p.name + ", over the bare loop's", ratioOf(deleting, bareLoop, p.column), report.AtMost, overBareLoop})
	}
	return append(targets, overDebezium(deleting, toDebezium, 1)...)
}

func refreshTargets() []target {
	return append([]target{
		{refreshing + ": p50, over the bare loop's", ratioOf(refreshing, bareLoop, p50Latency), report.AtMost, 3},
		{querying + ": p50, over that with no limit", ratioOf(querying, queryingFlatOut, p50Latency), report.AtMost, 3.5},
	}, overDebezium(refreshing, report.AtMost, 3)...)
}

// overDebezium holds a contender to whichever tuning of Debezium has the lower figure.
func overDebezium(name string, bound report.Bound, limit float64) (targets []target) {
	for _, p := range percentiles {
		ratio := func(r round) float64 {
			return r.get(name, p.column) / min(r.get(debezium, p.column), r.get(debeziumUnbatched, p.column))
		}
		targets = append(targets, target{name + ": " + p.name + ", over the quicker Debezium's", ratio, bound, limit})
	}
	return targets
}
