package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/client"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

// busyCache returns a cache in which many round trips of one command are stuck, so that its further callers share
// theirs. see is shown those.
func (w *world) busyCache(command string, see func(cmds []redis.Cmder)) *client.Cache[product] {
	reached := make(chan struct{}, len(stuckIDs))
	c := w.tappedCache(options(), func(cmds []redis.Cmder) func() {
		switch {
		case cmds[0].Name() != command:
		case slices.ContainsFunc(cmds, namesStuckID):
			reached <- struct{}{}
			<-w.t.Context().Done()
		default:
			see(cmds)
		}
		return nil
	})
	for _, id := range stuckIDs {
		getLater(w.t.Context(), c, id)
		<-reached
	}
	return c
}

var stuckIDs = idsFrom(901, 10)

func namesStuckID(cmd redis.Cmder) bool {
	return slices.ContainsFunc(stuckIDs, func(id string) bool { return slices.Contains(cmd.Args(), any("product:"+id)) })
}

// wantTogether asks for ids all at once, and checks that each caller gets its own answer.
func (w *world) wantTogether(c *client.Cache[product], ids []string) {
	var callers sync.WaitGroup
	for _, id := range ids {
		callers.Go(func() {
			p, err := c.Get(w.t.Context(), id)
			bogus := len(id) > len("1000")
			if bogus && !errors.Is(err, client.ErrNotFound) || !bogus && p.Name != "p"+id {
				w.t.Errorf("Get(%s) = %+v, %v", id, p, err)
			}
		})
	}
	callers.Wait()
}

func TestCallersShareRoundTripsToOneShardAndWaitForNoOther(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		w := worldOn(t, topology, `ttl = "1h"`)
		var shared atomic.Bool
		c := w.busyCache("get", func(cmds []redis.Cmder) {
			shardOf := func(cmd redis.Cmder) string { return w.Store.ShardOf(cmd.Args()[1].(string)).Addr }
			for _, cmd := range cmds[1:] {
				shared.Store(true)
				if shardOf(cmd) != shardOf(cmds[0]) {
					t.Errorf("%v and %v share a round trip", cmds[0].Args(), cmd.Args())
				}
			}
		})
		testenv.Eventually(t, "a shared round trip", func() bool {
			w.wantTogether(c, idsFrom(1, 600))
			return shared.Load()
		})
		w.wantLoads(600)
	})
}

func TestCallersShareAReadOfTheFilter(t *testing.T) {
	t.Parallel()
	w := worldOn(t, redisconn.Standalone, "ttl = \"1h\"\nbloom {}")
	w.Start("run")
	w.awaitFilter()
	var shared atomic.Bool
	c := w.busyCache("smismember", func(cmds []redis.Cmder) {
		const alone = 5 // the command, the set, its two marks and a key
		if len(cmds[0].Args()) > alone {
			shared.Store(true)
		}
	})
	testenv.Eventually(t, "a shared read, and rejections", func() bool {
		testenv.Must(t, c.Invalidate(t.Context(), idsFrom(1, 100)...))
		w.wantTogether(c, slices.Concat(idsFrom(1, 100), idsFrom(50_000, 100)))
		return shared.Load() && c.Stats().Rejections > 0
	})
}

func TestACallerLeavesASharedRoundTripWhenItsContextEnds(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	left := make(chan struct{})
	c := w.busyCache("get", func(cmds []redis.Cmder) {
		if cmds[0].Args()[1] == "product:1" {
			cancel()
			<-left
		}
	})
	_, err := c.Get(ctx, "1")
	close(left)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	w.wantLoads(0)
	w.want(c, "1", "p1")
}

// isWrite tells the SET of an entry from that of its lock.
func isWrite(cmd redis.Cmder) bool {
	return cmd.Name() == "set" && !strings.HasSuffix(cmd.Args()[1].(string), ":updating")
}

func TestAnInvalidationJustBeforeASharedWriteIsNotUndone(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		w := worldOn(t, topology, `ttl = "1h"`)
		writer := w.cache()
		var shared atomic.Bool
		c := w.busyCache("set", func(cmds []redis.Cmder) {
			if !slices.ContainsFunc(cmds, isWrite) {
				return
			}
			for i, cmd := range cmds {
				if !isWrite(cmd) {
					t.Errorf("%v shares a write's round trip, and so would not be retried", cmd.Args()[:2])
					continue
				}
				if i > 0 {
					shared.Store(true)
				}
				if err := writer.Invalidate(t.Context(), strings.TrimPrefix(cmd.Args()[1].(string), "product:")); err != nil {
					t.Error(err)
				}
			}
		})
		ids := idsFrom(1, 100)
		testenv.Eventually(t, "a shared write", func() bool {
			w.wantTogether(c, ids)
			return shared.Load()
		})
		for _, id := range ids {
			if w.exists("product:" + id) {
				t.Errorf("product:%s stayed cached", id)
			}
		}
	})
}
