package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	idleQueries  = "Queries when idle"
	busyQueries  = "Queries under the commits"
	idleCommands = "Redis commands when idle"
	busyCommands = "Redis commands under the commits"
)

// followOther is what changes cost in a table that is not followed, beside an idle time of the same length.
func followOther(ctx context.Context, l *lab) (plan, error) {
	span, rest := l.span(3*time.Second, 200*time.Millisecond), l.span(time.Second, 50*time.Millisecond)
	n := commitsIn(span)
	run := func(ctx context.Context, f follower, db *sql.DB) (figures, error) {
		t, followedErr := shop.NewTable(ctx, db, followedTable, n)
		other, otherErr := shop.NewTable(ctx, db, "other", n)
		if err := cmp.Or(followedErr, otherErr); err != nil {
			return nil, err
		}
		// The ids of both tables are the same, so a follower that mixed them up would find keys to work on.
		if err := shop.Cache(ctx, l.rdb, shop.Every(1, n), shop.Row, time.Now().Add(longTTL)); err != nil {
			return nil, err
		}
		c, err := f.start(ctx, t)
		if err != nil {
			return nil, err
		}
		if err := loop.Sleep(ctx, rest); err != nil { // or the work of starting would pass for idling
			return nil, err
		}
		idle, err := l.requestsDuring(ctx, func() error { return loop.Sleep(ctx, span+rest) })
		if err != nil {
			return nil, err
		}
		var busy requests
		var last atomic.Int64
		u, err := l.meteredUntilStop(ctx, c, func() (err error) {
			busy, err = l.requestsDuring(ctx, func() error {
				end := time.Now().Add(span + rest)
				_, err := load.Paced(ctx, commitsPerSecond, span, func(ctx context.Context) error {
					id := int(last.Add(1))
					_, err := other.Change(ctx, id, id)
					return err
				})
				return cmp.Or(err, loop.Sleep(ctx, time.Until(end)))
			})
			if err != nil {
				return err
			}
			return l.awaitCaughtUp(ctx, c, t)
		})
		return u.with(figures{
			idleQueries: float64(idle.queries), busyQueries: float64(busy.queries),
			idleCommands: float64(idle.commands), busyCommands: float64(busy.commands),
		}), err
	}

	var targets []target
	for _, name := range []string{deleting, refreshing} {
		queries := func(r round) float64 { return r.get(name, busyQueries) - r.get(name, idleQueries) }
		commands := func(r round) float64 { return (r.get(name, busyCommands) - r.get(name, idleCommands)) / float64(n) }
		targets = append(targets,
			target{name + ": queries beyond those when idle", queries, report.AtMost, 0},
			target{name + ": Redis commands a commit, beyond those when idle", commands, report.AtMost, 0.01})
	}
	return plan{
		work:       fmt.Sprintf("Pass over %s commits to a table that is not followed, beside an idle time of the same %s", count(n), seconds(span+rest)),
		columns:    []string{idleQueries, busyQueries, idleCommands, busyCommands},
		contenders: l.contenders(l.followers(settings{oneSweep: true}), run),
		targets:    targets,
	}, l.logRows(ctx)
}

// requests is what the servers were asked.
type requests struct{ queries, commands int }

func (l *lab) requestsDuring(ctx context.Context, work func() error) (requests, error) {
	before, err := l.requestsSoFar(ctx)
	if err != nil {
		return requests{}, err
	}
	if err := work(); err != nil {
		return requests{}, err
	}
	after, err := l.requestsSoFar(ctx)
	const ownInfo = 1
	return requests{after.queries - before.queries, after.commands - before.commands - ownInfo}, err
}

func (l *lab) requestsSoFar(ctx context.Context) (r requests, err error) {
	info, err := redisconn.ReadInfo(ctx, l.rdb, "stats")
	if err != nil {
		return r, err
	}
	r.commands, err = strconv.Atoi(info["total_commands_processed"])
	if err != nil {
		return r, err
	}
	r.queries, err = shop.Queries(ctx, l.db)
	return r, err
}
