package testenv

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/redisconn"
)

// Pad gives each primary n keys of some other app, which makes a cache large without adding entries.
func Pad(ctx context.Context, store *redisconn.Store, n int) error {
	const step = 10_000
	fill := redis.NewScript(`for i = ARGV[1], ARGV[2] do redis.call('SET', KEYS[1] .. i, '') end return 0`)
	for _, sh := range store.Shards() {
		prefix := ""
		for tag := 0; prefix == "" || store.ShardOf(prefix) != sh; tag++ {
			prefix = fmt.Sprintf("other:{pad%d}:", tag)
		}
		for done := 0; done < n; done += step {
			if err := fill.Run(ctx, store.Client, []string{prefix}, done+1, min(done+step, n)).Err(); err != nil {
				return err
			}
		}
	}
	return nil
}
