package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
)

const (
	rowsAtRest     = "Rows a second at rest"
	queriesAtRest  = "Queries a second at rest"
	databaseAtRest = "Database CPU at rest, %"
)

// pollAtRest is a large table that is polled while nothing changes, and then under follow-latency's commits.
func pollAtRest(ctx context.Context, l *lab) (plan, error) {
	if err := l.startPostgres(ctx); err != nil {
		return plan{}, err
	}
	n, span, commits := l.size(1_000_000), l.span(30*time.Second, time.Second), l.timedCommits()
	f := l.stokerFollower(stoker, "refresh", settings{polled: true})
	p := plan{
		work:    fmt.Sprintf("Poll %s rows for %s at rest, and then at %s", count(n), seconds(span), commits),
		columns: []string{rowsAtRest, queriesAtRest, databaseAtRest, p50Latency, p99Latency},
	}
	add := func(name string, s server, own *sql.DB) {
		p.contenders = append(p.contenders, contender{name, f.note, func(ctx context.Context) (figures, error) {
			l.use(s, own)
			db, err := shop.Open(s.DSN(database), 2*load.PacedCallers)
			if err != nil {
				return nil, err
			}
			defer db.Close()
			t, err := shop.NewPolledTable(ctx, db, "polled", n)
			if err != nil {
				return nil, err
			}
			result, err := l.rest(ctx, f, t, span)
			if err = cmp.Or(err, l.reset(l.benchmark)); err != nil {
				return nil, err
			}
			timed, err := commits.run(ctx, l, f, t)
			maps.Copy(result, timed)
			return result, err
		}})
		p.targets = append(p.targets,
			target{name + ": rows a second at rest", figureOf(name, rowsAtRest), report.Under, 10},
			target{name + ": p99, s", func(r round) float64 { return r.get(name, p99Latency) / 1e6 }, report.Under, 1})
	}
	add("Stoker, MySQL", l.mysql, l.mysql.db)
	add("Stoker, PostgreSQL", l.postgres, l.postgres.db)
	return p, nil
}

// rest measures a follower with an empty cache, so that the audit has no rows to read.
func (l *lab) rest(ctx context.Context, f follower, t *shop.Table, span time.Duration) (figures, error) {
	c, err := f.start(ctx, t)
	if err != nil {
		return nil, err
	}
	// The rows that were read to make the table and to start must be counted before the rest begins.
	if err := loop.Sleep(ctx, l.span(statisticsLag+time.Second, 0)); err != nil {
		return nil, err
	}
	var before, after int
	u, err := l.meteredUntilStop(ctx, c, func() error {
		var beforeErr, afterErr error
		before, beforeErr = l.server.rowsRead(ctx)
		slept := loop.Sleep(ctx, span)
		after, afterErr = l.server.rowsRead(ctx)
		return errors.Join(beforeErr, slept, afterErr)
	})
	if err == nil && u.queries == 0 {
		err = errors.New("it made no query")
	}
	took := u.took.Seconds()
	return figures{
		rowsAtRest: float64(after-before) / took, queriesAtRest: float64(u.queries) / took, databaseAtRest: 100 * u.database.Seconds() / took,
	}, err
}
