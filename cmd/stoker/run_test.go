package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

const fastSweeps = "scan { interval = \"200ms\" }\n"

func awaitValue(t *testing.T, r *testenv.Rig, key string, form codec.Form, value string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s to be %s %s", key, form, value), func() bool {
		e := r.Entry(key)
		return e.Form == form && e.Value == value
	})
}

func TestDaemonKeepsEveryShapeFresh(t *testing.T) {
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		const logical = "mode = \"logical\"\nttl = \"2s\"\nprewarm {}"
		r := testenv.On(t, topology, fastSweeps+products(logical, "bloom { false_positive_rate = 0.000001 }")+`
			keyspace "name" {
				key   = "name:<id>"
				query = "SELECT id, name FROM product"
				shape = "value"
				`+logical+`
			}
			keyspace "first" {
				key      = "home:first"
				query    = "SELECT name FROM product WHERE id < 3"
				shape    = "rows"
				order_by = "name"
				`+logical+`
			}`)
		r.Products(20)
		daemon := r.Start("run")
		awaitValue(t, r, "product:1", codec.Envelope, `{"id":1,"name":"p1"}`)
		awaitValue(t, r, "product:20", codec.Envelope, `{"id":20,"name":"p20"}`)
		awaitValue(t, r, "name:1", codec.Envelope, "p1")
		awaitValue(t, r, "home:first", codec.Envelope, `[{"name":"p1"},{"name":"p2"}]`)
		daemon.Await("bloom", "done")
		contains(t, stoker(t, r.Path, exitDone, "bloom", "test", "product:21"), "unlikely")

		r.DB.Do("UPDATE product SET name = 'secret' WHERE id = 1")
		r.DB.Do("DELETE FROM product WHERE id = 20")
		r.DB.Do("INSERT INTO product VALUES (21, 'unannounced')")
		awaitValue(t, r, "product:1", codec.Envelope, `{"id":1,"name":"secret"}`)
		awaitValue(t, r, "product:20", codec.Marker, "")
		awaitValue(t, r, "name:1", codec.Envelope, "secret")
		awaitValue(t, r, "home:first", codec.Envelope, `[{"name":"p2"},{"name":"secret"}]`)
		testenv.Eventually(t, "the new id to pass the filter", func() bool {
			return strings.Contains(stoker(t, r.Path, exitDone, "bloom", "test", "product:21"), "maybe")
		})

		daemon.Stop()
		for _, node := range r.Store.Shards() {
			for _, pattern := range []string{"*:updating", "*lease*", "stoker:instances"} {
				if left := r.Store.Node(node.Addr).Keys(t.Context(), pattern).Val(); len(left) > 0 {
					t.Errorf("left behind: %q", left)
				}
			}
		}
		if daemon.Logged("secret") > 0 {
			t.Error("a value was logged")
		}
	})
}

func TestHotKeyIsPromotedKeptAcrossARestartAndDemoted(t *testing.T) {
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		r := testenv.On(t, topology, products(`ttl = "1h"`, "hotkey { min_qps = 20 }"))
		r.Products(2)
		const row = `{"id":1,"name":"p1"}`
		r.App.Set(t.Context(), "product:1", row, time.Hour)
		daemon := r.Start("run")
		testenv.Eventually(t, "the promotion", func() bool {
			for range 20 {
				r.App.Get(t.Context(), "product:1")
			}
			return r.Entry("product:1").Form == codec.Envelope
		})
		daemon.Stop()

		r.App.Del(t.Context(), "product:1")
		r.Start("run")
		awaitValue(t, r, "product:1", codec.Envelope, row)
		stoker(t, r.Path, exitDone, "hot", "unpin", "product:1")
		awaitValue(t, r, "product:1", codec.Plain, row)
	})
}

func TestJobsRunAtEachStartAndOnCron(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}", `bloom { cron = "@every 1s" }`))
	r.Products(5)
	first := r.Start("run")
	first.Await("prewarm", "done", "5 filled")
	first.Await("bloom", "done", "its schedule")
	first.Stop()
	r.App.Del(t.Context(), "product:5")
	r.Start("run").Await("prewarm", "done", "the daemon started", "1 filled, 4 present")
}

func TestLostFilterIsRebuilt(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "bloom {}"))
	r.Products(5)
	r.Start("run").Await("bloom", "done")
	r.App.Del(t.Context(), "stoker:{product}:bloom")
	testenv.Eventually(t, "a new filter", func() bool { return r.App.Exists(t.Context(), "stoker:{product}:bloom").Val() == 1 })
}

func TestRedisDownAtStartOrComingBackEmptyIsHealed(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, `prewarm { ids = "SELECT 1" }`, "bloom {}"))
	r.Products(5)
	r.Nodes[0].Kill()
	daemon := r.Start("run")
	daemon.Await("connect", "failing")
	testenv.Must(t, r.Nodes[0].Restart())
	daemon.Await("prewarm", "done")
	stoker(t, r.Path, exitDone, "hot", "pin", "product:3")
	awaitValue(t, r, "product:3", codec.Plain, `{"id":3,"name":"p3"}`)

	testenv.Must(t, r.Nodes[0].Restart())
	testenv.Eventually(t, "the hot key, the prewarmed key and the filter", func() bool {
		return r.App.Exists(t.Context(), "product:3", "product:1", "stoker:{product}:bloom").Val() == 3
	})
}

func TestOldEntriesStayWhileMySQLFails(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, fastSweeps+products(`ttl = "1h"`)) // with no table yet
	const old = `{"expire_time":1,"value":{"id":1,"name":"old"}}`
	r.App.Set(t.Context(), "product:1", old, 0)
	r.Start("run").Await("refresh", "failing")
	if got := r.Entry("product:1").Raw; got != old {
		t.Errorf("got %s", got)
	}
	r.Products(1)
	awaitValue(t, r, "product:1", codec.Envelope, `{"id":1,"name":"p1"}`)
}

func TestDaemonOutlivesBothServersBeingDown(t *testing.T) {
	t.Parallel()
	daemon := testenv.Start(t, nil, "run", "--config", unreachable(t, products(`ttl = "1h"`, "prewarm {}")))
	daemon.Await("failing")
	daemon.Stop()
	if daemon.Logged("hunter2") > 0 {
		t.Error("a password was logged")
	}
}

func TestSIGTERMEndsTheProcessWhileRedisIsFrozen(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, fastSweeps+products(`ttl = "2s"`, `mode = "logical"`, "prewarm {}", "bloom {}", "hotkey {}"))
	r.Products(100)
	daemon := r.Start("run")
	daemon.Await("prewarm", "done")
	testenv.Must(t, r.Nodes[0].Signal(syscall.SIGSTOP))
	daemon.Stop()
}

func TestPauseStopsTheDaemonAndNotCommands(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, products(`ttl = "1h"`, "prewarm {}"))
	r.Products(5)
	stoker(t, r.Path, exitDone, "pause")
	daemon := r.Start("run")
	daemon.Await("paused")
	r.App.FlushAll(t.Context()) // which must not lift the pause
	testenv.Eventually(t, "the pause to be written back", func() bool { return r.App.Exists(t.Context(), "stoker:paused").Val() == 1 })
	if r.Entry("product:1").Form != codec.Missing {
		t.Fatal("the daemon worked while paused")
	}
	contains(t, stoker(t, r.Path, exitDone, "refresh", "product:1"), "1 filled")
	stoker(t, r.Path, exitDone, "resume")
	daemon.Await("prewarm", "done", "4 filled, 1 present")
}
