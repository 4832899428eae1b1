package main

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
)

// The columns that several benchmarks have.
const (
	keysPerSecond = "Keys a second"
	redisPerKey   = "Redis µs a key"
	mysqlPerKey   = "MySQL µs a key"
	keysPerQuery  = "Keys a query"
	queryCount    = "MySQL queries"
	ownCPU        = "Own CPU, s"
	peakMemory    = "Peak MB"
)

// usage is what a run has cost, or a reading of the counters that tell.
type usage struct {
	took                 time.Duration
	redis, database, own time.Duration // of CPU; own is that of the contender's processes
	queries              int
	peak                 uint64 // the sum over those of the contender's processes that have ended
}

var epoch = time.Now()

func (l *lab) read(ctx context.Context) (u usage, err error) {
	u.took = time.Since(epoch)
	info, infoErr := redisconn.ReadInfo(ctx, l.rdb, "cpu")
	u.redis = redisCPU(info)
	var queriesErr error
	u.queries, queriesErr = l.server.queries(ctx)
	u.database, err = l.server.cpu()
	err = errors.Join(err, infoErr, queriesErr)
	for _, c := range l.children {
		cpu, cpuErr := c.cpu()
		u.own, err = u.own+cpu, errors.Join(err, cpuErr)
	}
	u.peak = l.peak()
	return u, err
}

func (l *lab) peak() (bytes uint64) {
	for _, c := range l.children {
		select {
		case <-c.ended:
			bytes += c.peak
		default:
		}
	}
	return bytes
}

func redisCPU(info redisconn.Info) time.Duration {
	system, _ := strconv.ParseFloat(info["used_cpu_sys"], 64)
	user, _ := strconv.ParseFloat(info["used_cpu_user"], 64)
	return time.Duration((system + user) * float64(time.Second))
}

func (u usage) since(before usage) usage {
	return usage{u.took - before.took, u.redis - before.redis, u.database - before.database, u.own - before.own, u.queries - before.queries, u.peak}
}

// metered returns the cost of some work.
func (l *lab) metered(ctx context.Context, work func() error) (usage, error) {
	before, err := l.read(ctx)
	if err != nil {
		return usage{}, err
	}
	if err := work(); err != nil {
		return usage{}, err
	}
	after, err := l.read(ctx)
	return after.since(before), err
}

// meteredUntilStop returns the cost of some work beside a daemon, which it then stops.
func (l *lab) meteredUntilStop(ctx context.Context, daemon *child, work func() error) (usage, error) {
	u, err := l.metered(ctx, work)
	if err != nil {
		return u, err
	}
	err = daemon.stop(ctx)
	u.peak = l.peak()
	return u, err
}

// with returns the figures that every benchmark has, and some more.
func (u usage) with(more figures) figures {
	f := figures{ownCPU: u.own.Seconds(), peakMemory: float64(u.peak) / 1e6, queryCount: float64(u.queries)}
	maps.Copy(f, more)
	return f
}

// perKey returns the figures of a run that handled some keys.
func (u usage) perKey(keys int) figures {
	n := float64(keys)
	return u.with(figures{
		keysPerSecond: n / u.took.Seconds(), redisPerKey: micros(u.redis) / n, mysqlPerKey: micros(u.database) / n,
		keysPerQuery: n / float64(u.queries),
	})
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
