// Package scanner finds the entries that are coming due. It sweeps each primary with SCAN, hands on what is
// due, and sets a timer for every entry that will expire before the next sweep could see it.
package scanner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/loop"
	"github.com/cache-stoker/stoker/internal/worker/timers"
)

// Options is what a Scanner works with.
type Options struct {
	Store     *redisconn.Store
	Keyspaces keyspace.Set

	Interval time.Duration // from the start of one sweep to the start of the next, at least
	MaxDuty  float64       // the share of a node's time that a sweep may take

	// Due takes keys that are about to expire. It may block, which slows the sweep.
	Due func(ctx context.Context, ks *keyspace.Keyspace, keys []string)
	// Timers takes those that expire later.
	Timers *timers.Scheduler
}

// Scanner sweeps any number of shards, each from one goroutine at a time.
type Scanner struct {
	opts   Options
	cache  *entries.Cache
	shards sync.Map // tag → *shard
}

// New returns a Scanner.
func New(opts Options) *Scanner {
	return &Scanner{opts: opts, cache: entries.New(opts.Store.Client, opts.Store.Now)}
}

// Forget drops what is known of a shard that is no longer ours to sweep.
func (s *Scanner) Forget(sh redisconn.Shard) {
	s.shards.Delete(sh.Tag)
	s.opts.Timers.Forget(sh)
}

// pageSize is how many keys one SCAN visits. Apps' commands wait behind a page, so it is small.
const pageSize = 250

// pageTries is how often a page may time out before its sweep fails.
const pageTries = 3

// shard is what one sweep leaves for the next.
type shard struct {
	cycle time.Duration // the time between two visits to a key, measured or projected
	locks lockWatch
}

// horizon is how far ahead entries need a timer, with room for a sweep that runs slower than the last.
func (sh *shard) horizon() time.Duration { return sh.cycle*3/2 + 3*time.Second }

// Sweep visits every key of one shard once, and returns what it saw of each keyspace.
// A cursor means nothing to another server, so a sweep that fails is begun again, never resumed.
func (s *Scanner) Sweep(ctx context.Context, target redisconn.Shard) (map[keyspace.Label]*keystats.Stats, error) {
	stored, _ := s.shards.LoadOrStore(target.Tag, &shard{})
	w := sweep{Scanner: s, target: target, shard: stored.(*shard), seen: map[keyspace.Label]*keystats.Stats{}}
	var prefixes []string
	for _, ks := range s.opts.Keyspaces {
		w.seen[ks.Label] = keystats.New(cmp.Or(ks.Timing.TTL+ks.Timing.Jitter, keystats.DefaultSpan))
		prefixes = append(prefixes, ks.Keys.Prefix(), ks.Locks().Prefix())
	}
	node, match := s.opts.Store.Node(target.Addr), keyspace.Glob(prefixes...)
	size, err := node.DBSize(ctx).Result()
	if err != nil {
		return nil, fmt.Errorf("sweeping %s: %w", target.Addr, err)
	}

	last := max(w.shard.cycle, s.opts.Interval)
	w.setCycle(last)
	start, pace := time.Now(), loop.Pacer{Duty: s.opts.MaxDuty}
	for cursor, visited := uint64(0), int64(pageSize); ; visited += pageSize {
		w.waited = 0
		if cursor, err = w.page(ctx, node, match, cursor); err != nil {
			return nil, fmt.Errorf("sweeping %s: %w", target.Addr, err)
		}
		w.handOn(ctx)
		if err := pace.Rest(ctx, w.waited); err != nil {
			return nil, err
		}
		if cursor == 0 {
			break
		}
		// Without this, the first sweep of a large cache would set timers for one interval only.
		projected := time.Duration(float64(time.Since(start)) * max(1, float64(size)/float64(visited)))
		w.setCycle(max(last, projected))
	}
	w.setCycle(max(time.Since(start), s.opts.Interval))
	w.shard.locks.turn()
	for _, c := range w.seen {
		c.Taken = s.opts.Store.Now()
	}
	return w.seen, nil
}

type sweep struct {
	*Scanner
	target redisconn.Shard
	shard  *shard
	seen   map[keyspace.Label]*keystats.Stats
	due    map[*keyspace.Keyspace][]string
	// counted has the page's keys that need no second look if the page is tried again.
	counted map[string]bool
	// waited is the page's time in round trips. The time spent parsing its entries is not Redis's.
	waited time.Duration
}

func (w *sweep) setCycle(cycle time.Duration) {
	w.shard.cycle = cycle
	w.opts.Timers.Cover(w.target, w.shard.horizon())
}

// page visits the keys at a cursor, and returns the next. It bears with a stall: a long sweep that
// began again after each one would never reach its last keys.
func (w *sweep) page(ctx context.Context, node redis.Cmdable, match string, cursor uint64) (next uint64, err error) {
	w.due, w.counted = map[*keyspace.Keyspace][]string{}, make(map[string]bool, len(w.counted))
	for range pageTries {
		var keys []string
		began := time.Now()
		keys, next, err = node.Scan(ctx, cursor, match, pageSize).Result()
		w.waited += time.Since(began)
		if err == nil {
			err = w.visit(ctx, keys)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return next, err
}

// visit reads one page of keys.
func (w *sweep) visit(ctx context.Context, keys []string) error {
	owned, locks := map[*keyspace.Keyspace][]string{}, map[*keyspace.Keyspace][]string{}
	for _, key := range keys {
		if w.counted[key] {
			continue
		}
		if ks, _ := w.opts.Keyspaces.Owner(key); ks != nil {
			owned[ks] = append(owned[ks], key)
		} else if ks, isLock := w.neighbour(key); isLock {
			locks[ks] = append(locks[ks], key)
		} else if ks != nil {
			w.seen[ks.Label].Foreign++
			w.counted[key] = true
		}
	}
	now := w.opts.Store.Now()
	for ks, keys := range owned {
		c, dueBy := w.seen[ks.Label], now.Add(ks.Timing.Lead())
		err := w.cache.Timed(&w.waited).Count(ctx, &ks.Format, keys, func(i int, e entries.Entry) bool {
			c.Count(keys[i], e.Entry, now)
			w.counted[keys[i]] = true
			switch {
			case e.Form != codec.Envelope:
			case e.Expiry.After(dueBy):
				w.opts.Timers.ExpiresWithin(now.Add(w.shard.horizon()), ks, keys[i], e.Expiry)
			default:
				w.due[ks] = append(w.due[ks], keys[i])
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	defer func(began time.Time) { w.waited += time.Since(began) }(time.Now())
	for ks, names := range locks {
		if err := w.shard.locks.inspect(ctx, w.opts.Store.Client, names, w.seen[ks.Label]); err != nil {
			return err
		}
		for _, name := range names {
			w.counted[name] = true
		}
	}
	return nil
}

// neighbour returns the keyspace that a key which is no entry belongs with: as its lock, or by its prefix.
func (w *sweep) neighbour(key string) (nearest *keyspace.Keyspace, isLock bool) {
	for _, ks := range w.opts.Keyspaces {
		if _, ok := ks.Locks().ID(key); ok {
			return ks, true
		}
		if !ks.Keys.Single() && strings.HasPrefix(key, ks.Keys.Prefix()) {
			nearest = ks
		}
	}
	return nearest, false
}

func (w *sweep) handOn(ctx context.Context) {
	for ks, keys := range w.due {
		w.opts.Due(ctx, ks, keys)
	}
}
