//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// cluster is a world whose Redis is three primaries, each with a replica.
type cluster struct {
	*world
	items  *app
	admins map[*servers.Redis]*redis.Client
}

func (c *cluster) deploy(db *testenv.DB, hcl string) {
	started, err := servers.StartCluster(3, 1)
	testenv.Must(c.t, err)
	c.t.Cleanup(started.Stop)
	c.admins = map[*servers.Redis]*redis.Client{}
	var addrs []string
	for _, node := range started.Nodes {
		c.admins[node], addrs = redis.NewClient(&redis.Options{Addr: node.Addr, ReadTimeout: patience}), append(addrs, node.Addr)
		c.t.Cleanup(func() { _ = c.admins[node].Close() })
	}
	c.Rig = testenv.With(c.t, db, redisconn.Standalone, hcl) // whose own Redis has no replicas, and is not used
	c.Nodes, c.Block = started.Nodes, fmt.Sprintf(`redis { addresses = ["%s"] }`, strings.Join(addrs, `", "`))
	c.Configure(hcl)
	app := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, ContextTimeoutEnabled: true})
	c.t.Cleanup(func() { _ = app.Close() })
	c.App = app
}

func (c *cluster) do(node *servers.Redis, args ...any) *redis.Cmd {
	return c.admins[node].Do(c.ctx, args...)
}

func (c *cluster) info(node *servers.Redis) redisconn.Info {
	info, _ := redisconn.ReadInfo(c.ctx, c.admins[node], "replication") // one that is down has no role
	return info
}

func (c *cluster) withRole(role string) []*servers.Redis {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(node *servers.Redis) bool { return c.info(node)["role"] != role })
}

// awaitReplicas returns once each primary has a replica with all its data.
func (c *cluster) awaitReplicas() {
	testenv.Eventually(c.t, "three primaries with a replica each", func() bool {
		primaries := c.withRole("master")
		return len(primaries) == 3 && !slices.ContainsFunc(primaries, func(node *servers.Redis) bool {
			return c.do(node, "WAIT", 1, 1000).Val() != int64(1) || !strings.Contains(c.info(node)["slave0"], "online")
		})
	})
}

type clusterFault struct {
	name   string
	happen func(*cluster, *rand.Rand)
}

var failovers = []clusterFault{
	{"a replica is told to take over", func(c *cluster, r *rand.Rand) {
		replica := anyOf(r, c.withRole("slave"))
		testenv.Eventually(c.t, "the failover", func() bool {
			c.do(replica, "CLUSTER", "FAILOVER")
			time.Sleep(time.Second)
			return c.info(replica)["role"] == "master"
		})
		c.awaitReplicas()
	}},
	{"a primary crashes", func(c *cluster, r *rand.Rand) {
		primary := anyOf(r, c.withRole("master"))
		primary.Kill()
		testenv.Eventually(c.t, "an election", func() bool { return len(c.withRole("master")) == 3 })
		testenv.Must(c.t, primary.Restart())
		c.awaitReplicas()
	}},
}

var disturbances = []clusterFault{
	{"slots move", func(c *cluster, r *rand.Rand) {
		for range 3 {
			for _, k := range kinds {
				key, _ := k.place(anyID(r), 0)
				c.moveSlotOf(key, r)
			}
		}
	}},
	{"the feeds of written keys are cut", func(c *cluster, _ *rand.Rand) {
		for _, node := range c.Nodes {
			testenv.Must(c.t, c.do(node, "CLIENT", "KILL", "TYPE", "pubsub").Err())
		}
	}},
	{"each daemon is stopped, and the other takes over", func(c *cluster, _ *rand.Rand) {
		for i, d := range c.daemons {
			d.Signal(syscall.SIGTERM)
			d.Wait()
			c.daemons[i] = c.Start("run")
			c.daemons[i].Await("connected to Redis")
		}
	}},
}

func anyOf[T any](r *rand.Rand, all []T) T { return all[r.IntN(len(all))] }

// moveSlotOf moves a key's slot to another primary, as redis-cli does.
func (c *cluster) moveSlotOf(key string, r *rand.Rand) {
	primaries := c.withRole("master")
	owner := slices.IndexFunc(primaries, func(node *servers.Redis) bool { return c.do(node, "EXISTS", key).Err() == nil })
	if owner < 0 {
		c.t.Fatalf("no primary serves %s", key)
	}
	from, to := primaries[owner], primaries[(owner+1+r.IntN(len(primaries)-1))%len(primaries)]
	slot, fromID, toID := c.do(from, "CLUSTER", "KEYSLOT", key).Val(), c.do(from, "CLUSTER", "MYID").Val(), c.do(to, "CLUSTER", "MYID").Val()
	testenv.Must(c.t, c.do(to, "CLUSTER", "SETSLOT", slot, "IMPORTING", fromID).Err())
	testenv.Must(c.t, c.do(from, "CLUSTER", "SETSLOT", slot, "MIGRATING", toID).Err())
	host, port, _ := net.SplitHostPort(to.Addr)
	for more := true; more; time.Sleep(upTo(r, 200*time.Millisecond)) {
		keys, err := c.do(from, "CLUSTER", "GETKEYSINSLOT", slot, 1).StringSlice()
		testenv.Must(c.t, err)
		if more = len(keys) > 0; more {
			testenv.Must(c.t, c.do(from, "MIGRATE", host, port, keys[0], 0, patience.Milliseconds()).Err())
		}
	}
	for _, node := range append([]*servers.Redis{to}, primaries...) {
		testenv.Must(c.t, c.do(node, "CLUSTER", "SETSLOT", slot, "NODE", toID).Err())
	}
	// Otherwise the next move's claim could tie with this one's, and lose.
	testenv.Eventually(c.t, "the primaries to agree", func() bool {
		var epochs []string
		for _, node := range primaries {
			_, rest, _ := strings.Cut(c.do(node, "CLUSTER", "INFO").String(), "cluster_current_epoch:")
			epoch, _, _ := strings.Cut(rest, "\r")
			epochs = append(epochs, epoch)
		}
		return len(slices.Compact(epochs)) == 1
	})
}
