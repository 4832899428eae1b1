// Package entries holds the Redis steps that the write protocols are made of: read, lock,
// compare-and-set, set-if-absent and delete, each over a batch of keys.
//
// Nothing here sends GET or HGETALL for an entry, not even from a script. The access sampler counts those, so using GETRANGE
// and HRANDFIELD keeps every instance's own reads out of its counts, and also bounds what an oversize value can cost.
package entries

import (
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Cache runs the steps on one deployment.
type Cache struct {
	rdb     redis.UniversalClient
	now     func() time.Time
	slotted *atomic.Bool // whether a command must keep to one hash slot
	waited  *time.Duration
}

// New returns a Cache that dates plain entries by the given clock.
func New(rdb redis.UniversalClient, now func() time.Time) *Cache {
	c := &Cache{rdb: rdb, now: now, slotted: &atomic.Bool{}}
	_, oneAddress := rdb.(*redis.Client)
	c.slotted.Store(!oneAddress)
	return c
}

// Timed returns a Cache, for one goroutine, whose Read adds the time of its round trips to total.
func (c Cache) Timed(total *time.Duration) *Cache {
	c.waited = total
	return &c
}

// Gone is what a script answers for a key that it looked up twice and did not find. Callers see Refused.
const Gone int64 = 4

// Result is how a step went for one key.
type Result int8

// The results. The scripts return the same numbers.
const (
	Unknown Result = iota // no answer came, so the step may or may not have happened
	Done
	Refused // the step's condition did not hold
	Stuck   // refused, by a lock that has no TTL
)

// millis rounds a TTL up, so that a positive one never becomes zero, which means none.
func millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }
