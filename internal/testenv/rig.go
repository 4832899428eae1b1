// Package testenv stands a test up with what a worker needs: real servers, a parsed configuration and
// connections to both.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/loader"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Rig is one test's world. Its package's TestMain must call Main.
type Rig struct {
	Deployment
	DB *DB

	Config   *config.Config
	Path     string             // of the configuration file
	Keyspace *keyspace.Keyspace // the first
	Store    *redisconn.Store
	SQL      *catalog.Server
	MySQL    *mysql.Server         // the same, unless it is PostgreSQL
	App      redis.UniversalClient // an app's own client

	Log  hclog.Logger
	Logs *Buffer

	t          testing.TB
	queries    atomic.Int64
	afterQuery atomic.Pointer[func()]
}

// New is On for a standalone Redis.
func New(t testing.TB, hcl string, redisArgs ...string) *Rig {
	t.Helper()
	return On(t, redisconn.Standalone, hcl, redisArgs...)
}

// On starts Redis in a topology and makes an empty database. hcl is the configuration less its redis,
// mysql and http blocks. The budget has no rate limit, and the HTTP server takes any free port.
func On(t testing.TB, topology redisconn.Topology, hcl string, redisArgs ...string) *Rig {
	t.Helper()
	return With(t, Database(t), topology, hcl, redisArgs...)
}

// With is On for a database that the test has made.
func With(t testing.TB, db *DB, topology redisconn.Topology, hcl string, redisArgs ...string) *Rig {
	t.Helper()
	r := &Rig{t: t, Deployment: Deploy(t, topology, redisArgs...), DB: db, Logs: &Buffer{}}
	r.App = r.Client(t)
	r.Log = health.NewLog(hclog.New(&hclog.LoggerOptions{Output: r.Logs, Level: hclog.Debug}))
	r.Path = filepath.Join(t.TempDir(), "config.hcl")
	r.Configure(hcl)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log:\n%s", r.Logs)
		}
	})

	var err error
	r.Store, err = redisconn.Connect(t.Context(), r.Config.Redis)
	Must(t, err)
	t.Cleanup(r.Store.Close)
	observe := func(keyspace.Label, time.Duration, error) { r.loaded() }
	if db.Postgres {
		server, err := postgres.Open(r.Config.Database, observe)
		Must(t, err)
		r.SQL = server.Server
	} else {
		r.MySQL, err = mysql.Open(r.Config.Database, observe)
		Must(t, err)
		r.SQL = r.MySQL.Server
	}
	t.Cleanup(func() { _ = r.SQL.Close() })
	return r
}

func (r *Rig) loaded() {
	r.queries.Add(1)
	if hook := r.afterQuery.Load(); hook != nil {
		(*hook)()
	}
}

// Configure writes the configuration file anew, with its formats Stated, and parses it.
func (r *Rig) Configure(hcl string) {
	r.t.Helper()
	text := fmt.Sprintf("%s\n%s {\ndsn = %q\nmax_queries_per_second = 0\n}\nhttp { listen = \"127.0.0.1:0\" }\n%s\n", r.Block, r.DB.Either("mysql", "postgres"), r.DB.DSN, Stated(hcl))
	Must(r.t, os.WriteFile(r.Path, []byte(text), 0o600))
	var err error
	r.Config, err = config.Load(r.Path)
	Must(r.t, err)
	r.Keyspace = r.Config.All[0]
}

// AfterQuery has hook run whenever MySQL or a loader has read a result and not yet returned it, which is where a
// race with an app's write begins.
func (r *Rig) AfterQuery(hook func()) { r.afterQuery.Store(&hook) }

// Queries returns how many queries have gone through MySQL.
func (r *Rig) Queries() int64 { return r.queries.Load() }

// Table returns the rows of the first keyspace.
func (r *Rig) Table() *sqldb.Table { return r.SQL.Table(r.Keyspace) }

// Sources returns the rows or a new loader of each keyspace.
func (r *Rig) Sources() map[*keyspace.Keyspace]source.Source {
	sources := map[*keyspace.Keyspace]source.Source{}
	for _, ks := range r.Config.Keyspaces {
		sources[ks] = r.SQL.Table(ks)
		if ks.Loader != nil {
			l := loader.New(ks, func(time.Duration, error) { r.loaded() })
			r.t.Cleanup(l.Close)
			sources[ks] = l
		}
	}
	return sources
}

// Ticket takes a ticket from MySQL's budget until the test ends.
func (r *Rig) Ticket() *budget.Ticket {
	r.t.Helper()
	ticket, err := r.SQL.Budget().Acquire(r.t.Context(), budget.Refresh)
	Must(r.t, err)
	r.t.Cleanup(ticket.Release)
	return ticket
}

// Products creates the table product (id, name), with the rows (1, "p1") to (n, "pn").
func (r *Rig) Products(n int) {
	r.t.Helper()
	r.DB.Do("CREATE TABLE product (id BIGINT PRIMARY KEY, name VARCHAR(200) NOT NULL)")
	if n > 0 {
		r.DB.Do("INSERT INTO product VALUES (1, 'p1')")
	}
	for have := 1; have < n; have *= 2 {
		r.DB.Do("INSERT INTO product SELECT id + ?, CONCAT('p', id + ?) FROM product WHERE id + ? <= ?", have, have, have, n)
	}
}

// Entry reads a key as its keyspace's format has it. It sends no GET, so it does not count as access.
func (r *Rig) Entry(key string) codec.Entry {
	r.t.Helper()
	ks, _ := r.Config.All.Owner(key)
	tx := r.App.TxPipeline()
	exists, raw := tx.Exists(r.t.Context(), key), tx.GetRange(r.t.Context(), key, 0, -1)
	_, err := tx.Exec(r.t.Context())
	Must(r.t, err)
	if exists.Val() == 0 {
		return codec.Entry{}
	}
	return ks.Format.Parse(raw.Val())
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls cond until it holds, and fails the test if a minute passes first.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	start := time.Now()
	for asked := time.Now(); !cond(); asked = time.Now() {
		if time.Since(start) > time.Minute {
			t.Fatalf("timed out waiting for: %s", what)
		}
		// Dozens of tests wait at once. So a long wait asks less often, and so does one whose condition is costly
		// to ask, as by running a command.
		pause := min(5*time.Millisecond+time.Since(start)/20, 25*time.Millisecond)
		time.Sleep(pause + min(3*time.Since(asked), 250*time.Millisecond))
	}
}
