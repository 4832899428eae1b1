package entries

import (
	"context"
	_ "embed" // the script
	"errors"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
)

//go:embed swap.lua
var swapSource string

//go:embed string.lua
var stringSource string

var swapScript = newScript(stringSource + swapSource)

// Write is new content for a key, with the entry that it is to replace.
type Write struct {
	Key string
	Old Entry
	New Content
	// Spare names the fields of a hash that are neither compared nor written, since the app keeps changing them.
	Spare []string
}

// areHashes goes by the first write, since a batch is of one keyspace.
func areHashes(writes []Write) bool {
	return len(writes) > 0 && (writes[0].Old.hash || writes[0].New.hash)
}

func keysOf(writes []Write) []string {
	keys := make([]string, len(writes))
	for i := range writes {
		keys[i] = writes[i].Key
	}
	return keys
}

// Swap makes each write, unless its key has changed since Old was read. A repeat, after a lost reply,
// finds the first one's write and says Refused.
func (c *Cache) Swap(ctx context.Context, writes []Write) ([]Result, error) {
	script, hashes := swapScript, areHashes(writes)
	if hashes {
		script = swapHashScript
	}
	return c.eval(ctx, script, keysOf(writes), nil, func(args []any, i int) []any {
		w := &writes[i]
		how, n := "set", int64(0)
		switch {
		case w.New.Remove:
			how = "del"
		case w.New.keepMargin:
			how, n = "move", w.New.Expiry.UnixMilli()-w.Old.Expiry.UnixMilli()
		}
		if !w.Old.readAt.IsZero() && w.Old.TTL != NoTTL {
			// An app that stores the same bytes again is told apart by the later TTL.
			const slack = 20 * time.Millisecond
			n = max(1, millis(w.Old.TTL-time.Since(w.Old.readAt)+slack))
		}
		if !hashes {
			return append(args, w.Old.Raw, w.New.Raw, millis(w.New.TTL), how, n)
		}
		old, spared := codec.SplitFields(w.Old.Raw, w.Spare)
		fresh, _ := codec.SplitFields(w.New.Raw, w.Spare)
		return append(args, old, fresh, millis(w.New.TTL), how, n, spared)
	})
}

// once keeps go-redis from resending a command whose reply was lost. A repeated SET NX loses to
// itself, and the caller would skip the check that its write needs.
type once struct{ *redis.StatusCmd }

func (once) NoRetry() bool { return true }

// Add makes each write whose key is absent. If the error is Redis's own answer, then no write is in doubt.
func (c *Cache) Add(ctx context.Context, writes []Write) ([]Result, error) {
	if areHashes(writes) {
		return c.addHashes(ctx, writes)
	}
	pipe := c.rdb.Pipeline()
	sets := make([]*redis.StatusCmd, len(writes))
	for i := range writes {
		if w := &writes[i]; w.New.TTL > 0 {
			sets[i] = redis.NewStatusCmd(ctx, "set", w.Key, w.New.Raw, "nx", "px", millis(w.New.TTL))
		} else {
			sets[i] = redis.NewStatusCmd(ctx, "set", w.Key, w.New.Raw, "nx")
		}
		_ = pipe.Process(ctx, once{sets[i]}) // only queues
	}
	_, _ = pipe.Exec(ctx)
	results := make([]Result, len(writes))
	var failure error
	for i, cmd := range sets {
		switch err := cmd.Err(); {
		case err == nil:
			results[i] = Done
		case errors.Is(err, redis.Nil):
			results[i] = Refused
		default:
			failure = worse(failure, err)
		}
	}
	return results, failure
}

// Delete removes keys, whatever they hold.
func (c *Cache) Delete(ctx context.Context, keys []string) error {
	pipe := c.rdb.Pipeline()
	for _, key := range keys {
		pipe.Del(ctx, key)
	}
	_, err := pipe.Exec(ctx)
	return err
}

//go:embed invalidate.lua
var invalidateSource string

var invalidateScript = newScript(invalidateSource)

// Invalidate has keys of any type go at random times within some time, or at once if that is 0. It is
// Refused for a key that is absent, or that expires by then anyway.
func (c *Cache) Invalidate(ctx context.Context, keys []string, within time.Duration) ([]Result, error) {
	if within == 0 {
		return c.eval(ctx, invalidateScript, keys, nil, nil)
	}
	return c.eval(ctx, invalidateScript, keys, []any{millis(within)}, func(args []any, _ int) []any {
		return append(args, 1+rand.N(millis(within)))
	})
}
