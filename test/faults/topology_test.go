//go:build faults

package faults

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// An outage takes a node away, and returns what brings it back.
type outage func(w *world, node *servers.Redis) (end func())

func killed(w *world, node *servers.Redis) func() {
	node.Kill()
	return func() { testenv.Must(w.t, node.Restart()) }
}

func frozen(w *world, node *servers.Redis) func() {
	testenv.Must(w.t, node.Signal(syscall.SIGSTOP))
	return func() { testenv.Must(w.t, node.Signal(syscall.SIGCONT)) }
}

// demoted is the failover that an operator asks for.
func demoted(w *world, node *servers.Redis) func() {
	if w.topology == redisconn.Sentinel {
		await(w.t, func() error { return w.sentinel.Do(w.ctx, "SENTINEL", "FAILOVER", w.access.SentinelMaster).Err() })
	} else {
		w.do(w.nodes[slices.Index(w.nodes, node)+3], "CLUSTER", "FAILOVER")
	}
	return func() {}
}

// The primary that fails has the products' filter, leases and jobs. Recovery counts from the election.
func TestFailover(t *testing.T) {
	type failover struct {
		topology redisconn.Topology
		outage   outage
	}
	each(t, map[string]failover{
		"sentinel killed": {redisconn.Sentinel, killed}, "sentinel frozen": {redisconn.Sentinel, frozen}, "sentinel planned": {redisconn.Sentinel, demoted},
		"cluster killed": {redisconn.Cluster, killed}, "cluster frozen": {redisconn.Cluster, frozen}, "cluster planned": {redisconn.Cluster, demoted},
	}, func(t *testing.T, f failover) {
		w, _ := start(t, setup{topology: f.topology, replicas: 1, restore: true})
		old := w.primaryOf(w.product.Label.Bloom())
		kept := w.app.excuseWrites() // Redis replicates after it answers
		end := f.outage(w, old)
		if f.topology == redisconn.Sentinel {
			w.failOverAfter(3 * time.Second)
		}
		await(t, func() error {
			_, err := w.store.Discover(w.ctx)
			return cmp.Or(err, expect(w.primaryOf(w.product.Label.Bloom()) != old, "no replica was promoted"))
		})
		if f.topology == redisconn.Sentinel {
			w.failOverAfter(20 * time.Second)
		}
		w.resumes()

		end()
		await(t, func() error {
			info, err := redisconn.ReadInfo(w.ctx, w.store.Node(old.Addr))
			return cmp.Or(err, expect(info["role"] == "slave", "the old primary is still one"))
		})
		kept()
		w.app.awaitRaces()
		w.isSound()
	})
}

// A primary with no replica is gone for longer than any lease.
func TestShardDown(t *testing.T) {
	type down struct {
		outage outage
		key    string // is on the shard
	}
	each(t, map[string]down{
		"killed":                 {killed, "stoker:{stock}"},
		"frozen":                 {frozen, "stoker:{stock}"},
		"killed with the filter": {killed, "stoker:{product}"},
		"frozen with the filter": {frozen, "stoker:{product}"},
	}, func(t *testing.T, c down) {
		w, _ := start(t, setup{topology: redisconn.Cluster})
		dead := w.store.ShardOf(c.key)
		others := slices.DeleteFunc(slices.Clone(canaries), func(id int) bool { return w.store.ShardOf(productKey(id)) == dead })
		if !slices.ContainsFunc(others, func(id int) bool { return w.store.ShardOf(productKey(id)+":updating") == dead }) {
			t.Fatal("no canary has its lock on the dead shard")
		}
		end := c.outage(w, w.primaryOf(c.key))
		var slowest time.Duration
		for began := time.Now(); time.Since(began) < lease.TTL+5*time.Second; {
			planted := time.Now()
			await(t, w.refreshes(others))
			slowest = max(slowest, time.Since(planted))
		}
		t.Logf("an overdue entry on another shard waited %.1f s at most", slowest.Seconds())
		end()
		w.check()
		await(t, w.isWarm)
	})
}

// A prewarm passes over a shard that is down, which comes back with its data before the prewarm ends.
func TestShardDownDuringPrewarm(t *testing.T) {
	t.Parallel()
	w, d := start(t, setup{topology: redisconn.Cluster, rows: 6000, rate: 10})
	node := w.primaryOf("stoker:{stock}")
	if node == w.primaryOf(w.product.Label.Bloom()) {
		t.Fatal("the shard has the prewarm's own record")
	}
	for id := reservedIDs; id < 2*reservedIDs; id++ {
		testenv.Must(t, w.app.rdb.Del(w.ctx, productKey(id)).Err())
	}
	end := frozen(w, node)
	d.Await("probe", "failing", node.Addr)
	held := d.sql.holdRequest(`SELECT \* .* > 4000 `)
	w.request(jobs.Prewarm)
	held.await()
	end()
	d.Await("probe", "working again", node.Addr)
	held.release()
	w.check()
	await(t, w.isWarm)
}

// Slots move one key at a time: that of the filter, leases and jobs, that which names a shard, and
// those of some entries and their locks.
func TestSlotMigration(t *testing.T) {
	t.Parallel()
	w, _ := start(t, setup{topology: redisconn.Cluster, restore: true})
	keys := []string{w.product.Label.Bloom(), w.stock.Label.Hot(), w.store.Shards()[0].Key(""), "stock:1"}
	for _, id := range canaries[:4] {
		keys = append(keys, productKey(id), productKey(id)+":updating")
	}
	var moves []func()
	for _, key := range keys {
		moves = append(moves, w.beginMigration(key))
	}
	await(t, w.refreshes(canaries))
	for _, finish := range moves {
		finish()
	}
	await(t, func() error {
		_, err := w.store.Discover(w.ctx)
		return err
	})
	w.check()
}

// beginMigration moves the first of the keys in a key's slot to the next primary.
func (w *world) beginMigration(key string) (finish func()) {
	from := w.primaryOf(key)
	to := w.nodes[(slices.Index(w.nodes, from)+1)%len(w.nodes)]
	slot, fromID, toID := w.do(from, "CLUSTER", "KEYSLOT", key).Val(), w.do(from, "CLUSTER", "MYID").Val(), w.do(to, "CLUSTER", "MYID").Val()
	host, port, _ := net.SplitHostPort(to.Addr)
	moveOne := func() bool {
		keys, _ := w.do(from, "CLUSTER", "GETKEYSINSLOT", slot, 1).StringSlice()
		if len(keys) > 0 {
			w.do(from, "MIGRATE", host, port, keys[0], 0, patience.Milliseconds(), "AUTH", adminPassword)
		}
		return len(keys) > 0
	}
	w.do(to, "CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	w.do(from, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	moveOne()
	return func() {
		for moveOne() {
			endure(200 * time.Millisecond)
		}
		w.do(to, "CLUSTER", "SETSLOT", slot, "NODE", toID)
		for _, node := range w.nodes {
			w.do(node, "CLUSTER", "SETSLOT", slot, "NODE", toID)
		}
		// Otherwise the next move's claim could tie with this one's, and lose.
		await(w.t, func() error {
			epoch := func(node *servers.Redis) string {
				_, rest, _ := strings.Cut(w.do(node, "CLUSTER", "INFO").String(), "cluster_current_epoch:")
				return strings.Fields(rest)[0]
			}
			return expect(epoch(w.nodes[0]) == epoch(w.nodes[1]) && epoch(w.nodes[1]) == epoch(w.nodes[2]), "the nodes disagree")
		})
	}
}
