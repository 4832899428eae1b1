package entries

import (
	"context"
	"crypto/rand"
	_ "embed" // the script
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/timing"
)

// LockTTL is how long a lock outlives an owner that stops renewing it.
const LockTTL = 10 * time.Second

//go:embed lock.lua
var lockSource string

var lockScript = newScript(lockSource)

// Locks is one owner's claim on the locks of some ids. Locks only save work: apps write without
// them, so no step relies on one for correctness.
type Locks struct {
	cache *Cache
	names []string
	kind  string
	token string
}

// Locks prepares a claim, under a new token.
func (c *Cache) Locks(ks *keyspace.Keyspace, ids ...string) *Locks {
	l := &Locks{cache: c, names: make([]string, len(ids)), kind: "string", token: "stoker-" + rand.Text()}
	if ks.HashLock {
		l.kind = "hash"
	}
	template := ks.Locks()
	for i, id := range ids {
		l.names[i] = template.Key(id)
	}
	return l
}

// Take takes the locks that nobody else holds.
func (l *Locks) Take(ctx context.Context) ([]Result, error) {
	if l.kind == "string" && l.cache.slotted.Load() {
		return l.takeEach(ctx)
	}
	return l.run(ctx, "take")
}

// takeEach is Take where each lock would need a script call of its own, which costs Redis several times what SET does.
// Only a lock that exists gets the script, which tells whether it is stuck, or ours from a SET that was resent.
func (l *Locks) takeEach(ctx context.Context) (results []Result, failure error) {
	results = make([]Result, len(l.names))
	sets := make([]*redis.StatusCmd, len(l.names))
	inSteps(ctx, len(l.names), func(from, to int) {
		pipe := l.cache.rdb.Pipeline()
		for i := from; i < to; i++ {
			sets[i] = redis.NewStatusCmd(ctx, "set", l.names[i], l.token, "nx", "px", millis(LockTTL))
			_ = pipe.Process(ctx, sets[i]) // only queues
		}
		_, _ = pipe.Exec(ctx) // each reply is examined instead
	})
	existing, at := &Locks{cache: l.cache, kind: l.kind, token: l.token}, []int(nil)
	for i, set := range sets {
		switch err := set.Err(); {
		case err == nil:
			results[i] = Done
		case errors.Is(err, redis.Nil):
			existing.names, at = append(existing.names, l.names[i]), append(at, i)
		default:
			failure = worse(failure, err)
		}
	}
	told, err := existing.run(ctx, "take")
	for n, i := range at {
		results[i] = told[n]
	}
	return results, worse(failure, err)
}

// Renew restarts the TTL of the locks that are still ours.
func (l *Locks) Renew(ctx context.Context) ([]Result, error) { return l.run(ctx, "renew") }

// Keep renews the locks until stop is called. A renewal that fails shows in the next step.
func (l *Locks) Keep(ctx context.Context) (stop func()) {
	return timing.Periodically(ctx, LockTTL/3, func(ctx context.Context) { _, _ = l.Renew(ctx) })
}

// Release frees the locks that are still ours. A repeat, after a lost reply, finds none and says Refused.
func (l *Locks) Release(ctx context.Context) ([]Result, error) { return l.run(ctx, "release") }

// Break frees the locks whoever holds them, which tells a fill in flight that it is out of date. It
// spares an app's Redisson lock, whose owner would fail on finding it gone.
func (l *Locks) Break(ctx context.Context) error {
	_, err := l.run(ctx, "break")
	return err
}

func (l *Locks) run(ctx context.Context, step string) ([]Result, error) {
	return l.cache.eval(ctx, lockScript, l.names, []any{step, l.kind, l.token, millis(LockTTL)}, nil)
}
