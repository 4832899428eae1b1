package top

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(t *testing.T, opts redisconn.Options) *Top {
	t.Helper()
	top, err := Open(t.Context(), opts)
	testenv.Must(t, err)
	t.Cleanup(top.Close)
	return top
}

func client(t *testing.T, addr string, database int) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: addr, DB: database})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// send sends commands, each written as words, in one pipeline.
func send(ctx context.Context, c redis.UniversalClient, commands ...string) error {
	pipe := c.Pipeline()
	for _, command := range commands {
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, word)
		}
		pipe.Do(ctx, args...)
	}
	_, err := pipe.Exec(ctx)
	return err
}

// load repeats some commands until the test ends or stop is called.
func load(t *testing.T, c redis.UniversalClient, commands ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for loop.Sleep(ctx, 5*time.Millisecond) == nil {
			_ = send(ctx, c, commands...)
		}
	})
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

// watchUntil adds up rounds until some keys, and any others, all have rates.
func watchUntil(t *testing.T, top *Top, keys int) (total traffic) {
	t.Helper()
	testenv.Eventually(t, "the keys to have rates", func() bool {
		total.add(top.round(t.Context()))
		return len(total.keys) >= keys && !slices.ContainsFunc(slices.Collect(maps.Values(total.keys)), func(t tally) bool { return !t.hasRate() })
	})
	return total
}

func wantKeys(t *testing.T, r Report, want string) {
	t.Helper()
	var got []string
	for _, k := range r.Keys {
		got = append(got, fmt.Sprintf("%d/%s=%s", k.Database, k.Key, k.Type))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s\n%s", got, want, r)
	}
}

func TestReadsOfEveryKindAreReportedUnderTheACLAndNothingIsTouched(t *testing.T) {
	t.Parallel()
	addr := testenv.Redis(t, "--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0").Addr
	app, ctx := client(t, addr, 0), t.Context()
	testenv.Must(t, send(ctx, app, "acl setuser top on >pw "+ACL, "set s:1 SECRET ex 3600", "set s:2 SECRET ex 3600", "hset h f SECRET",
		"rpush l SECRET", "sadd set SECRET", "zadd z 1 SECRET", "xadd x * f SECRET", "setbit bits 9 1", "set soon SECRET"))
	testenv.Must(t, send(ctx, client(t, addr, 3), "rpush s:1 SECRET"))
	stop := load(t, app, "mget s:1 s:2", "hget h f", "lrange l 0 1", "multi", "sismember set SECRET", "exec", "zunion 1 z withscores", "xread count 1 streams x 0",
		"getbit bits 9", "getex soon", "exists gone", "eval return(redis.call('get',KEYS[1])) 1 lua", "set written SECRET", "ttl asked", "get stoker:own")
	load(t, client(t, addr, 3), "llen s:1")

	top := open(t, redisconn.Options{Addresses: []string{addr}, Username: "top", Password: "pw"})
	total := watchUntil(t, top, 12)
	stop()
	testenv.Must(t, send(ctx, app, "expire soon 29", "del h", "hset h f SECRET"))
	traces := func() string {
		info, err := redisconn.ReadInfo(ctx, app, "persistence")
		testenv.Must(t, err)
		return fmt.Sprint(info["rdb_changes_since_last_save"], " changes, used ", app.ObjectFreq(ctx, "h").Val())
	}
	before := traces()
	top.round(ctx)
	r := top.report(ctx, total)
	if after := traces(); after != before {
		t.Errorf("%s before, and %s after", before, after)
	}

	wantKeys(t, r, "0/bits=string 0/gone=none 0/h=hash 0/l=list 0/lua=none 0/s:1=string 0/s:2=string 0/set=set 0/soon=string 0/x=stream 0/z=zset 3/s:1=list")
	for _, k := range r.Keys {
		hasTTL := k.Database == 0 && slices.Contains([]string{"s:1", "s:2", "soon"}, string(k.Key))
		if k.Expiring != (k.Key == "soon") || k.Missing != (k.Type == missing) || k.Missing != (k.Bytes == 0) || hasTTL != (k.TTLSeconds != nil) {
			t.Errorf("got %+v", k)
		}
	}
	isS := func(p Pattern) bool {
		return p.Pattern == "s:<id>" && p.KeysSeen == 2 && p.Type == "string" && *p.TTLSeconds > 3000
	}
	encoded, err := json.Marshal(r)
	testenv.Must(t, err)
	if !slices.ContainsFunc(r.Patterns, isS) || len(r.Warnings) > 0 || strings.Contains(r.String()+string(encoded), "SECRET") {
		t.Errorf("got\n%s", r)
	}

	only := open(t, redisconn.Options{Addresses: []string{addr}, Database: 3})
	load(t, app, "get s:1")
	wantKeys(t, only.report(ctx, watchUntil(t, only, 1)), "3/s:1=list")
}

