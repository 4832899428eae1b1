package restore

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// shop states an interval, so that the scanner has no tracking connection of its own.
func shop(settings ...string) string {
	return `scan { interval = "5s" }
	keyspace "shop" {
		key   = "cache:shop:<id>"
		query = "SELECT id, name FROM product"
		mode  = "logical"
		ttl   = "1h"
		format { preset = "hmdp" }
		` + strings.Join(settings, "\n") + "\n}"
}

func awaitName(t testing.TB, r *testenv.Rig, id int, name string) {
	t.Helper()
	key, row := fmt.Sprint("cache:shop:", id), fmt.Sprintf(`{"id":%d,"name":%q}`, id, name)
	testenv.Eventually(t, key+" to be "+name, func() bool { return strings.Contains(r.App.GetRange(t.Context(), key, 0, -1).Val(), row) })
}

// trackers returns the ids of a server's tracking connections.
func trackers(t testing.TB, node redis.Cmdable) (ids []string) {
	for line := range strings.Lines(node.ClientList(t.Context()).Val()) {
		if strings.Contains(line, " flags=PtB") {
			ids = append(ids, strings.TrimPrefix(strings.Fields(line)[0], "id="))
		}
	}
	return ids
}

func awaitTrackers(t testing.TB, r *testenv.Rig, n int) {
	t.Helper()
	for _, sh := range r.Store.Shards() {
		testenv.Eventually(t, fmt.Sprint(n, " tracking connections"), func() bool { return len(trackers(t, r.Store.Node(sh.Addr))) == n })
	}
}

func TestDeletedKeyComesBackAndThenGetsTheCommittedRow(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, shop("restore = true"))
		r.Products(9)
		r.Run(0, "prewarm", "shop")
		daemon := r.Start("run")
		awaitTrackers(t, r, 1)

		tx := r.DB.MustBegin()
		tx.MustExec("UPDATE product SET name = 'new'")
		for id := 1; id <= 9; id++ {
			r.App.Del(t.Context(), fmt.Sprint("cache:shop:", id))
		}
		for id := 1; id <= 9; id++ {
			awaitName(t, r, id, fmt.Sprint("p", id))
		}
		testenv.Must(t, tx.Commit())
		for id := 1; id <= 9; id++ {
			awaitName(t, r, id, "new")
		}
		if daemon.Stop(); daemon.Logged("add a prewarm block") != 1 {
			t.Error("want one warning that there is no catch-up")
		}
		awaitTrackers(t, r, 0)
	})
}

func TestDeleteWhileDisconnectedIsCaughtUpOn(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, shop("restore = true", "prewarm {}"))
	r.Products(3)
	daemon := r.Start("run")
	daemon.Await("prewarm", "done")
	awaitTrackers(t, r, 1)
	id := trackers(t, r.App)[0]
	daemon.Signal(syscall.SIGSTOP)
	testenv.Must(t, r.App.ClientKillByFilter(t.Context(), "ID", id).Err())
	r.App.Del(t.Context(), "cache:shop:2")
	daemon.Signal(syscall.SIGCONT)
	awaitName(t, r, 2, "p2")
	daemon.Await("restore", "working again")
	testenv.Eventually(t, "the problem to end", func() bool { return !strings.Contains(r.Run(0, "status").Stdout.String(), "failing") })
}

func TestRestoringFollowsAFailover(t *testing.T) {
	t.Parallel()
	r := testenv.On(t, redisconn.Sentinel, shop("restore = true"))
	r.Products(1)
	r.Start("run")
	awaitTrackers(t, r, 1)
	r.Nodes[0].Kill()
	promoted := r.Store.Node(r.Nodes[1].Addr)
	testenv.Eventually(t, "the new primary to be heard", func() bool { return len(trackers(t, promoted)) == 1 })
	testenv.Must(t, promoted.Set(t.Context(), "cache:shop:1", "{}", 0).Err())
	promoted.Del(t.Context(), "cache:shop:1")
	awaitName(t, r, 1, "p1")
}

func TestWithoutRestoreOnlyHotKeysAreListenedFor(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, shop("prewarm {}"))
	r.Products(2)
	r.Start("run").Await("prewarm", "done")
	awaitTrackers(t, r, 0)
	r.Run(0, "hot", "pin", "cache:shop:2")
	awaitTrackers(t, r, 1)
	r.App.Del(t.Context(), "cache:shop:1", "cache:shop:2")
	awaitName(t, r, 2, "p2")
	r.Run(0, "hot", "unpin", "cache:shop:2")
	awaitTrackers(t, r, 0)
	if r.App.Exists(t.Context(), "cache:shop:1").Val() > 0 {
		t.Error("a cold key was restored")
	}
}

func TestDeniedTrackingCostsOneWarningAndHotKeysStillComeBack(t *testing.T) {
	t.Parallel()
	r := testenv.On(t, redisconn.Cluster, shop("restore = true", "prewarm {}"))
	for _, node := range r.Nodes {
		testenv.Must(t, r.Store.Node(node.Addr).Do(t.Context(), "ACL", "SETUSER", "default", "-client").Err())
	}
	r.Products(2)
	r.Run(0, "hot", "pin", "cache:shop:2")
	daemon := r.Start("run")
	daemon.Await("prewarm", "done")
	daemon.Await("allow HELLO and CLIENT TRACKING")
	r.App.Del(t.Context(), "cache:shop:2")
	awaitName(t, r, 2, "p2")
	if daemon.Stop(); daemon.Logged("WARN", "restore") != 1 {
		t.Error("want one warning")
	}
}

func TestAFrozenDaemonEvictsNothingAndCatchesUp(t *testing.T) {
	t.Parallel()
	r, ctx := testenv.New(t, shop("restore = true", "prewarm {}"), "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"), t.Context()
	r.Products(3)
	daemon := r.Start("run")
	daemon.Await("prewarm", "done")
	awaitTrackers(t, r, 1)
	daemon.Signal(syscall.SIGSTOP)
	for key, n := "cache:shop:"+strings.Repeat("x", 50_000), 0; n < 2000; n++ { // 100 MB of names
		testenv.Must(t, r.App.Set(ctx, key, "", 0).Err())
	}
	if info, err := redisconn.ReadInfo(ctx, r.App, "stats"); info["evicted_keys"] != "0" {
		t.Errorf("%s keys were evicted (error %v)", info["evicted_keys"], err)
	}
	r.App.Del(ctx, "cache:shop:2")
	daemon.Signal(syscall.SIGCONT)
	awaitName(t, r, 2, "p2")
}
