package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

const (
	doneAfter      = "Done after, s"
	tableQueries   = "Queries of the table"
	uncachedLoaded = "Uncached keys queried"

	cachedEvery = 10
)

// followBulk is one statement that changes every row.
func followBulk(ctx context.Context, l *lab) (plan, error) {
	if err := l.logRows(ctx); err != nil {
		return plan{}, err
	}
	n := l.size(1_000_000)
	cached := shop.Every(cachedEvery, n)
	// The table is too large to make again for each run, so its changes are counted.
	t, err := shop.NewTable(ctx, l.db, followedTable, n)
	changes := 0

	run := func(ctx context.Context, f follower, _ *sql.DB) (figures, error) {
		if err := shop.Cache(ctx, l.rdb, cached, shop.After(changes), time.Now().Add(longTTL)); err != nil {
			return nil, err
		}
		c, err := f.start(ctx, t)
		if err == nil && f.refreshes { // its first pass is at full pace
			err = l.awaitAudit(ctx, c, func(p audit.Proof) bool { return !p.Since.IsZero() })
		}
		if err := cmp.Or(err, l.execute(ctx, "TRUNCATE mysql.general_log")); err != nil {
			return nil, err
		}
		changes++
		var took time.Duration
		var u usage
		queries, err := l.queriesOf(ctx, t, func() (err error) {
			u, err = l.meteredUntilStop(ctx, c, func() error {
				committed, err := t.Change(ctx, 1, n)
				if err != nil {
					return err
				}
				err = l.awaitNoneWrong(ctx, c, cached, shop.After(changes))
				took = time.Since(committed)
				if err != nil || !f.rechecks {
					return err
				}
				return loop.Sleep(ctx, l.span(settling, 0)) // the rechecks count towards its memory and queries
			})
			return err
		})
		if err != nil {
			return nil, err
		}
		asked, uncached := countIDs(queries)
		result := figures{doneAfter: took.Seconds(), tableQueries: float64(len(queries)), uncachedLoaded: float64(uncached)}
		if f.refreshes {
			if asked-uncached < len(cached) {
				return nil, fmt.Errorf("the server's log shows queries for only %d of %d cached keys", asked-uncached, len(cached))
			}
			result[keysPerQuery] = float64(len(cached)) / float64(len(queries))
		}
		return u.with(result), l.checkFollowed(ctx, f, cached, shop.After(changes))
	}

	targets := []target{
		{deleting + ": time, over Debezium's", ratioOf(deleting, debezium, doneAfter), report.AtMost, 0.4},
		{refreshing + ": time, over Debezium's", ratioOf(refreshing, debezium, doneAfter), report.AtMost, 0.5},
		{deleting + ": peak MB", figureOf(deleting, peakMemory), report.Under, 150},
		{refreshing + ": peak MB", figureOf(refreshing, peakMemory), report.Under, 150},
	}
	return plan{
		work:       fmt.Sprintf("Follow one UPDATE of %s rows, of which %s are cached", count(n), count(len(cached))),
		columns:    []string{doneAfter, tableQueries, keysPerQuery, uncachedLoaded},
		contenders: l.contenders(l.followers(settings{}), run),
		targets: append(targets,
			target{refreshing + ": uncached keys queried", figureOf(refreshing, uncachedLoaded), report.AtMost, 0},
			target{refreshing + ": keys a query", figureOf(refreshing, keysPerQuery), report.AtLeast, 200}),
	}, err
}

// awaitNoneWrong waits until no entry differs from its row. Each poll goes on from the first that did, so
// waiting costs about one read of each.
func (l *lab) awaitNoneWrong(ctx context.Context, c *child, ids []int, row func(id int) shop.Product) error {
	const page = 200
	return c.await(ctx, func() (bool, error) {
		for len(ids) > 0 {
			next := ids[:min(page, len(ids))]
			found, err := shop.Compare(ctx, l.rdb, next, row)
			if err != nil {
				return false, err
			}
			if len(found.Wrong) > 0 {
				ids = ids[slices.Index(next, found.Wrong[0]):]
				return false, nil
			}
			ids = ids[len(next):]
		}
		return true, nil
	})
}

// queriesOf returns the SELECTs of a table that the server ran during some work. Its general log must be empty.
func (l *lab) queriesOf(ctx context.Context, t *shop.Table, work func() error) (queries []string, err error) {
	if err := l.execute(ctx, "SET GLOBAL log_output = 'TABLE', general_log = 1"); err != nil {
		return nil, err
	}
	workErr := work()
	err = l.execute(ctx, "SET GLOBAL general_log = 0")
	if err := cmp.Or(workErr, err); err != nil {
		return nil, err
	}
	rows, err := l.db.QueryContext(ctx, "SELECT argument FROM mysql.general_log WHERE command_type <> 'Prepare' AND argument LIKE ?", "%SELECT%FROM "+t.Name+"%")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var query string
		if err := rows.Scan(&query); err != nil {
			return nil, err
		}
		queries = append(queries, query)
	}
	return queries, rows.Err()
}

var (
	idList = regexp.MustCompile(`\bIN \([^)]*\)`)
	number = regexp.MustCompile(`\d+`)
)

// countIDs returns how many ids the queries ask for, and how many of those are not cached.
func countIDs(queries []string) (asked, uncached int) {
	for _, query := range queries {
		for _, digits := range number.FindAllString(idList.FindString(query), -1) {
			id, _ := strconv.Atoi(digits) // the pattern allows nothing else
			asked++
			if id%cachedEvery != 0 {
				uncached++
			}
		}
	}
	return asked, uncached
}
