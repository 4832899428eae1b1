package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	// maxFailures is how many times a server may fail, with no answer in between, before reads go round it.
	maxFailures = 3
	// Failures closer together than sameFailure count as one, as when a pipeline loses its connection.
	sameFailure = 100 * time.Millisecond
	// forgetAfter clears the failures of a server that is no longer asked, as after a failover.
	forgetAfter = time.Minute
	// stall is the wait for an answer that counts as a failure. At its defaults, go-redis takes far longer
	// to give up.
	stall = time.Second
	// probeEvery is the pause between attempts to reach a server that reads go round.
	probeEvery = 250 * time.Millisecond
	// sameRoutes is how many times a route is looked up again. With two live shards, a random one passes once in a million.
	sameRoutes = 20
)

// breaker knows which of Redis's servers have stopped answering. Only reads heed it: an invalidation
// that was not sent would leave an old row for the processes that still reach that server.
type breaker struct {
	troubled atomic.Bool // failing is not empty; a healthy read looks at nothing else

	mu      sync.Mutex
	failing map[string]failures // by address
}

type failures struct {
	count int
	last  time.Time
}

// These stand in for the address of a server.
const (
	// wholeRedis is a Redis that has one primary, or whose shards are not known.
	wholeRedis = ""
	// failedShard is any shard that its Cluster has declared failed, whose address go-redis then withholds.
	failedShard = "failed"
)

// nodeOf returns the client of the shard that has a key, or nil if Redis has no shards.
func (c *core) nodeOf(ctx context.Context, key string) (*redis.Client, error) {
	switch rdb := c.rdb.(type) {
	case *redis.ClusterClient:
		return rdb.MasterForKey(ctx, key)
	case *redis.Ring:
		return rdb.GetShardClientForKey(key)
	default:
		return nil, nil
	}
}

// routeOf names the server to which go-redis would now send a key.
func (c *core) routeOf(ctx context.Context, key string) string {
	node, err := c.nodeOf(ctx, key)
	switch {
	case errors.Is(err, redis.ErrClusterTopologyUnhealthy):
		return failedShard
	case node == nil:
		return wholeRedis
	default:
		return node.Options().Addr
	}
}

// serverOf names the server that has a key. A recent Redis lists a failed shard without its slots, and go-redis
// routes those to a live shard at random. That one must not be blamed, so a route counts only if it stays the same.
func (c *core) serverOf(ctx context.Context, key string) string {
	server := c.routeOf(ctx, key)
	if server == wholeRedis || server == failedShard {
		return server
	}
	for range sameRoutes {
		if c.routeOf(ctx, key) != server {
			return failedShard
		}
	}
	return server
}

func (b *breaker) isOpen(server string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failing[server].count >= maxFailures
}

// unreachable reports whether a key's server is not to be asked.
func (c *core) unreachable(key string) bool {
	b := &c.breaker
	return b.troubled.Load() && (b.isOpen(wholeRedis) || b.isOpen(c.serverOf(c.life, key)))
}

// answered reports whether a command's error, if any, is Redis's own reply.
func answered(err error) bool { return err == nil || redisconn.Refused(err) }

// observe notes how a command for a key ended. A caller that gave up says nothing of Redis.
func (c *core) observe(ctx context.Context, key string, err error) {
	switch {
	case !answered(err):
		if ctx.Err() == nil {
			c.failed(key)
		}
	case c.breaker.troubled.Load():
		c.breaker.forgive(c.serverOf(c.life, key))
	}
}

// forgive clears a server's failures, unless they have opened the breaker, which only the probe closes.
func (b *breaker) forgive(server string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.failing, func(s string, f failures) bool {
		return f.count < maxFailures && (s == server || s == wholeRedis || time.Since(f.last) > forgetAfter)
	})
	b.troubled.Store(len(b.failing) > 0)
}

// fail counts a failure, and reports whether it is the one that opens the breaker.
func (b *breaker) fail(server string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.failing[server]
	if f.count >= maxFailures || time.Since(f.last) < sameFailure {
		return false
	}
	b.failing[server] = failures{count: f.count + 1, last: time.Now()}
	b.troubled.Store(true)
	return f.count+1 == maxFailures
}

func (b *breaker) close(server string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.failing, server)
	b.troubled.Store(len(b.failing) > 0)
}

func (c *core) failed(key string) {
	server := c.serverOf(c.life, key)
	if c.breaker.fail(server) {
		c.spawn(func() { c.probe(server, key) })
	}
}

// probe closes the breaker once a key that failed can be read again, from whichever server has it by then.
func (c *core) probe(server, key string) {
	for c.life.Err() == nil {
		c.warn(fmt.Errorf("the Redis server that has %q does not answer, so its reads go to the loader", key))
		err := c.rdb.Get(c.life, key).Err()
		if answered(err) {
			c.breaker.close(server)
			return
		}
		sleep(c.life, probeEvery)
	}
}

// watch counts a failure for each stall that a key's server keeps us waiting, until stop is called.
func (c *core) watch(key string) (stop func()) {
	return timing.Periodically(c.life, stall, func(context.Context) { c.failed(key) })
}
