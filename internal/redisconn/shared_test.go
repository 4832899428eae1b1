package redisconn_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	. "github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

const callers = 200

func sideBySide(t *testing.T, work func(ctx context.Context, key string)) {
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() { work(Sharing(t.Context(), callers), fmt.Sprint("k", i)) })
	}
	wg.Wait()
}

func TestCallersThatShareRoundTripsEachGetTheirOwnAnswer(t *testing.T) {
	t.Parallel()
	for _, topology := range []Topology{Standalone, Cluster} {
		var seenSets, longest atomic.Int64
		opts := at(testenv.Deploy(t, topology).Nodes[0].Addr)
		opts.After = func(_ context.Context, cmds []redis.Cmder) {
			for _, cmd := range cmds {
				if cmd.Name() == "set" {
					seenSets.Add(1)
				}
			}
		}
		rdb := connect(t, opts).Client
		rdb.AddHook(testenv.Hook{Pipeline: func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			if n := int64(len(cmds)); n > longest.Load() {
				longest.Store(n)
			}
			return send()
		}})
		unloaded := redis.NewScript("return redis.call('GET', KEYS[1])")
		sideBySide(t, func(ctx context.Context, key string) {
			missing := rdb.Get(ctx, key).Err()
			set := rdb.Set(ctx, key, key, 0).Err()
			value, err := unloaded.Run(ctx, rdb, []string{key}).Text()
			pipe := rdb.Pipeline()
			read, wrongType := pipe.Get(ctx, key), pipe.HLen(ctx, key)
			_, first := pipe.Exec(ctx)
			if !errors.Is(missing, redis.Nil) || set != nil || err != nil || value != key || read.Val() != key {
				t.Errorf("%s: missing %v, set %v, script %q %v, read %v", key, missing, set, value, err, read)
			}
			if !Refused(first) || !errors.Is(first, wrongType.Err()) {
				t.Errorf("%s: the pipeline failed with %v, and its command with %v", key, first, wrongType.Err())
			}
			tx := rdb.TxPipeline()
			read = tx.Get(ctx, key)
			if _, err := tx.Exec(ctx); err != nil || read.Val() != key {
				t.Errorf("%s: a transaction gave %v, %v", key, read, err)
			}
		})
		if n := longest.Load(); n <= 3 || n > 100 {
			t.Errorf("the longest pipeline had %d commands", n)
		}
		if n := seenSets.Load(); n != callers {
			t.Errorf("After saw %d of %d commands", n, callers)
		}
	}
}

func TestAFrozenShardFailsOnlyItsOwnSharedCommands(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartCluster(2, 0, "--cluster-node-timeout", "600000")
	must(t, err)
	t.Cleanup(cluster.Stop)
	s, frozen := connect(t, at(cluster.Nodes[0].Addr)), cluster.Nodes[1]
	sideBySide(t, func(ctx context.Context, key string) { s.Client.Set(ctx, key, key, 0) })
	must(t, syscall.Kill(frozen.PID(), syscall.SIGSTOP))
	sideBySide(t, func(ctx context.Context, key string) {
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		value, err := s.Client.Get(ctx, key).Result()
		if isFrozen := s.ShardOf(key).Addr == frozen.Addr; isFrozen != (err != nil) || !isFrozen && value != key {
			t.Errorf("%s, frozen %v: got %q, %v", key, isFrozen, value, err)
		}
	})
}

func TestAConnectionThatASharingCallerOpensIsLoggedInToItsDatabase(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	opts := at(server.Addr)
	opts.Database = 3
	rdb := connect(t, opts).Client
	must(t, rdb.Set(t.Context(), "here", "yes", 0).Err())
	sideBySide(t, func(ctx context.Context, key string) {
		pipe := rdb.Pipeline() // which goes alone, and holds its connection so that others are opened
		pipe.Ping(ctx)
		pipe.Do(ctx, "blpop", key, "0.01")
		read := pipe.Get(ctx, "here")
		_, _ = pipe.Exec(ctx)
		if read.Val() != "yes" {
			t.Errorf("got %v", read)
		}
	})
}

func TestOneCallersErrorDoesNotRepeatAnothersSharedCommand(t *testing.T) {
	t.Parallel()
	for _, topology := range []Topology{Standalone, Cluster} {
		rdb := connect(t, at(testenv.Deploy(t, topology).Nodes[0].Addr)).Client
		sideBySide(t, func(ctx context.Context, key string) {
			const countAndFail = "redis.call('INCR', KEYS[1]) return redis.error_reply('LOADING for a moment')"
			err := rdb.Eval(ctx, countAndFail, []string{key}).Err()
			if runs := rdb.Get(t.Context(), key).Val(); !Refused(err) || runs != "1" {
				t.Errorf("%s: %s ran %s times, and gave %v", topology, key, runs, err)
			}
		})
	}
}
