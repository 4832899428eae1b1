package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

const (
	singleKeys   = "Single keys"
	families     = "Families of ten"
	manyFamilies = "Families, ten times as many"
	pastLimit    = "Families, past the limit"
	scanForEach  = "SCAN MATCH for each change"

	redisPerChange = "Redis µs a change"

	familySize = 10
	// familyCommits is the commits a second, few enough for each to be handled alone.
	familyCommits = 100
)

// familyRun is one way to lay out a cache, and to follow it.
type familyRun struct {
	keys, perRow int
	indexMB      int    // 0 for the default
	foundBy      string // what the follower has to report, if the keys are families
}

func (r familyRun) key(id, member int) string {
	if r.perRow == 1 {
		return shop.Key(id)
	}
	return fmt.Sprintf("%s:locale-%d", shop.Key(id), member)
}

// followFamily is what it costs to delete a family of keys, beside one key and beside the SCAN that an app would need.
func followFamily(ctx context.Context, l *lab) (plan, error) {
	keys, span := l.size(1_000_000), l.span(10*time.Second, 300*time.Millisecond)
	stoker := func(name, note string, r familyRun) contender {
		run := func(ctx context.Context, _ follower, db *sql.DB) (figures, error) {
			return l.followFamilies(ctx, db, r, span)
		}
		return l.contenders([]follower{{name: name, note: note}}, run)[0]
	}
	return plan{
		work:    fmt.Sprintf("From a commit until all its keys are gone, among %s keys, at %d commits a second for %s", count(keys), familyCommits, seconds(span)),
		columns: []string{p50Latency, p99Latency, redisPerChange},
		contenders: []contender{
			stoker(singleKeys, "default settings", familyRun{keys: keys, perRow: 1}),
			stoker(families, "default settings", familyRun{keys: keys, perRow: familySize, foundBy: "index"}),
			stoker(manyFamilies, "`max_index_mb = 1024`", familyRun{keys: 10 * keys, perRow: familySize, indexMB: 1024, foundBy: "index"}),
			stoker(pastLimit, "`max_index_mb = 1`", familyRun{keys: max(keys, 100_000), perRow: familySize, indexMB: 1, foundBy: "scan"}),
			{scanForEach, "`COUNT 1000`, then UNLINK", func(ctx context.Context) (figures, error) {
				return l.scanForFamilies(ctx, familyRun{keys: keys, perRow: familySize})
			}},
		},
		targets: []target{
			{"A family's p50, over a single key's", ratioOf(families, singleKeys, p50Latency), report.AtMost, 2},
			{"Redis's work for a change, over a SCAN's", ratioOf(families, scanForEach, redisPerChange), report.AtMost, 0.01},
			{"MB that the members add to the peak", func(r round) float64 { return r.get(families, peakMemory) - r.get(singleKeys, peakMemory) }, report.AtMost, 100},
			{"Memory for ten times the members", ratioOf(manyFamilies, families, peakMemory), report.AtMost, 10},
		},
	}, l.logRows(ctx)
}