func TestAClustersReplicasAreSampledAndALostNodeIsNamed(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartCluster(2, 1)
	testenv.Must(t, err)
	t.Cleanup(cluster.Stop)
	for _, node := range cluster.Nodes {
		testenv.Must(t, send(t.Context(), client(t, node.Addr, 0), "acl setuser top on >pw "+ACL))
	}
	app := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr}})
	t.Cleanup(func() { _ = app.Close() })
	testenv.Must(t, send(t.Context(), app, "set a 1", "sadd b 1")) // one on each shard
	for _, replica := range cluster.Nodes[2:] {
		load(t, client(t, replica.Addr, 0), "readonly", "get a", "scard b")
	}

	top := open(t, redisconn.Options{Addresses: []string{cluster.Nodes[3].Addr}, Username: "top", Password: "pw"})
	wantKeys(t, top.report(t.Context(), watchUntil(t, top, 2)), "0/a=string 0/b=set")

	lost := cluster.Nodes[0]
	lost.Kill()
	r := top.report(t.Context(), top.round(t.Context()))
	if r.Servers != 4 || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], lost.Addr+" missed 1 of 1") {
		t.Errorf("got\n%s", r)
	}
}

func TestADaemonsReadsAreNotTheApps(t *testing.T) {
	t.Parallel()
	const settings = "query = \"SELECT id, name FROM product\"\nprewarm {}\n"
	r := testenv.On(t, redisconn.Sentinel, "scan { interval = \"100ms\" }\n"+
		"keyspace \"a\" {\nkey = \"a:<id>\"\nmode = \"logical\"\nttl = \"2s\"\n"+settings+"}\n"+
		"keyspace \"h\" {\nkey = \"h:<id>\"\nshape = \"hash\"\nrestore = true\nttl = \"1h\"\n"+settings+"}\n")
	r.Products(20)
	r.Start("run")
	testenv.Eventually(t, "the prewarms", func() bool { return r.App.Exists(t.Context(), "a:20", "h:20").Val() == 2 })
	load(t, r.App, "get app", "del h:1", "expire h:2 3600")

	top := open(t, r.Config.Redis)
	var total traffic
	for total.rounds < 4 || len(total.keys) == 0 {
		total.add(top.round(t.Context()))
	}
	wantKeys(t, top.report(t.Context(), total), "0/app=none")
}

func TestARefusalOfMonitorNamesItsCure(t *testing.T) {
	t.Parallel()
	for cure, args := range map[string][]string{
		"+monitor":       {"--user", "default", "on", "nopass", "~*", "+@all", "-monitor"},
		"rename-command": {"--rename-command", "monitor", "hidden"},
	} {
		top := open(t, redisconn.Options{Addresses: []string{testenv.Redis(t, args...).Addr}})
		if _, err := top.For(t.Context(), time.Hour); err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("got %v, want a word of %s", err, cure)
		}
	}
}
