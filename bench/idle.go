package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const refreshes = "Refreshes"

// mostlyIdle is a cache of which a twentieth is read.
func mostlyIdle(ctx context.Context, l *lab) (plan, error) {
	if err := l.useRecentRedis(ctx); err != nil {
		return plan{}, err
	}
	n, ttl := l.size(100_000), l.span(10*time.Second, 2*time.Second)
	query, err := shop.Stored(ctx, l.db, n)
	all := settings{query: query, ttl: ttl}
	read := settings{query: query, ttl: ttl, blocks: []string{fmt.Sprintf("stop_after_idle = %q", ttl)}}
	with, without := l.readTwentieth("Stoker, stop_after_idle", read, n), l.readTwentieth(stoker, all, n)
	with.note = "default settings, with `stop_after_idle` as long as the TTL"
	return plan{
		work:       fmt.Sprintf("Tend %s entries with a TTL of %s for %s, while 5%% of them are read", count(n), seconds(ttl), seconds(2*ttl)),
		columns:    []string{refreshes, unexpiredReads, queryCount, redisShare},
		contenders: []contender{with, without},
		targets:    []target{{"Refreshes, over those without it", ratioOf(with.name, without.name, refreshes), report.Under, 0.1}},
	}, err
}

func (l *lab) readTwentieth(name string, s settings, n int) contender {
	var inTime atomic.Int64
	readFor := func(ctx context.Context, span time.Duration) (load.Timing, error) {
		inTime.Store(0)
		return load.Paced(ctx, readsPerSecond, span, func(ctx context.Context) error {
			entry, err := l.rdb.Get(ctx, shop.Key(20*(1+rand.N(n/20)))).Result()
			if expiry, _ := shop.Expiry(entry); expiry.After(time.Now()) {
				inTime.Add(1)
			}
			return err
		})
	}
	return contender{name: name, run: func(ctx context.Context) (figures, error) {
		if err := shop.Seed(ctx, l.rdb, n, shop.Row, time.Now().Add(s.ttl/2), s.ttl); err != nil {
			return nil, err
		}
		daemon, err := l.startStoker(s, "run")
		if err != nil {
			return nil, err
		}
		// Every entry was just written, so none is idle yet.
		if _, err := readFor(ctx, s.ttl+3*time.Second); err != nil {
			return nil, err
		}
		var timing load.Timing
		var written int
		u, err := l.meteredUntilStop(ctx, daemon, func() error {
			before, err := l.refreshed(ctx)
			if err != nil {
				return err
			}
			timing, err = readFor(ctx, 2*s.ttl)
			if err != nil {
				return err
			}
			after, err := l.refreshed(ctx)
			written = after - before
			return err
		})
		return u.with(figures{
			refreshes: float64(written), unexpiredReads: 100 * float64(inTime.Load()) / float64(timing.Calls),
			redisShare: 100 * u.redis.Seconds() / u.took.Seconds(),
		}), err
	}}
}

// refreshed returns how many entries the daemon has refreshed, by its metrics.
func (l *lab) refreshed(ctx context.Context) (n int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+l.listen+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	page, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, err
	}
	_, sample, _ := strings.Cut(string(page), `outcome="refreshed"} `)
	var total float64
	_, err = fmt.Sscan(sample, &total)
	return int(total), err
}

// useRecentRedis replaces the lab's Redis with one that can tell Stoker's reads from an app's.
func (l *lab) useRecentRedis(ctx context.Context) error {
	find := exec.CommandContext(ctx, "../scripts/server.sh", "redis")
	find.Stderr = l.out
	program, err := find.Output()
	if err != nil {
		return fmt.Errorf("finding Redis 7.2 or later: %w", err)
	}
	const variable = "STOKER_TEST_REDIS_SERVER"
	defer func(was string) { _ = os.Setenv(variable, was) }(os.Getenv(variable))
	if err := os.Setenv(variable, strings.TrimSpace(string(program))); err != nil {
		return err
	}
	server, err := servers.StartRedis()
	if err != nil {
		return err
	}
	_ = l.rdb.Close()
	l.redis.Stop()
	l.redis, l.rdb = server, shop.OpenRedis(server.Addr)
	return nil
}
