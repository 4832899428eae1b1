package entries

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// keysPerCount is how many keys one EXISTS or UNLINK names. Either costs a fifth of what a command for each key does.
const keysPerCount = 200

// counted sends a command that counts the keys that it finds, for as many at a time as the server allows. It hands yield each
// count, with the range of keys that it is of. Keys whose command failed are left out.
func (c *Cache) counted(ctx context.Context, command string, keys []string, yield func(from, to, found int)) (failure error) {
	size := keysPerCount
	if c.slotted.Load() {
		size = 1
	}
	pipe, calls := c.rdb.Pipeline(), scriptCalls(0, len(keys), size)
	replies := make([]*redis.IntCmd, len(calls))
	for n, call := range calls {
		args := append(make([]any, 0, 1+call.to-call.from), command)
		for _, key := range keys[call.from:call.to] {
			args = append(args, key)
		}
		replies[n] = redis.NewIntCmd(ctx, args...)
		_ = pipe.Process(ctx, replies[n]) // only queues
	}
	_, _ = pipe.Exec(ctx) // each reply is examined instead
	for n, call := range calls {
		switch found, err := replies[n].Result(); {
		case err == nil:
			yield(call.from, call.to, int(found))
		case size > 1 && spansSlots(err):
			c.slotted.Store(true)
			failure = worse(failure, c.counted(ctx, command, keys[call.from:call.to], func(from, to, found int) {
				yield(call.from+from, call.from+to, found)
			}))
		default:
			failure = worse(failure, err)
		}
	}
	return failure
}

// Unlink implements Writer.
func (c *Cache) Unlink(ctx context.Context, keys []string) ([]Result, error) {
	results := make([]Result, len(keys))
	err := c.counted(ctx, "unlink", keys, func(from, to, found int) {
		for i := from; i < to; i++ {
			results[i] = Refused
			if i-from < found {
				results[i] = Done
			}
		}
	})
	return results, err
}

// FewTTLs is TTLs for keys of which few or none are expected to exist.
func (c *Cache) FewTTLs(ctx context.Context, keys []string, yield func(i int, ttl time.Duration)) error {
	if len(keys) < keysPerCount/4 || c.slotted.Load() { // counting first would only add a round trip
		return c.TTLs(ctx, keys, yield)
	}
	var some []string
	var at []int
	err := c.counted(ctx, "exists", keys, func(from, to, found int) {
		for i := from; i < to; i++ {
			if found == 0 {
				yield(i, NoKey)
			} else {
				some, at = append(some, keys[i]), append(at, i)
			}
		}
	})
	return worse(err, c.TTLs(ctx, some, func(n int, ttl time.Duration) { yield(at[n], ttl) }))
}
