// Package scanner finds the entries that are coming due. It sweeps each primary with SCAN, keeps a timer
// for every entry that will expire before the next sweep could see it, and hands each on just in time.
package scanner

import (
	"context"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/store"
)

// Options is what a Scanner works with.
type Options struct {
	Store     *store.Store
	Keyspaces keyspace.Set

	Interval time.Duration // from the start of one sweep to the start of the next, at least
	MaxDuty  float64       // the share of a node's time that a sweep may take

	// Due takes keys that are about to expire. It may block, which slows the sweep.
	Due func(ctx context.Context, ks *keyspace.Keyspace, keys []string)
	// Dropped, unless nil, is told of each key that found the timers full.
	Dropped func(ks *keyspace.Keyspace)
}

// Scanner sweeps any number of shards, each from one goroutine at a time.
type Scanner struct {
	opts   Options
	cache  *entries.Cache
	timers *timers
	shards sync.Map // tag → *shard
}

// New returns a Scanner. Its timers fire once Run is called.
func New(opts Options) *Scanner {
	if opts.Dropped == nil {
		opts.Dropped = func(*keyspace.Keyspace) {}
	}
	return &Scanner{opts: opts, cache: entries.New(opts.Store.Client, opts.Store.Now), timers: newTimers(opts.Keyspaces)}
}

// The next sweep can take far longer than the last, as when a prewarm has just filled the cache. So while
// timers are plentiful, they are set this far ahead whatever the last sweep took.
const (
	spareHorizon = 2 * time.Minute
	spareTimers  = timerLimit / 10
)

// Expires sets a timer for an entry, if it is on a shard that this Scanner sweeps and the next sweep
// might reach it too late. That is what keeps entries fresh whose TTL is shorter than a sweep.
func (s *Scanner) Expires(ks *keyspace.Keyspace, key string, expiry time.Time) {
	sh, ok := s.shards.Load(s.opts.Store.ShardOf(key).Tag)
	if !ok {
		return
	}
	horizon := sh.(*shard).horizon()
	if s.Timers() < spareTimers {
		horizon = max(horizon, spareHorizon)
	}
	s.schedule(horizon, ks, key, expiry, s.opts.Store.Now())
}

func (s *Scanner) schedule(horizon time.Duration, ks *keyspace.Keyspace, key string, expiry, now time.Time) {
	at := expiry.Add(-ks.Timing.Lead())
	if at.Sub(now) < horizon && !s.timers.set(ks, key, at) {
		s.opts.Dropped(ks)
	}
}

// Forget ends the care of a shard that is no longer ours to sweep.
func (s *Scanner) Forget(sh store.Shard) { s.shards.Delete(sh.Tag) }

// Timers returns how many timers are set.
func (s *Scanner) Timers() int { return int(s.timers.count.Load()) }

// Run fires timers until ctx ends.
func (s *Scanner) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, ks := range s.opts.Keyspaces {
		// One goroutine each, because Due may block on one keyspace's backlog.
		wg.Go(func() {
			tick := time.NewTicker(slotOf(ks) / 4)
			defer tick.Stop()
			for {
				select {
				case <-ctx.Done():
					return
				case <-tick.C:
				}
				if keys := s.timers.fire(ks, s.opts.Store.Now()); len(keys) > 0 {
					s.opts.Due(ctx, ks, keys)
				}
			}
		})
	}
	wg.Wait()
}
