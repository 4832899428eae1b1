// Package baseline holds the programs that Stoker is measured beside, and the apps that use its client.
// Each runs in a process of its own, so that its CPU time and memory are measured as the daemon's are.
package baseline

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeromicro/go-zero/core/logx"

	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// Variable names the environment variable that makes this program a baseline. It holds a Job, as JSON.
const Variable = "STOKER_BENCH_JOB"

// connections is the size of a baseline's pool of connections to the database.
const connections = 32

// Kind names a baseline.
type Kind string

// The kinds.
const (
	PlainLoop    Kind = "the plain loop"
	Sturdyc      Kind = "sturdyc"
	SetBit       Kind = "pipelined SETBIT"
	GoZeroBloom  Kind = "go-zero's bloom"
	PlainHits    Kind = "Plain values"
	EnvelopeHits Kind = "Envelopes"
	BinlogLoop   Kind = "the bare loop on the binlog"
	WALLoop      Kind = "the bare loop on the WAL"

	// The read paths.
	Unprotected  Kind = "No protection"
	FilterOnly   Kind = "Filter only"
	MutexOnly    Kind = "Mutex only"
	LogicalOnly  Kind = "Logical expiry only"
	WholeDefence Kind = "Stoker, the whole defence"
	GoZeroCache  Kind = "go-zero's cache"
)

// Job is one run of a baseline.
type Job struct {
	Kind       Kind
	Redis, DSN string
	Query      string // of every row
	Table      string // to follow
	Rows       int
	TTL        time.Duration
	Span       time.Duration // how long to work
	Workers    int
	PerSecond  int // reads, where the baseline makes them itself

	QueryTime time.Duration // if set, a read path meets a stampede on a row that takes this long to load
}

// Outcome is what a baseline says of its run. The plain loop's work is counted in Redis instead.
type Outcome struct {
	Took      time.Duration
	Done      int           // ids added, or reads made
	Unexpired int           // reads that were answered from the cache, in time
	Loaded    []int         // the ids that were read from MySQL
	SetupCPU  time.Duration // spent before the work began

	// Of a read path.
	P50, P99, Slowest               time.Duration
	Queries                         int // by anyone, a daemon included
	Bogus, BogusLoads, HottestLoads int

	// Of hits: the time that as many bare GETs took.
	BareTook time.Duration
}

type run struct {
	Job
	rdb *redis.Client
	db  *sql.DB
}

// Main does the job in Variable, prints its Outcome and exits. Without a job it returns at once.
func Main() {
	logx.Disable() // importing go-zero is enough to make it log to stdout
	encoded := os.Getenv(Variable)
	if encoded == "" {
		return
	}
	if err := perform(context.Background(), encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func perform(ctx context.Context, encoded string) (err error) {
	var r run
	if err := json.Unmarshal([]byte(encoded), &r.Job); err != nil {
		return err
	}
	r.db, err = shop.Open(r.DSN, connections)
	if err != nil {
		return err
	}
	r.rdb = shop.OpenRedis(r.Redis)

	var outcome Outcome
	switch r.Kind {
	case PlainLoop:
		outcome, err = r.plainLoop(ctx)
	case Sturdyc:
		outcome, err = r.sturdyc(ctx)
	case SetBit:
		outcome, err = r.setBit(ctx)
	case GoZeroBloom:
		outcome, err = r.goZeroBloom(ctx)
	case PlainHits, EnvelopeHits:
		outcome, err = r.hits(ctx)
	case BinlogLoop:
		err = r.binlogLoop(ctx)
	case WALLoop:
		err = r.walLoop(ctx)
	default:
		workload := r.serve
		if r.QueryTime > 0 {
			workload = r.stampede
		}
		outcome, err = workload(ctx)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(outcome)
}

func cpuSoFar() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only for a wrong argument
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}
