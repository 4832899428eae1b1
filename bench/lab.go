package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const database = "shop"

// lab is the servers and the binary that all benchmarks share.
type lab struct {
	options
	out     io.Writer
	results []report.Result // the latest of each benchmark, from this run or else as recorded

	dir, binary string
	listen      string // the daemon's HTTP address
	redis       *servers.Redis
	rdb         *redis.Client

	mysql    *mariaDB
	postgres *postgres // only during a benchmark that needs it
	server   server    // the one of those two that is in use
	db       *sql.DB   // a connection to it

	logsRows  bool   // MariaDB has a binlog
	classpath string // of the Debezium program, once it is built

	benchmark string         // the one that is running
	children  []*child       // of the run in progress
	profiled  map[string]int // how many profiles each benchmark has
}

func openLab(ctx context.Context, o options, out io.Writer) (_ *lab, err error) {
	l := &lab{options: o, out: out, profiled: map[string]int{}}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	l.dir, err = os.MkdirTemp("", "stoker-bench-")
	if err != nil {
		return nil, err
	}
	if err := l.build(ctx); err != nil {
		return nil, err
	}
	l.redis, err = servers.StartRedis()
	if err != nil {
		return nil, err
	}
	l.rdb = shop.OpenRedis(l.redis.Addr)
	return l, l.startMySQL(ctx)
}

func (l *lab) describe(ctx context.Context) (string, error) {
	info, err := redisconn.ReadInfo(ctx, l.rdb, "server")
	if err != nil {
		return "", err
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, err := proc.CPUInfo()
	if err != nil {
		return "", err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return "", err
	}
	databases := "MariaDB " + l.mysql.version
	if l.postgres != nil {
		databases += ", PostgreSQL " + l.postgres.version
	}
	return fmt.Sprintf("%d cores (%s) and %.0f GiB, with Redis %s, %s and %s", runtime.NumCPU(), cpus[0].ModelName,
		float64(*memory.MemTotalBytes)/(1<<30), info["redis_version"], databases, runtime.Version()), nil
}

// reset ends what the last run left, and gives the next a new Redis process.
func (l *lab) reset(benchmark string) error {
	l.killChildren()
	l.benchmark = benchmark
	_ = l.rdb.Close()
	l.rdb = shop.OpenRedis(l.redis.Addr)
	return l.redis.Restart()
}

func (l *lab) close() {
	l.killChildren()
	l.stopPostgres()
	l.stopMySQL()
	if l.redis != nil {
		_ = l.rdb.Close()
		l.redis.Stop()
	}
	_ = os.RemoveAll(l.dir)
}

// size scales a number of rows.
func (l *lab) size(n int) int { return max(1000, int(float64(n)*l.scale)) }

// span scales a time, but not below the least in which there is something to measure.
func (l *lab) span(d, least time.Duration) time.Duration {
	return max(least, time.Duration(float64(d)*l.scale))
}

func count(n int) string { return report.Number(float64(n)) }

func seconds(d time.Duration) string { return fmt.Sprintf("%g s", d.Seconds()) }
