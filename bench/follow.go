package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const (
	deleting          = "Stoker, delete"
	refreshing        = "Stoker, refresh"
	querying          = "Stoker, refresh by query"
	queryingFlatOut   = "Stoker, refresh by query, no limit"
	debezium          = "Debezium"
	debeziumUnbatched = "Debezium, batches of one"
	bareLoop          = "Bare loop"

	followedTable    = "followed"
	commitsPerSecond = 1000
	// Stoker last checks a key this long after its change. Settling leaves time for that recheck to end.
	lastRecheck = 5 * time.Second
	settling    = lastRecheck + 2*time.Second
)

// follower is a contender that reads the log, or polls.
type follower struct {
	name, note string
	refreshes  bool // and does not delete
	rechecks   bool // so its work goes on after the cache is right
	start      func(context.Context, *shop.Table) (*child, error)
}

func (l *lab) stokerFollower(name, action string, s settings) follower {
	f := follower{name: name, note: s.note(), refreshes: action == "refresh", rechecks: true}
	f.start = func(ctx context.Context, t *shop.Table) (*child, error) {
		feed, following := "", l.server.traits().following
		if s.polled {
			feed, following = fmt.Sprintf("changed_at = %q", shop.ChangedAt), "following changed_at"
		}
		s.blocks = []string{fmt.Sprintf("follow {\naction = %q\n%s\ntable %q {}\n}", action, feed, t.Name)}
		if f.refreshes {
			s.query, s.ttl = t.Query+s.where, longTTL
		}
		c, err := l.startStoker(s, "run")
		if err != nil {
			return nil, err
		}
		return c, c.awaitLog(ctx, following)
	}
	return f
}

// followers returns Stoker with each action, any more that are given, and then the peers.
func (l *lab) followers(s settings, more ...follower) []follower {
	on := l.server.traits()
	startLoop := func(ctx context.Context, t *shop.Table) (*child, error) {
		c, err := l.startBaseline(baseline.Job{Kind: on.bareLoop, Table: t.Name})
		if err != nil {
			return nil, err
		}
		c.noDrain = true
		return c, c.awaitLog(ctx, on.following)
	}
	all := append([]follower{l.stokerFollower(deleting, "delete", s), l.stokerFollower(refreshing, "refresh", s)}, more...)
	return append(all,
		l.debeziumFollower(debezium, batched),
		follower{name: bareLoop, note: on.logLibrary + " and DEL, with no saved position and no recheck", start: startLoop},
	)
}

// contenders has each follower do the same work. It is given a pool of connections to the database, for its load.
func (l *lab) contenders(followers []follower, run func(context.Context, follower, *sql.DB) (figures, error)) (all []contender) {
	for _, f := range followers {
		all = append(all, contender{f.name, f.note, func(ctx context.Context) (figures, error) {
			// The earlier runs' logs would fill the disk.
			if err := l.server.dropLogs(ctx); err != nil {
				return nil, err
			}
			db, err := shop.Open(l.server.DSN(database), 2*load.PacedCallers)
			if err != nil {
				return nil, err
			}
			defer db.Close()
			return run(ctx, f, db)
		}})
	}
	return all
}

func (l *lab) execute(ctx context.Context, statements ...string) error {
	return shop.Execute(ctx, l.db, statements...)
}

// logRows gives the lab a server with a binlog, which would slow the other benchmarks.
func (l *lab) logRows(ctx context.Context) error {
	if l.logsRows {
		return nil
	}
	l.killChildren()
	err := l.startMySQL(ctx, servers.Binlog()...)
	l.logsRows = err == nil
	return err
}

// awaitCaughtUp caches the spare row, changes it, and waits for the follower to act on that.
func (l *lab) awaitCaughtUp(ctx context.Context, c *child, t *shop.Table) error {
	spare := []int{t.Spare()}
	row, err := t.Load(ctx, t.Spare())
	if err != nil {
		return err
	}
	current := func(int) shop.Product { return row }
	if err := shop.Cache(ctx, l.rdb, spare, current, time.Now().Add(longTTL)); err != nil {
		return err
	}
	if _, err := t.Change(ctx, t.Spare(), t.Spare()); err != nil {
		return err
	}
	row.Stock++
	return c.await(ctx, func() (bool, error) {
		found, err := shop.Compare(ctx, l.rdb, spare, current)
		return len(found.Wrong) == 0, err
	})
}

// checkFollowed fails unless every one of the entries was refreshed, or deleted if that is the follower's job.
func (l *lab) checkFollowed(ctx context.Context, f follower, ids []int, row func(id int) shop.Product) error {
	found, err := shop.Compare(ctx, l.rdb, ids, row)
	done := found.Absent
	if f.refreshes {
		done = found.Right
	}
	if err == nil && done != len(ids) {
		err = fmt.Errorf("of %d changed entries, %d are right, %d absent and %d wrong", len(ids), found.Right, found.Absent, len(found.Wrong))
	}
	return err
}

// commitsIn returns how many commits the load makes in some time.
func commitsIn(span time.Duration) int { return int(span.Seconds() * commitsPerSecond) }
