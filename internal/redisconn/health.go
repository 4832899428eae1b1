package redisconn

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Probe asks a shard how it is, and remembers the outcome for Down.
func (s *Store) Probe(ctx context.Context, sh Shard) (Info, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout) // for all attempts together
	defer cancel()
	node := s.Node(sh.Addr)
	info, err := ReadInfo(ctx, node)
	switch {
	case err != nil:
	case info["role"] != "master":
		err = errors.New("it is no longer a primary")
	case info["loading"] == "1":
		err = errors.New("it is still loading its data")
	case sh.Tag == firstTag:
		err = s.SetClock(ctx, node)
	}
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) { // a caller that gave up learnt nothing
			s.down.Store(sh, true)
		}
		return nil, fmt.Errorf("redis %s: %w", sh.Addr, err)
	}
	s.down.Delete(sh)
	return info, nil
}

// ErrShardDown says that a batch did its work but for the keys that Down left out.
var ErrShardDown = errors.New("some keys are on a Redis shard that is down")

// Down reports whether a key's shard failed its last probe. Batches leave such keys out, so that
// the keys of healthy shards do not wait for its timeouts.
func (s *Store) Down(key string) bool { return s.Topology == Cluster && s.failedProbe(s.ShardOf(key)) }

func (s *Store) failedProbe(sh Shard) bool {
	_, failed := s.down.Load(sh)
	return failed
}

// newCluster returns a client that sends nothing to a shard that is down. go-redis would try a silent
// one again and again, while the batch held its share of the budget and its locks on the other shards.
func (s *Store) newCluster() *redis.ClusterClient {
	opts := s.universal(s.opts.Addresses...).Cluster()
	opts.NewClient = func(node *redis.Options) *redis.Client {
		node.DB = s.opts.Database // go-redis leaves it out, but a Valkey 9 cluster has databases
		node.Limiter = breaker{s, node.Addr}
		return redis.NewClient(node)
	}
	return redis.NewClusterClient(opts)
}

type breaker struct {
	store *Store
	addr  string
}

func (b breaker) Allow() error {
	for _, sh := range b.store.Shards() {
		if sh.Addr == b.addr && b.store.failedProbe(sh) {
			return fmt.Errorf("redis %s failed its last probe", b.addr)
		}
	}
	return nil
}

func (breaker) ReportResult(error) {}
