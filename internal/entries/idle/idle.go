// Package idle asks Redis how long entries have gone unread, for stop_after_idle. Wherever the answer is
// in doubt an entry counts as just read, and so is refreshed.
package idle

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	// batchSize is how many keys share a pipeline. Apps' commands wait behind it, so it is small.
	batchSize = 250
	// probeEvery is how long what a server has said of itself is trusted.
	probeEvery = time.Minute
)

// signal is what a server can tell of the reads of its keys.
type signal struct {
	// touches says that Stoker's own commands count as reads.
	touches bool
	// lrm names the policy, if it is one under which only a write resets the idle time.
	lrm string
	// Under an LFU policy there is only a counter, which a read raises to at least 1 and which then loses 1
	// in each decay. Redis counts those in whole minutes.
	lfu   bool
	decay time.Duration
}

func probe(ctx context.Context, node redis.UniversalClient) (signal, error) {
	info, err := redisconn.ReadInfo(ctx, node, "memory")
	if err != nil {
		return signal{}, err
	}
	err = node.Do(ctx, "client", "no-touch", "on").Err()
	if err != nil && !redisconn.Refused(err) {
		return signal{}, err
	}
	s := signal{touches: err != nil, lfu: strings.HasSuffix(info["maxmemory_policy"], "-lfu")}
	if policy := info["maxmemory_policy"]; strings.HasSuffix(policy, "-lrm") {
		s.lrm = policy
	}
	if s.lfu {
		const setting = "lfu-decay-time"
		minutes, _ := strconv.Atoi(node.ConfigGet(ctx, setting).Val()[setting]) // 0, and so of no use, if it will not say
		s.decay = time.Duration(minutes) * time.Minute
	}
	return s, nil
}

// refusal returns why the server cannot show that an entry has been idle for some time, and the cure; or nil.
func (s signal) refusal(limit time.Duration) error {
	switch {
	case s.touches:
		return problem.New("without CLIENT NO-TOUCH, Redis cannot tell the apps' reads from Stoker's own; " +
			"use Redis 7.2 or later and allow +client|no-touch, or remove stop_after_idle")
	case s.lrm != "":
		return problem.New("under maxmemory-policy %s a read leaves the idle time alone, so entries that are read could go stale; "+
			"use an LRU policy, or remove stop_after_idle", s.lrm)
	case s.lfu && s.decay-time.Minute < limit:
		return problem.New("under an LFU policy Redis forgets a read after lfu-decay-time, so entries that are read could go stale; "+
			"set that to %d and allow +config|get, use an LRU policy, or remove stop_after_idle", (limit+2*time.Minute-1)/time.Minute)
	}
	return nil
}

// Reader reads idle times. It is safe for concurrent use.
type Reader struct {
	store   *redisconn.Store
	signals sync.Map // a shard → probed
}

type probed struct {
	signal
	at time.Time
}

// NewReader returns a Reader.
func NewReader(store *redisconn.Store) *Reader { return &Reader{store: store} }

// signalOf returns a shard's signal, as it was lately.
func (r *Reader) signalOf(ctx context.Context, sh redisconn.Shard) (signal, error) {
	if known, ok := r.signals.Load(sh); ok && time.Since(known.(probed).at) < probeEvery {
		return known.(probed).signal, nil
	}
	s, err := probe(ctx, r.store.Node(sh.Addr))
	if err == nil {
		r.signals.Store(sh, probed{s, time.Now()})
	}
	return s, err
}

// Refusal returns why one of some shards cannot serve a keyspace's stop_after_idle, and the cure; or nil.
// A shard that does not answer refuses nothing.
func (r *Reader) Refusal(ctx context.Context, ks *keyspace.Keyspace, shards ...redisconn.Shard) error {
	if ks.StopAfterIdle == 0 {
		return nil
	}
	for _, sh := range shards {
		s, _ := r.signalOf(ctx, sh)
		if err := s.refusal(ks.StopAfterIdle); err != nil {
			return err
		}
	}
	return nil
}

// Unknown stands for the idle time of a key whose server cannot show it.
const Unknown time.Duration = -1

// Times returns, for each key, a time for which it has certainly not been read, or Unknown.
func (r *Reader) Times(ctx context.Context, ks *keyspace.Keyspace, keys []string) []time.Duration {
	times := slices.Repeat([]time.Duration{Unknown}, len(keys))
	if ks.StopAfterIdle == 0 {
		return times
	}
	byShard := map[redisconn.Shard][]int{}
	for i, key := range keys {
		if sh := r.store.ShardOf(key); sh.Addr != "" && !r.store.Down(key) {
			byShard[sh] = append(byShard[sh], i)
		}
	}
	for sh, indexes := range byShard {
		s, err := r.signalOf(ctx, sh)
		if err != nil || s.refusal(ks.StopAfterIdle) != nil {
			continue
		}
		for batch := range slices.Chunk(indexes, batchSize) {
			pipe := r.store.Node(sh.Addr).Pipeline()
			for _, i := range batch {
				pipe.Do(ctx, "object", s.subcommand(), keys[i])
			}
			replies, err := pipe.Exec(ctx)
			if err != nil && !redisconn.Refused(err) {
				break
			}
			for n, reply := range replies {
				times[batch[n]] = s.timeOf(reply.(*redis.Cmd))
			}
		}
	}
	return times
}

func (s signal) subcommand() string {
	if s.lfu {
		return "freq"
	}
	return "idletime"
}

func (s signal) timeOf(reply *redis.Cmd) time.Duration {
	switch n, err := reply.Int64(); {
	case err != nil:
		return Unknown
	case !s.lfu:
		return time.Duration(max(n-1, 0)) * time.Second // Redis's clock for this has whole seconds
	case n == 0:
		return s.decay - time.Minute
	default:
		return 0
	}
}

// Split sets apart the keys that have been idle for their keyspace's stop_after_idle.
func (r *Reader) Split(ctx context.Context, ks *keyspace.Keyspace, keys []string) (read, idle []string) {
	if ks.StopAfterIdle == 0 {
		return keys, nil
	}
	for i, unread := range r.Times(ctx, ks, keys) {
		if unread >= ks.StopAfterIdle {
			idle = append(idle, keys[i])
		} else {
			read = append(read, keys[i])
		}
	}
	return read, idle
}
