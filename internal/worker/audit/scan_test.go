package audit_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// moveSlot moves the slot of a key to another primary, as redis-cli does.
func moveSlot(ctx context.Context, t *testing.T, st *redisconn.Store, key string, to redisconn.Shard) {
	source, target := st.Node(st.ShardOf(key).Addr), st.Node(to.Addr)
	slot, sourceID, targetID := source.ClusterKeySlot(ctx, key).Val(), source.ClusterMyID(ctx).Val(), target.ClusterMyID(ctx).Val()
	testenv.Must(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID).Err())
	testenv.Must(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", targetID).Err())
	host, port, _ := net.SplitHostPort(to.Addr)
	for _, key := range source.ClusterGetKeysInSlot(ctx, int(slot), 100).Val() {
		testenv.Must(t, source.Do(ctx, "MIGRATE", host, port, key, 0, 5000).Err())
	}
	for _, sh := range append([]redisconn.Shard{to}, st.Shards()...) {
		testenv.Must(t, st.Node(sh.Addr).Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", targetID).Err())
	}
}

func TestAScanMissesNoKeyWhoseSlotMovesBehindItOrWhoseShardFollowsADeadOne(t *testing.T) {
	t.Parallel()
	r, ctx := testenv.On(t, redisconn.Cluster, products), t.Context()
	shards, ofLast := r.Store.Shards(), map[string]bool{}
	var moving string
	for id := range 60 {
		key := fmt.Sprint("product:", id)
		set(t, r, map[string]string{key: "{}"})
		if r.Store.ShardOf(key) == shards[2] {
			ofLast[key], moving = true, key
		}
	}
	seen, moved := map[string]bool{}, false
	visit := func(keys []string) error {
		for _, key := range keys {
			if seen[key] = true; !moved && r.Store.ShardOf(key) == shards[1] {
				moved = true
				moveSlot(ctx, t, r.Store, moving, shards[0])
			}
		}
		return nil
	}
	testenv.Must(t, audit.ScanPages(ctx, r.Store, "product:*", 1, visit))
	if len(seen) != 60 || !moved {
		t.Errorf("it saw %d of 60 keys", len(seen))
	}

	for _, node := range r.Nodes {
		if node.Addr == shards[0].Addr {
			node.Kill()
		}
	}
	clear(seen)
	delete(ofLast, moving)
	err := audit.ScanPages(ctx, r.Store, "product:*", 1, visit)
	for key := range ofLast {
		if !seen[key] || err == nil {
			t.Fatalf("with a dead shard, it saw %s: %t; its error is %v", key, seen[key], err)
		}
	}
}