func (l *lab) cacheFamilies(ctx context.Context, r familyRun) error {
	pipe := l.rdb.Pipeline()
	for n := range r.keys {
		pipe.Set(ctx, r.key(1+n/r.perRow, n%r.perRow), "cached", 2*longTTL)
		if pipe.Len() == 1000 || n == r.keys-1 {
			if _, err := pipe.Exec(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lab) followFamilies(ctx context.Context, db *sql.DB, r familyRun, span time.Duration) (figures, error) {
	changes := int(span.Seconds() * familyCommits)
	t, err := shop.NewTable(ctx, db, followedTable, r.keys/r.perRow)
	if err = errors.Join(err, l.cacheFamilies(ctx, r)); err != nil {
		return nil, err
	}
	s := settings{indexMB: r.indexMB, blocks: []string{fmt.Sprintf("follow {\naction = \"delete\"\ntable %q {}\n}", t.Name)}}
	if r.perRow > 1 {
		s.key = shop.Prefix + "<id>:*"
	}
	c, err := l.startStoker(s, "run")
	if err != nil {
		return nil, err
	}
	err = c.await(ctx, func() (bool, error) {
		record, err := follow.Load(ctx, l.rdb, label)
		return record != nil && (r.perRow == 1 || record.Family != nil && record.Family.By == r.foundBy), err
	})
	if err != nil {
		return nil, err
	}
	gone, err := l.watchFamilies(ctx, changes, r.perRow)
	if err != nil {
		return nil, err
	}
	defer gone.Close()

	// Redis's work includes the rechecks, and the sweep and the audit that go on meanwhile.
	committed := make([]time.Time, changes+1)
	var last atomic.Int64
	u, err := l.meteredUntilStop(ctx, c, func() error {
		_, err := load.Paced(ctx, familyCommits, span, func(ctx context.Context) (err error) {
			id := int(last.Add(1))
			committed[id], err = t.Change(ctx, id, id)
			return err
		})
		if err == nil {
			err = c.await(ctx, func() (bool, error) { return gone.all.Load(), nil })
			time.Sleep(l.span(settling, 0))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var delays []time.Duration
	for id := 1; id <= changes; id++ {
		delays = append(delays, gone.at[id].Sub(committed[id]))
	}
	if other := r.key(changes+1, 0); l.rdb.Exists(ctx, other).Val() == 0 {
		return nil, fmt.Errorf("%s is gone, and its row has not changed", other)
	}
	timing := load.Summarize(delays, span)
	return u.with(figures{p50Latency: micros(timing.P50), p99Latency: micros(timing.P99), redisPerChange: micros(u.redis) / float64(changes)}), nil
}

// goneFamilies notes when the last key of each row goes.
type goneFamilies struct {
	*redis.PubSub
	at  []time.Time // by id; to be read once all is set
	all atomic.Bool
}

func (l *lab) watchFamilies(ctx context.Context, rows, perRow int) (*goneFamilies, error) {
	if err := l.rdb.ConfigSet(ctx, "notify-keyspace-events", "Eg").Err(); err != nil {
		return nil, err
	}
	g := &goneFamilies{PubSub: l.rdb.Subscribe(ctx, "__keyevent@0__:del"), at: make([]time.Time, rows+1)}
	if _, err := g.Receive(ctx); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	go func() {
		for left := rows * perRow; left > 0; {
			message, err := g.ReceiveMessage(ctx)
			if err != nil {
				return
			}
			rest, isEntry := strings.CutPrefix(message.Payload, shop.Prefix)
			digits, _, _ := strings.Cut(rest, ":")
			if id, _ := strconv.Atoi(digits); isEntry && id <= rows {
				g.at[id], left = time.Now(), left-1
			}
		}
		g.all.Store(true)
	}()
	return g, nil
}

// scanForFamilies does what an app's own allEntries does, for a few changes.
func (l *lab) scanForFamilies(ctx context.Context, r familyRun) (figures, error) {
	const changes = 10
	if err := l.cacheFamilies(ctx, r); err != nil {
		return nil, err
	}
	var delays []time.Duration
	u, err := l.metered(ctx, func() error {
		for id := 1; id <= changes; id++ {
			began, scan := time.Now(), l.rdb.Scan(ctx, 0, shop.Key(id)+":*", 1000).Iterator()
			found := slices.Collect(scan.Vals(ctx))
			if err := errors.Join(scan.Err(), l.rdb.Unlink(ctx, found...).Err()); err != nil {
				return err
			}
			delays = append(delays, time.Since(began))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	timing := load.Summarize(delays, u.took)
	return u.with(figures{p50Latency: micros(timing.P50), p99Latency: micros(timing.P99), redisPerChange: micros(u.redis) / changes}), nil
}
