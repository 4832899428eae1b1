package follow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// fullRedis has three cached products, and primaries that refuse every write which needs memory.
func fullRedis(t *testing.T, topology redisconn.Topology) *testenv.Rig {
	r := testenv.On(t, topology, deleted("product"))
	r.Products(3)
	for id := 1; id <= 3; id++ {
		testenv.Must(t, r.App.Set(t.Context(), fmt.Sprint("product:", id), "old", time.Hour).Err())
	}
	for _, sh := range r.Store.Shards() {
		testenv.Must(t, r.Store.Node(sh.Addr).ConfigSet(t.Context(), "maxmemory", "1").Err())
	}
	return r
}

func TestDaemonsThatStartOnAFullRedisDeleteChangedKeys(t *testing.T) {
	t.Parallel()
	for _, topology := range []redisconn.Topology{redisconn.Standalone, redisconn.Cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			r := fullRedis(t, topology)
			awaitDelete := func(key string) {
				testenv.Eventually(t, key+" to be deleted", func() bool { return r.App.Exists(t.Context(), key).Val() == 0 })
			}
			first := r.Start("run")
			first.Await("following the binlog")
			r.DB.Do("UPDATE product SET name = 'new' WHERE id = 1")
			awaitDelete("product:1")

			status := r.Start("status")
			status.Wait()
			said := strings.Join(strings.Fields(status.Stdout.String()), " ")
			if !testenv.HasAll(said, "out of memory", "raise maxmemory", "noeviction") || strings.Contains(said, "no daemon") {
				t.Errorf("status says: %s", status.Stdout)
			}

			first.Stop()
			r.DB.Do("UPDATE product SET name = 'new' WHERE id = 2")
			second := r.Start("run")
			awaitDelete("product:2")
			if second.Stop(); first.Logged("OOM")+second.Logged("OOM") > 0 {
				t.Error("Redis refused some of the daemons' records")
			}
		})
	}
}

func TestAResyncRunsOnAFullRedis(t *testing.T) {
	t.Parallel()
	r := fullRedis(t, redisconn.Standalone)
	first := r.Start("run")
	first.Await("following the binlog")
	first.Stop()
	testenv.Must(t, r.App.Del(t.Context(), r.Keyspace.Label.Key("follow")).Err())
	r.Start("run").Await("resync", "done")
	if left := r.App.TTL(t.Context(), "product:1").Val(); left > 30*time.Minute {
		t.Errorf("an entry that may be old has %v to live", left)
	}
	if record, err := follow.Load(t.Context(), r.App, r.Keyspace.Label); record == nil {
		t.Errorf("no position was saved (error %v)", err)
	}
}

func TestAFullRedisCanBePaused(t *testing.T) {
	t.Parallel()
	r := fullRedis(t, redisconn.Standalone)
	for _, by := range []string{"first", "second"} {
		testenv.Must(t, fleet.SetPause(t.Context(), r.Store, &fleet.Pause{By: by, Since: time.Now()}))
	}
	if pause, err := fleet.Paused(t.Context(), r.Store); pause == nil || pause.By != "first" {
		t.Errorf("the pause is %+v (error %v)", pause, err)
	}
}
