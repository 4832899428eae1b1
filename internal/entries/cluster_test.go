package entries

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

// onSlots moves a world to a server that keeps each command to one slot, behind a client that does not know.
func (w *world) onSlots() {
	cluster, err := servers.StartCluster(1, 0)
	testenv.Must(w.t, err)
	w.t.Cleanup(cluster.Stop)
	rdb := redis.NewClient(&redis.Options{Addr: cluster.Nodes[0].Addr})
	w.t.Cleanup(func() { _ = rdb.Close() })
	w.Cache = New(rdb, time.Now)
}

func TestABatchWorksOnAShardedServiceBehindOneAddress(t *testing.T) {
	w := newWorld(t, "stoker")
	w.onSlots()
	w.set("product:2:updating", "app", time.Hour)
	// The first hundred share a slot, so only the second script is refused.
	ids, want := append(slices.Repeat([]string{"1"}, 100), "2", "3"), append(slices.Repeat([]Result{Done}, 100), Refused, Done)
	w.gives(want...)(w.Locks(w.ks, ids...).Take(w.ctx))

	testenv.Must(t, w.rdb.ConfigResetStat(w.ctx).Err())
	w.gives(Done, Done)(w.Locks(w.ks, "4", "5").Take(w.ctx))
	if refusals := w.rdb.(*redis.Client).InfoMap(w.ctx, "errorstats").Item("Errorstats", "errorstat_CROSSSLOT"); refusals != "" {
		t.Errorf("the next batch was refused too: %s", refusals)
	}
}

func TestReleasingARedissonLockWakesBothKindsOfWaiter(t *testing.T) {
	const channel = "redisson_lock__channel:{product:1:updating}"
	w := newWorld(t, "stoker")
	w.onSlots()
	w.ks.HashLock = true
	waiters := []*redis.PubSub{w.rdb.Subscribe(w.ctx, channel)}
	if w.rdb.PubSubShardChannels(w.ctx, "*").Err() == nil { // from Redis 7 on
		waiters = append(waiters, w.rdb.SSubscribe(w.ctx, channel))
	}
	for _, waiter := range waiters {
		t.Cleanup(func() { _ = waiter.Close() })
		_, err := waiter.Receive(w.ctx) // that it has subscribed
		testenv.Must(t, err)
	}
	woken := func(waiters ...*redis.PubSub) {
		t.Helper()
		locks := w.Locks(w.ks, "1")
		w.gives(Done)(locks.Take(w.ctx))
		w.gives(Done)(locks.Release(w.ctx))
		for _, waiter := range waiters {
			testenv.Must(t, waiter.Ping(w.ctx)) // whose answer comes after any message
			reply, err := waiter.Receive(w.ctx)
			testenv.Must(t, err)
			if message, ok := reply.(*redis.Message); !ok || message.Payload != "0" {
				t.Fatalf("the waiter on %v got %v", waiter, reply)
			}
			_, err = waiter.Receive(w.ctx)
			testenv.Must(t, err)
		}
	}
	woken(waiters...)

	if len(waiters) > 1 {
		testenv.Must(t, w.rdb.Do(w.ctx, "acl", "setuser", "default", "-spublish").Err())
	}
	woken(waiters[0])
	if denials := w.rdb.ACLLog(w.ctx, 1).Val(); len(denials) > 0 {
		t.Errorf("denied: %+v", denials[0])
	}
}

func TestOnAClusterOnlyALockThatExistsCostsAScriptToTake(t *testing.T) {
	w := newWorld(t, "stoker")
	w.slotted.Store(true)
	testenv.Must(t, redis.NewScript(lockScript.source).Load(w.ctx, w.rdb).Err())
	w.set("product:2:updating", "app", time.Hour)
	w.set("product:4:updating", "app", 0)
	locks := w.Locks(w.ks, "1", "2", "3", "4", "5")
	w.gives(Done, Refused, Done, Stuck, Done)(locks.Take(w.ctx))
	if stats := w.rdb.Info(w.ctx, "commandstats").Val(); !strings.Contains(stats, "cmdstat_evalsha:calls=2,") {
		t.Errorf("want two script calls:\n%s", stats)
	}
	if ttl := w.ttl("product:1:updating"); ttl <= 0 || ttl > LockTTL {
		t.Errorf("a lock has the TTL %v", ttl)
	}
	w.gives(Done, Refused, Done, Refused, Done)(locks.Release(w.ctx))

	w.lose("set")
	w.gives(Done, Refused, Done, Stuck, Done)(locks.Take(w.ctx))
}
