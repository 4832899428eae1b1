//go:build faults

package faults

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const (
	maxConnections = 3
	stockRows      = 200
)

// setup is how a world differs from the usual: one Redis, a thousand products, twenty queries a second.
type setup struct {
	topology  redisconn.Topology
	replicas  int // of each Cluster primary
	redisArgs []string
	redisTLS  servers.Certificates
	proxied   bool // each daemon reaches a standalone Redis through a proxy

	server   testenv.Server // in place of the shared one
	mysqlTLS servers.Certificates

	rows, rate int
	duty       float64
	restore    bool
	follow     bool   // the app changes products by SQL alone; the server's log must have rows
	families   bool   // with follow, each product also has a family of cards
	prewarm    string // the settings of that block
}

var topologies = map[redisconn.Topology]redisconn.Topology{redisconn.Standalone: redisconn.Standalone, redisconn.Sentinel: redisconn.Sentinel, redisconn.Cluster: redisconn.Cluster}

// world is the servers, the daemons and an app. Products are envelopes, with a prewarm and a filter.
// Stock is plain, and promoted when hot.
type world struct {
	setup
	t   *testing.T
	ctx context.Context

	nodes    []*servers.Redis
	sentinel *redis.Client
	access   redisconn.Options
	store    *redisconn.Store
	db       *testenv.DB

	path           string // of a configuration for commands
	product, stock *keyspace.Keyspace
	app            *app
	daemons        []*daemon

	normal    usage        // of the first daemon, before any fault
	skew      atomic.Int64 // how far ahead Redis's clock is made to look
	unsampled bool         // no hot keys can be found
	sampled   int          // the last stock id that was made hot
}

// daemon is one instance, and what stands between it and the servers.
type daemon struct {
	*testenv.Process
	redis, sql *proxy
	queries    *meter
}

// start returns a world in which a daemon has done its first jobs, and the app is at work.
func start(t *testing.T, s setup) (*world, *daemon) {
	w := newWorld(t, s)
	d := w.run()
	await(t, w.jobsAreDone)
	d.Await("sweeping this primary")
	if s.follow {
		d.Await(following(w.db))
	}
	await(t, func() (err error) {
		w.normal, err = d.usage()
		return err
	})
	w.app.start()
	if s.mysqlTLS == (servers.Certificates{}) {
		w.app.awaitRaces()
	}
	return w, d
}

// newWorld starts the servers alone.
func newWorld(t *testing.T, s setup) *world {
	s.topology, s.rows, s.rate = cmp.Or(s.topology, redisconn.Standalone), cmp.Or(s.rows, 1000), cmp.Or(s.rate, 20)
	w := &world{setup: s, t: t, ctx: t.Context(), sampled: reservedIDs}
	w.deployRedis()
	w.deployDatabase()
	w.path = w.configure(w.access.Addresses[0], w.databaseAddr())
	cfg, err := config.Load(w.path)
	testenv.Must(t, err)
	w.product, w.stock = cfg.Keyspaces[0], cfg.Keyspaces[1]
	w.app = newApp(w)
	return w
}

func (w *world) configure(redisAddr, databaseAddr string) (path string) {
	path = filepath.Join(w.t.TempDir(), "config.hcl")
	testenv.Must(w.t, os.WriteFile(path, []byte(w.hcl(redisAddr, databaseAddr)), 0o600))
	return path
}

// run starts a daemon.
func (w *world) run() *daemon {
	d, redisAddr := &daemon{sql: newProxy(w.t, w.databaseAddr())}, w.access.Addresses[0]
	if w.db.Postgres {
		d.sql.readAs(postgresText)
	}
	d.queries = newMeter(d.sql)
	w.app.raceLoads(d.sql)
	if w.proxied {
		d.redis = newProxy(w.t, redisAddr)
		redisAddr = d.redis.addr
	}
	d.Process = testenv.Start(w.t, nil, "run", "--config", w.configure(redisAddr, d.sql.addr))
	w.daemons = append(w.daemons, d)
	return d
}

// runBeside starts a daemon behind another's proxy. To a follower, another address is another database, and calls for a resync.
func (w *world) runBeside(other *daemon) *daemon {
	d := &daemon{sql: other.sql, queries: other.queries}
	d.queries.shared = true
	d.Process = testenv.Start(w.t, nil, "run", "--config", w.configure(w.access.Addresses[0], d.sql.addr))
	w.daemons = append(w.daemons, d)
	return d
}

// following is what a daemon logs once its stream has begun.
func following(db *testenv.DB) string { return db.Either("following the binlog", "following the WAL") }

func (d *daemon) kill() {
	d.Signal(syscall.SIGKILL)
	d.Wait()
}

// command runs a one-shot command, which has to succeed.
func (w *world) command(args ...string) {
	w.t.Helper()
	if p := testenv.Start(w.t, nil, append(args, "--config", w.path)...); p.Wait() != 0 {
		w.t.Fatalf("stoker %q failed", args)
	}
}

// now is the time on Redis's clock.
func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }

func (w *world) job(kind jobs.Kind) jobs.Job {
	j, _ := jobs.New(w.store, w.product, kind)
	return j
}

func (w *world) request(kind jobs.Kind) {
	await(w.t, func() error { return w.job(kind).Request(w.ctx, w.now(), "a test") })
}

func (w *world) pin(ks *keyspace.Keyspace, keys ...string) error {
	return hotset.Pin(w.ctx, w.store.Client, ks.Label, keys, w.now().Add(time.Hour))
}

// endure lets a fault last. It is the one place where a test waits for time, which is then the fault.
func endure(d time.Duration) { time.Sleep(d) }
