package follow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
)

// ResyncDelay is how long a resync waits before its one check of each key. That is when a change's last recheck
// comes, and for the same reason. It also lets the statements of a migration share one run.
const ResyncDelay = 5 * time.Second

// resyncTries is how often a resync tries a key whose write is refused.
const resyncTries = 5

// Resync checks every cached key of a keyspace. scan yields those keys, and progress is told the counts so far.
// A key that fits the pattern and that no change could name, as user:1:cart beside user:1, is not the keyspace's.
func Resync(ctx context.Context, rdb redis.Cmdable, ks *keyspace.Keyspace, reconcile func(context.Context, []outcome.Check) error, scan func(yield func(key string) error) error,
	progress func(outcome.Counts)) (counts outcome.Counts, err error) {
	if err := loop.Sleep(ctx, ResyncDelay); err != nil {
		return counts, err
	}
	record, err := Load(ctx, rdb, ks.Label)
	if err != nil || record == nil {
		return counts, cmp.Or(err, errors.New("the binlog's follower has not started"))
	}
	var cached []outcome.Check
	flush := func() error {
		checks := distinct(cached)
		cached = nil
		for try := 1; len(checks) > 0; try++ {
			err := reconcile(ctx, checks)
			checks = slices.DeleteFunc(checks, func(c outcome.Check) bool {
				// A key that is refused every time is being written by its app, with rows newer than the resync.
				done := c.Settled() || c.Kind == outcome.Changed && try == resyncTries
				if done {
					counts[c.Kind]++
				}
				return done
			})
			if err != nil || len(checks) > 0 && try == resyncTries {
				return cmp.Or(err, errNotWritten)
			}
		}
		progress(counts)
		return nil
	}
	err = scan(func(key string) error {
		if id, ok := ks.ID(key); ok && record.IDs.Admits(ks, id) {
			cached = append(cached, outcome.Check{Key: key})
		}
		if len(cached) < source.MaxBatch {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return counts, err
}
