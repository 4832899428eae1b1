// Package scanner finds the entries that are coming due. It sweeps each primary with SCAN, hands on what is
// due, and sets a timer for every entry that will expire before the next sweep could see it. Between visits it
// hears of what apps write, so that the sweep can be slow while no entry can lack its timer.
package scanner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/idle"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/timers"
)

// Options is what a Scanner works with.
type Options struct {
	Store     *redisconn.Store
	Keyspaces keyspace.Set

	Interval time.Duration // from the start of one sweep to the start of the next, at least
	MaxDuty  float64       // the share of a node's time that reading may take
	// Adaptive lets sweeps slow down while no entry can lack its timer.
	Adaptive bool

	// Due takes keys that are about to expire. It may block, which slows the sweep.
	Due func(ctx context.Context, ks *keyspace.Keyspace, keys []string)
	// Timers takes those that expire later.
	Timers *timers.Scheduler
	// Read, unless it is nil, returns what is handed each entry of a keyspace that a sweep reads. That must not wait.
	Read func(sh redisconn.Shard, ks *keyspace.Keyspace) func(key string, e entries.Entry)
	// Sampled, unless nil, is given the last sweep's counts now and then during a slow one, with the coming
	// expiries estimated anew.
	Sampled func(ctx context.Context, sh redisconn.Shard, last Result)
}

// Result is what one sweep of a shard saw of each keyspace.
type Result struct {
	Ended     time.Time // on Redis's clock
	Took      time.Duration
	Keyspaces map[keyspace.Label]*keystats.Stats
	// Cycle is how long sweeps now take to visit every key, if they have slowed down; otherwise 0.
	Cycle time.Duration
}

// Scanner sweeps any number of shards, each from one goroutine at a time.
type Scanner struct {
	opts   Options
	heard  *heard
	cache  *entries.Cache
	idle   *idle.Reader
	shards sync.Map // tag → *shard
}

// New returns a Scanner.
func New(opts Options) *Scanner {
	return &Scanner{opts: opts, heard: newHeard(opts.Keyspaces), cache: entries.New(opts.Store.Client, opts.Store.Now), idle: idle.NewReader(opts.Store)}
}

// shard is what one sweep leaves for the next, and shares with the listener.
type shard struct {
	last      *record // nil until a sweep has ended
	locks     lockWatch
	recounted time.Time // when a finding other than a late entry last started a sweep

	// hurry is set when an entry may lack its timer, and cleared when a sweep at full pace begins.
	hurry    atomic.Bool
	listener atomic.Pointer[listener] // nil while writes are not heard
	writes   *rate.Limiter

	pacing sync.Mutex
	pacer  loop.Pacer
}

func (s *Scanner) shard(sh redisconn.Shard) *shard {
	stored, _ := s.shards.LoadOrStore(sh.Tag, &shard{pacer: loop.Pacer{Duty: s.opts.MaxDuty}, writes: rate.NewLimiter(writesPerSecond, writesAtOnce)})
	return stored.(*shard)
}

// rest keeps the sweep and the listener together within MaxDuty.
func (sh *shard) rest(ctx context.Context, busy time.Duration) error {
	sh.pacing.Lock()
	defer sh.pacing.Unlock()
	return sh.pacer.Rest(ctx, busy)
}

// Forget drops what is known of a shard that is no longer ours to sweep.
func (s *Scanner) Forget(sh redisconn.Shard) {
	s.shards.Delete(sh.Tag)
	s.opts.Timers.Forget(sh)
}

// HurryShard is Hurry for one shard.
func (s *Scanner) HurryShard(sh redisconn.Shard) { s.shard(sh).hurry.Store(true) }

// Hurry has every key visited at full pace. It is for when due entries have been given up, and have no timer.
func (s *Scanner) Hurry() {
	for _, sh := range s.shards.Range {
		sh.(*shard).hurry.Store(true)
	}
}
