package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

const (
	mysqlAtRest  = "MySQL at rest, %"
	redisAtRest  = "Redis at rest, %"
	noticedAfter = "Noticed after, s"
	rightAfter   = "All right after, s"
	leftWrong    = "Left wrong"
)

// followAudit is a full cache at rest, and then an UPDATE of a hundredth of its rows that the binlog does not show.
func followAudit(ctx context.Context, l *lab) (plan, error) {
	if err := l.logRows(ctx); err != nil {
		return plan{}, err
	}
	const changedEvery = 100
	n, span := l.size(1_000_000), l.span(30*time.Second, time.Second)
	changed := shop.Every(changedEvery, n)
	run := func(ctx context.Context, f follower, db *sql.DB) (figures, error) {
		t, err := shop.NewTable(ctx, l.db, followedTable, n)
		if err == nil {
			err = shop.Seed(ctx, l.rdb, n, shop.Row, time.Now().Add(longTTL), longTTL)
		}
		if err != nil {
			return nil, err
		}
		alone, err := l.metered(ctx, func() error { return loop.Sleep(ctx, span/3) })
		if err != nil {
			return nil, err
		}
		c, err := f.start(ctx, t)
		if err == nil && f.refreshes {
			err = l.awaitAudit(ctx, c, func(p audit.Proof) bool { return !p.Since.IsZero() })
		}
		if err == nil && f.refreshes {
			_, err = l.awaitRest(ctx, c, n)
		}
		if err != nil {
			return nil, err
		}
		resting, err := l.metered(ctx, func() error { return loop.Sleep(ctx, span) })
		if err != nil {
			return nil, err
		}
		above := func(with, without time.Duration) float64 {
			return 100 * (with.Seconds()/resting.took.Seconds() - without.Seconds()/alone.took.Seconds())
		}
		result := figures{mysqlAtRest: above(resting.database, alone.database), redisAtRest: above(resting.redis, alone.redis)}
		u, err := l.meteredUntilStop(ctx, c, func() error {
			err := executeUnlogged(ctx, db, fmt.Sprintf("UPDATE %s SET stock = stock + 1 WHERE id %% %d = 0", t.Name, changedEvery))
			if err != nil || !f.refreshes {
				return cmp.Or(err, loop.Sleep(ctx, span))
			}
			committed := time.Now()
			err = l.awaitAudit(ctx, c, func(p audit.Proof) bool { return p.Recent.Unexplained > 0 })
			result[noticedAfter] = time.Since(committed).Seconds()
			err = cmp.Or(err, l.awaitNoneWrong(ctx, c, changed, shop.After(1)))
			result[rightAfter] = time.Since(committed).Seconds()
			return err
		})
		if err != nil {
			return nil, err
		}
		found, err := shop.Compare(ctx, l.rdb, changed, shop.After(1))
		result[leftWrong] = float64(len(found.Wrong))
		return u.with(result), err
	}
	return plan{
		work:       fmt.Sprintf("Follow %s cached rows for %s at rest, and then through an unlogged UPDATE of 1%%", count(n), seconds(span)),
		columns:    []string{mysqlAtRest, redisAtRest, noticedAfter, rightAfter, leftWrong},
		contenders: l.contenders([]follower{l.stokerFollower(refreshing, "refresh", settings{}), l.debeziumFollower(debezium, batched)}, run),
		targets: []target{
			{"MySQL's CPU at rest, above that with no daemon, %", figureOf(refreshing, mysqlAtRest), report.Under, 1},
			{"Redis's CPU at rest, above that with no daemon, %", figureOf(refreshing, redisAtRest), report.Under, 0.5},
			{noticedAfter, figureOf(refreshing, noticedAfter), report.AtMost, 10},
			{rightAfter, figureOf(refreshing, rightAfter), report.AtMost, 180},
		},
	}, nil
}

func executeUnlogged(ctx context.Context, db *sql.DB, statement string) error {
	session, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	for _, s := range []string{"SET sql_log_bin = 0", statement, "SET sql_log_bin = 1"} {
		if _, err := session.ExecContext(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// awaitAudit waits until the continuous audit's record shows something.
func (l *lab) awaitAudit(ctx context.Context, daemon *child, shows func(audit.Proof) bool) error {
	st, err := redisconn.Connect(ctx, redisconn.Options{Addresses: []string{l.redis.Addr}})
	if err != nil {
		return err
	}
	defer st.Close()
	return daemon.await(ctx, func() (bool, error) {
		proof, err := audit.LoadProof(ctx, st, label)
		return shows(proof), err
	})
}
