package rest_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const stopsIdle = "ttl = \"4s\"\nstop_after_idle = \"1h\""

// plantUnread stores an expired entry, as Redis would have it after a long time with no read.
func (w world) plantUnread(key string, clock ...any) {
	w.plant(key, -time.Hour)
	ctx := w.t.Context()
	testenv.Must(w.t, w.App.Do(ctx, append([]any{"restore", key, 0, w.App.Dump(ctx, key).Val(), "replace"}, clock...)...).Err())
}

// wantRefusal is what has to happen where Redis cannot tell what is read.
func (w world) wantRefusal(cause string) {
	w.says(1, "check", cause)
	w.Start("run").Await("stop_after_idle is refused", cause)
	w.awaitRefresh("product:1")
}

func (w world) hasNoTouch() bool {
	return w.Store.Client.Do(w.t.Context(), "client", "no-touch", "on").Err() == nil
}

func TestIdleEntriesAreKeptUnrefreshedUntilRead(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		topology  redisconn.Topology
		clock     []any
		redisArgs []string
	}{
		"LRU":     {redisconn.Standalone, []any{"idletime", 7200}, nil},
		"Cluster": {redisconn.Cluster, []any{"idletime", 7200}, nil},
		"LFU":     {redisconn.Standalone, []any{"freq", 0}, []string{"--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "61"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, c.topology, products(stopsIdle), c.redisArgs...)
			for _, key := range []string{"product:1", "product:2", "product:3"} {
				w.plantUnread(key, c.clock...)
			}
			if !w.hasNoTouch() {
				w.wantRefusal("Redis 7.2")
				return
			}
			w.plant("product:4", -time.Hour)
			w.says(0, "check", "gone unread for 1h")
			w.Start("run").Await("sweeping this primary")
			w.awaitRefresh("product:4")
			// The first sweep finds product:4 expired too, and counts it as idle while it still has time to wake.
			testenv.Eventually(t, "status to count three idle entries", func() bool {
				return testenv.HasAll(w.output(0, "status"), "entries 4:", "overdue none", "idle 3 expired unread")
			})
			w.says(0, "audit", "3 skipped")

			testenv.Must(t, w.App.Get(t.Context(), "product:1").Err())
			w.Run(0, "hot", "pin", "product:2")
			w.awaitRefresh("product:1")
			w.awaitRefresh("product:2")
			if w.refreshed("product:3") || w.App.Exists(t.Context(), "product:3").Val() == 0 {
				t.Error("an entry that nobody read was refreshed or deleted")
			}
		})
	}
}

func TestIdleTimesThatRedisForgetsAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redisconn.Standalone, products(stopsIdle), "--maxmemory-policy", "allkeys-lfu")
	w.plantUnread("product:1", "freq", 0)
	cause := "Redis 7.2"
	if w.hasNoTouch() {
		cause = "set that to 61"
	}
	w.wantRefusal(cause)
}

func TestIdleTimesThatIgnoreReadsAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redisconn.Standalone, products(stopsIdle))
	if w.App.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lrm").Err() != nil {
		t.Skip("this Redis has no LRM policy; make test-recent-redis runs this")
	}
	w.plantUnread("product:1", "idletime", 86400)
	w.wantRefusal("allkeys-lrm")
}

func TestAReloadThatAddsARefusedStopAfterIdleIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redisconn.Standalone, products(`ttl = "4s"`), "--maxmemory-policy", "allkeys-lfu")
	daemon := w.Start("run")
	daemon.Await("sweeping this primary")
	w.Configure(products(stopsIdle))
	daemon.Signal(syscall.SIGHUP)
	daemon.Await("reload", "keyspace product: stop_after_idle")
}
