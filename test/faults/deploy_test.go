//go:build faults

package faults

import (
	"cmp"
	"flag"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// The daemon is never the default user of Redis, nor the database's administrator.
const (
	adminPassword  = "admin-secret"
	daemonPassword = "daemon-secret"
	daemonRules    = "on >" + daemonPassword + " ~product:* ~page:* ~card:* ~stock:* ~stoker:* &* +@all -@dangerous +info +monitor +client +cluster|slots"
)

// padding is how many keys of another app each primary has, so that sweeps slow down at rest.
const padding = 15_000

var noTracking = flag.Bool("no-tracking", false, "deny CLIENT TRACKING, except to the tests of restore")

// deployRedis starts Redis and connects the test to it.
func (w *world) deployRedis() {
	t := w.t
	rules := strings.Fields(daemonRules)
	if *noTracking && !w.restore {
		rules = append(rules, "-client|tracking")
	}
	args := slices.Concat([]string{"--requirepass", adminPassword, "--user", "stoker"}, rules, w.redisArgs)
	secure, err := w.redisTLS.Client()
	testenv.Must(t, err)
	if secure != nil {
		args = append(args, w.redisTLS.RedisArgs()...)
	}
	w.access = redisconn.Options{Password: adminPassword, TLS: secure}

	switch w.topology {
	case redisconn.Sentinel:
		s, err := servers.StartSentinel(args...)
		testenv.Must(t, err)
		t.Cleanup(s.Stop)
		w.nodes, w.access.Addresses, w.access.SentinelMaster = s.Nodes, []string{s.Addr}, s.Master
		w.sentinel = redis.NewClient(&redis.Options{Addr: s.Addr, TLSConfig: secure})
		t.Cleanup(func() { w.sentinel.Close() })
		testenv.Must(t, w.sentinel.ACLSetUser(t.Context(), "watcher", "on", ">"+daemonPassword, "&*", "+@all").Err())
		w.failOverAfter(patience)
	case redisconn.Cluster:
		c, err := servers.StartCluster(3, w.replicas, append(args, "--cluster-node-timeout", "6000")...)
		testenv.Must(t, err)
		t.Cleanup(c.Stop)
		w.nodes, w.access.Addresses = c.Nodes, []string{c.Nodes[0].Addr}
	default:
		w.nodes = []*servers.Redis{testenv.Redis(t, args...)}
		w.access.Addresses = []string{w.nodes[0].Addr}
	}
	await(t, func() (err error) {
		w.store, err = redisconn.Connect(t.Context(), w.access)
		return err
	})
	t.Cleanup(w.store.Close)
	if !slices.Contains(w.redisArgs, "--maxmemory") {
		await(t, func() error { return testenv.Pad(t.Context(), w.store, padding) })
	}
}

// failOverAfter sets how long the sentinel bears with a silent primary. Until a test wants a failover
// that is long, or a busy machine would cause some of its own.
func (w *world) failOverAfter(d time.Duration) {
	testenv.Must(w.t, w.sentinel.Do(w.ctx, "SENTINEL", "SET", w.access.SentinelMaster, "down-after-milliseconds", d.Milliseconds()).Err())
}

// patientClient returns a client that never gives up on a command. One that did could not know whether
// a write of its own will land late, and the daemon would be blamed for it.
func (w *world) patientClient(addrs ...string) redis.UniversalClient {
	opts := &redis.UniversalOptions{
		Addrs: addrs, Password: adminPassword, TLSConfig: w.access.TLS,
		ReadTimeout: patience, WriteTimeout: patience, MaxRetries: -1,
	}
	if len(addrs) == 0 {
		opts.Addrs, opts.MasterName, opts.IsClusterMode = w.access.Addresses, w.access.SentinelMaster, w.topology == redisconn.Cluster
	}
	client := redis.NewUniversalClient(opts)
	w.t.Cleanup(func() { client.Close() })
	return client
}

// do runs a command on one node, as its administrator.
func (w *world) do(node *servers.Redis, args ...any) *redis.Cmd {
	w.t.Helper()
	client := w.patientClient(node.Addr)
	defer client.Close()
	cmd := client.Do(w.t.Context(), args...)
	testenv.Must(w.t, cmd.Err())
	return cmd
}

// primaryOf returns the node that has a key.
func (w *world) primaryOf(key string) *servers.Redis {
	addr := w.store.ShardOf(key).Addr
	return w.nodes[slices.IndexFunc(w.nodes, func(node *servers.Redis) bool { return node.Addr == addr })]
}

// deployDatabase makes the two tables, and a user that may only read them.
func (w *world) deployDatabase() {
	switch {
	case w.server != nil:
		w.db = testenv.DatabaseOn(w.t, w.server)
	case *onPostgres:
		w.db = testenv.PostgresDatabase(w.t)
	default:
		w.db = testenv.Database(w.t)
	}
	for table, n := range map[string]int{"product": w.rows, "stock": stockRows} {
		w.db.Do("CREATE TABLE " + table + " (id BIGINT PRIMARY KEY, version INT NOT NULL)")
		w.db.Do("INSERT INTO " + table + " VALUES (1, 1)")
		for have := 1; have < n; have *= 2 {
			w.db.Do("INSERT INTO "+table+" SELECT id + ?, 1 FROM "+table+" WHERE id + ? <= ?", have, have, n)
		}
	}
	if w.db.Postgres {
		w.db.Do(fmt.Sprintf("CREATE USER %[1]s PASSWORD '%[2]s'; GRANT SELECT ON product, stock TO %[1]s; ANALYZE", w.db.Name, daemonPassword))
		if w.follow {
			w.db.Do("ALTER USER " + w.db.Name + " REPLICATION; CREATE PUBLICATION stoker FOR TABLE product")
		}
		return
	}
	require := "NONE"
	if w.mysqlTLS != (servers.Certificates{}) {
		require = "X509"
	}
	w.db.Do(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s' REQUIRE %s", w.db.Name, daemonPassword, require))
	w.db.Do(fmt.Sprintf("GRANT SELECT ON %[1]s.* TO %[1]s", w.db.Name))
	if w.follow {
		w.db.Do("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + w.db.Name)
	}
}

func (w *world) databaseAddr() string {
	if w.db.Postgres {
		dsn, err := url.Parse(w.db.DSN)
		testenv.Must(w.t, err)
		return dsn.Host
	}
	dsn, err := mysql.ParseDSN(w.db.DSN)
	testenv.Must(w.t, err)
	return dsn.Addr
}

// hcl is the configuration of a daemon that reaches the servers at the given addresses.
// All that the daemon writes lasts an hour, so that no mistake of its own is put right by chance.
func (w *world) hcl(redisAddr, databaseAddr string) string {
	var sentinel, follow, pages string
	if w.follow {
		follow, pages = "follow {}", followedPages
	}
	if w.families {
		pages += followedCards
	}
	if w.topology == redisconn.Sentinel {
		sentinel = fmt.Sprintf("sentinel_master = %q\nsentinel_username = \"watcher\"\nsentinel_password = %q", w.access.SentinelMaster, daemonPassword)
	}
	dsn := fmt.Sprintf(w.db.Either("%[1]s:%[2]s@tcp(%[3]s)/%[1]s", "postgres://%[1]s:%[2]s@%[3]s/%[1]s?sslmode=disable"), w.db.Name, daemonPassword, databaseAddr)
	return fmt.Sprintf(`
		redis {
			addresses = [%[1]q]
			username  = "stoker"
			password  = %[2]q
			%[3]s
			%[4]s
		}
		%[5]s {
			dsn                    = %[6]q
			max_connections        = %[7]d
			max_queries_per_second = %[8]d
			%[9]s
		}
		http { listen = "127.0.0.1:0" }
		scan { max_duty = %[10]g }
		keyspace "product" {
			key     = "product:<id>"
			query   = "SELECT id, version FROM product"
			mode    = "logical"
			ttl     = "1h"
			jitter  = "0"
			restore = %[11]t
			prewarm { %[12]s }
			%[13]s
			bloom {
				cron                = "@yearly"
				false_positive_rate = 0.000001
			}
		}
		keyspace "stock" {
			key   = "stock:<id>"
			query = "SELECT id, version FROM stock"
			ttl   = "1h"
			hotkey { min_qps = 5 }
			format { preset = "stoker" }
		}
		%[14]s`,
		redisAddr, daemonPassword, sentinel, tlsBlock(w.redisTLS),
		w.db.Either("mysql", "postgres"), dsn, maxConnections, w.rate, tlsBlock(w.mysqlTLS),
		cmp.Or(w.duty, 0.1), w.restore, w.prewarm, follow, pages)
}

func tlsBlock(c servers.Certificates) string {
	if c == (servers.Certificates{}) {
		return ""
	}
	return fmt.Sprintf("tls {\nca_file = %q\ncert_file = %q\nkey_file = %q\n}", c.CAFile, c.CertFile, c.KeyFile)
}
