package entries

import (
	"context"
	"crypto/rand"
	_ "embed" // the script
	"time"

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
func (l *Locks) Take(ctx context.Context) ([]Result, error) { return l.run(ctx, "take") }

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
