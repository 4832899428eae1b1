// Package timers hands entries on just before they expire. The scanner, the refresher and the keeper of
// hot keys all tell it of the expiries that they see.
package timers

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	// room bounds the bytes of all timers together: some 9 million with small integer ids, or a million with UUIDs.
	room = 48 << 20

	// The bounds of Reach.
	shortestReach = 10 * time.Second
	longestReach  = 365 * 24 * time.Hour

	// The keys of a slot are handed on in a portion each portionEvery, of leastPortion or more. Redis serves nobody
	// else while it runs a batch's commands, so many small batches delay apps less than a few large ones.
	portionEvery = 100 * time.Millisecond
	leastPortion = 50

	// Retries are spread out to about retriesPerSecond, and over at least shortestRetry unless the caller needs them sooner.
	retriesPerSecond = 1000
	shortestRetry    = 4 * time.Second
)

// Scheduler holds a timer for each entry that the next sweep might reach too late. It is safe for
// concurrent use.
type Scheduler struct {
	store   *redisconn.Store
	dropped func(*keyspace.Keyspace)
	room    int64

	wheels   map[*keyspace.Keyspace]*wheel
	used     usage
	horizons sync.Map // a shard's tag → time.Duration

	resizing sync.Mutex
	reach    atomic.Int64 // a time.Duration
}

// New returns a Scheduler that tells dropped of each key for which it has no room. Its timers fire once
// Run is called.
func New(store *redisconn.Store, keyspaces keyspace.Set, dropped func(*keyspace.Keyspace)) *Scheduler {
	s := &Scheduler{store: store, dropped: dropped, room: room, wheels: map[*keyspace.Keyspace]*wheel{}}
	s.reach.Store(int64(longestReach))
	for _, ks := range keyspaces {
		if !ks.AppWrites() { // or else nothing comes due
			s.wheels[ks] = newWheel(ks.Timing.Lead()/5, &s.used)
		}
	}
	return s
}

// Cover says how far ahead a shard's entries need timers. Entries on other shards get none.
func (s *Scheduler) Cover(sh redisconn.Shard, horizon time.Duration) {
	s.horizons.Store(sh.Tag, horizon)
}

// Forget undoes Cover.
func (s *Scheduler) Forget(sh redisconn.Shard) { s.horizons.Delete(sh.Tag) }

// Reach returns how far ahead there is room for timers, whatever Cover has said. It falls when they run out of room.
func (s *Scheduler) Reach() time.Duration { return time.Duration(s.reach.Load()) }

// Extend doubles Reach if there is room to spare. The timers that this allows are missing until a sweep has set them.
func (s *Scheduler) Extend() {
	s.resizing.Lock()
	defer s.resizing.Unlock()
	if s.used.bytes.Load() < s.room/2 {
		s.reach.Store(int64(min(2*s.Reach(), longestReach)))
	}
}

// Expires sets a timer for an entry, if it needs one.
func (s *Scheduler) Expires(ks *keyspace.Keyspace, key string, expiry time.Time) {
	horizon, covered := s.horizons.Load(s.store.ShardOf(key).Tag)
	if !covered || ks.AppWrites() { // which can still have a hot key from earlier settings
		return
	}
	at, now := expiry.Add(-ks.Timing.Lead()-s.wheels[ks].step), s.store.Now() // a step early, since a slot takes a step to fire
	if at.Sub(now) < min(horizon.(time.Duration), s.Reach()) {
		s.set(ks, key, at, now)
	}
}

// Retry has keys handed on again within some time: those that came due and were not refreshed. The wait
// grows with the number of timers, up to longest.
func (s *Scheduler) Retry(ks *keyspace.Keyspace, keys []string, longest time.Duration) {
	period := min(max(time.Duration(s.Len())*time.Second/retriesPerSecond, shortestRetry), longest, s.Reach())
	now := s.store.Now()
	for _, key := range keys {
		if _, covered := s.horizons.Load(s.store.ShardOf(key).Tag); covered {
			s.set(ks, key, s.wheels[ks].turnOf(key, period, now), now)
		}
	}
}

func (s *Scheduler) set(ks *keyspace.Keyspace, key string, at, now time.Time) {
	if s.used.bytes.Load() >= s.room && !s.makeRoom(now) {
		s.dropped(ks)
		return
	}
	if id, ok := ks.Keys.ID(key); ok && at.Sub(now) <= s.Reach() {
		s.wheels[ks].add(id, at, now)
	}
}

// makeRoom gives up the timers that are furthest ahead, which a later sweep can set again.
func (s *Scheduler) makeRoom(now time.Time) bool {
	s.resizing.Lock()
	defer s.resizing.Unlock()
	for s.used.bytes.Load() > s.room/8*7 && s.Reach() > shortestReach {
		reach := max(s.Reach()/8*7, shortestReach)
		s.reach.Store(int64(reach))
		for _, w := range s.wheels {
			w.dropAfter(now.Add(reach))
		}
	}
	return s.used.bytes.Load() < s.room
}

// Len returns how many timers are set. One that was set twice may count twice.
func (s *Scheduler) Len() int { return int(s.used.timers.Load()) }

// Run passes the keys whose timers fire to due, until ctx ends.
func (s *Scheduler) Run(ctx context.Context, due func(ctx context.Context, ks *keyspace.Keyspace, keys []string)) {
	var wg sync.WaitGroup
	for ks, w := range s.wheels {
		// One goroutine each, because due may block on one keyspace's backlog.
		wg.Go(func() {
			for loop.Sleep(ctx, portionEvery) == nil {
				for keys := range w.fire(s.store.Now(), ks.Key) {
					due(ctx, ks, keys)
				}
			}
		})
	}
	wg.Wait()
}

// Inherit copies the timers of the Scheduler that this one replaces, for the keyspaces whose names it has
// too. Without them, entries would be late until the first sweep came round to them.
func (s *Scheduler) Inherit(old *Scheduler, now time.Time) {
	keyspaces := keyspace.Set(slices.Collect(maps.Keys(s.wheels)))
	for was, w := range old.wheels {
		if ks := keyspaces.Named(was.Label); ks != nil {
			// If a time is early for a new TTL, the refresher sets another.
			w.each(func(id string, at time.Time) { s.set(ks, was.Key(id), at, now) })
		}
	}
}
