package bloomsync

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// checkRoom refuses bitmaps, each of one size, that do not fit under their primaries' maxmemory beside the live ones.
func (f *Filter) checkRoom(ctx context.Context, size int64, keys ...string) error {
	cluster, ok := f.opts.Store.Client.(*redis.ClusterClient)
	if !ok {
		return checkRoomOn(ctx, f.opts.Store.Client, size*int64(len(keys)))
	}
	sizes := map[*redis.Client]int64{}
	for _, key := range keys {
		node, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return fmt.Errorf("redis: %w", err)
		}
		sizes[node] += size
	}
	for node, total := range sizes {
		err := checkRoomOn(ctx, node, total)
		if err != nil {
			return err
		}
	}
	return nil
}

// checkRoomOn asks one primary. A cache that evicts is full by design, so there a filter may displace a twentieth of it.
func checkRoomOn(ctx context.Context, node redis.Cmdable, size int64) error {
	info, err := redisconn.ReadInfo(ctx, node, "memory")
	if err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	used, limit := info.Memory()
	if limit == 0 || used+size <= limit || info["maxmemory_policy"] != "noeviction" && size <= limit/20 {
		return nil
	}
	return fmt.Errorf("redis is too %w for a filter of %s (%s of %s used); raise maxmemory or bloom.false_positive_rate",
		redisconn.ErrNearFull, display.Bytes(size), display.Bytes(used), display.Bytes(limit))
}
