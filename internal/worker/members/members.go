// Package members finds the keys that a changed row concerns and does not name: the members of its family, and
// the keys that spell its id otherwise.
//
// It listens to each primary's feed of written keys and then scans that primary once, which leaves every name in an
// index in memory. Where it cannot listen, or the names take too much memory, all changed families share one scan.
package members

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

const (
	// pageSize is how many keys share a pipeline. Apps' commands wait behind it, so it is small.
	pageSize = 500
	// The waits before the index is tried again, where listening is denied and where it was full.
	deniedWait = time.Minute
	fullWait   = 10 * time.Minute
)

var (
	errFull    = errors.New("the index is full")
	errRestart = errors.New("the primaries, or their data, have been replaced")
)

// Options is what a Finder works with.
type Options struct {
	Store     *redisconn.Store
	Keyspaces keyspace.Set
	Log       hclog.Logger
	MaxBytes  int     // of the index
	MaxDuty   float64 // the share of a primary's time that a scan may take

	// Scan passes visit every key of every primary that matches a pattern, a page at a time.
	Scan func(ctx context.Context, match string, visit func(keys []string) error) error
	// SomeExpire reports whether any of a keyspace's keys has been seen with a TTL, and NoteExpiring says that one has.
	SomeExpire   func(*keyspace.Keyspace) bool
	NoteExpiring func(context.Context, *keyspace.Keyspace)
}

// Finder finds the members of some keyspaces' families. It is safe for concurrent use.
type Finder struct {
	opts  Options
	cache *entries.Cache
	index *index
	scans sharedScan
	match string // the pattern of every scan

	wanted func(ks *keyspace.Keyspace, key string) bool // in the index
	limit  func() *rate.Limiter                         // for a new listener

	mu sync.Mutex
	// watched has nil for each primary whose keys are all in the index, and the failure for one that cannot be reached.
	// It lacks those that are being scanned.
	watched  map[redisconn.Shard]error
	fallback error // why scans stand in for the index; nil if they do not
	surveyed bool  // a scan has shown whether any members have TTLs
	restart  context.CancelCauseFunc
}

// New returns a Finder. It finds nothing until Run is called.
func New(opts Options) *Finder {
	return &Finder{
		opts: opts, cache: entries.New(opts.Store.Client, opts.Store.Now), index: newIndex(opts.MaxBytes),
		watched: map[redisconn.Shard]error{}, restart: func(error) {}, match: entries.Pattern(opts.Keyspaces),
		wanted: (*keyspace.Keyspace).Covers, limit: func() *rate.Limiter { return nil },
	}
}

func (f *Finder) locked(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	work()
}

// Restart has the index built anew, since a primary's data has been replaced. Redis names no keys then.
func (f *Finder) Restart() { f.locked(func() { f.restart(errRestart) }) }

// Run keeps the index until ctx ends.
func (f *Finder) Run(ctx context.Context) {
	for ctx.Err() == nil && len(f.opts.Keyspaces) > 0 {
		err := f.keepIndex(ctx)
		if ctx.Err() != nil || errors.Is(err, errRestart) {
			continue
		}
		cause, wait := problem.New("%v; allow what docs/access.md lists for a family", err), deniedWait
		switch {
		case errors.Is(err, errFull):
			cause, wait = problem.New("their names take over %d MB; raise scan.max_index_mb", f.opts.MaxBytes>>20), fullWait
		case errors.Is(err, redisconn.ErrUnsafeFeed):
			cause = problem.Of(err)
		}
		f.locked(func() { f.fallback = cause })
		health.Warn(f.opts.Log, 2*wait, slowly, "because", cause)
		_ = loop.Sleep(ctx, wait)
	}
	health.Resolve(f.opts.Log, slowly)
}

const slowly = "the members of changed families are found by SCAN, which is slow"

// keepIndex fills the index and keeps it up, until the primaries change or it cannot be kept. It leaves it empty.
func (f *Finder) keepIndex(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	f.locked(func() { f.restart = end })
	shards := f.opts.Store.Shards()
	var wg sync.WaitGroup
	for _, sh := range shards {
		wg.Go(func() {
			for ctx.Err() == nil {
				err := loop.Guard(f.opts.Log, func() error { return f.watch(ctx, sh) })
				if errors.Is(err, redisconn.ErrNoTracking) || errors.Is(err, redisconn.ErrUnsafeFeed) || errors.Is(err, redisconn.ErrBusy) {
					end(err)
				}
				if ctx.Err() == nil {
					f.note(sh, fmt.Errorf("listening to redis %s: %w", sh.Addr, err))
				}
				_ = loop.Sleep(ctx, loop.Tick/4)
			}
		})
	}
	wg.Go(func() { f.keepVerifying(ctx) })
	for loop.Sleep(ctx, loop.Tick/4) == nil {
		if f.index.isFull() {
			end(errFull)
		} else if !slices.Equal(shards, f.opts.Store.Shards()) {
			end(errRestart)
		}
	}
	wg.Wait()
	f.locked(func() { clear(f.watched) }) // first, so that nobody takes the empty index for a complete one
	f.index.clear()
	return context.Cause(ctx)
}

// watch listens to a primary and then scans it, so that each key is found in one way or the other. It returns once either fails.
func (f *Finder) watch(ctx context.Context, sh redisconn.Shard) error {
	var scanning sync.WaitGroup
	defer scanning.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	return f.opts.Store.Listen(ctx, sh, redisconn.Listener{
		Keyspaces: f.opts.Keyspaces,
		Limit:     f.limit(),
		Began:     func() { scanning.Go(func() { end(f.keepScanned(ctx, sh)) }) },
		Heard:     func(key string) { f.eachName(key, f.index.heard) },
	})
}

// eachName visits a key once for each keyspace that wants it in the index.
func (f *Finder) eachName(key string, visit func(name)) {
	for _, ks := range f.opts.Keyspaces {
		if f.wanted(ks, key) {
			visit(name{ks, key})
		}
	}
}

// keepScanned scans a primary, and again whenever slots have moved: their keys may have left another primary before
// its scan came to them, and not every way of moving a key is heard.
func (f *Finder) keepScanned(ctx context.Context, sh redisconn.Shard) error {
	f.locked(func() { delete(f.watched, sh) })
	for scanned := ""; ctx.Err() == nil; _ = loop.Sleep(ctx, loop.Tick) {
		layout := f.opts.Store.Layout()
		if layout == scanned {
			continue
		}
		if err := f.scan(ctx, sh); err != nil {
			return err
		}
		scanned = layout
		f.note(sh, nil)
	}
	return ctx.Err()
}

// note records that a primary has been scanned, or has failed.
func (f *Finder) note(sh redisconn.Shard, failure error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watched[sh] = failure
	anyScanned := slices.Contains(slices.Collect(maps.Values(f.watched)), nil)
	if anyScanned && len(f.watched) == len(f.opts.Store.Shards()) && !f.index.isFull() {
		f.fallback, f.surveyed = nil, true
		health.Resolve(f.opts.Log, slowly)
	}
}

// scan adds a primary's keys to the index.
func (f *Finder) scan(ctx context.Context, sh redisconn.Shard) error {
	pace := loop.Pacer{Duty: f.opts.MaxDuty}
	for page, err := range entries.Scan(ctx, f.opts.Store.Node(sh.Addr), f.match, 0) {
		began := time.Now()
		if err == nil {
			err = f.survey(ctx, page.Keys)
		}
		if err != nil {
			return err
		}
		busy := page.Took + time.Since(began)
		for _, key := range page.Keys {
			f.eachName(key, f.index.add)
		}
		if err := pace.Rest(ctx, busy); err != nil {
			return err
		}
	}
	return nil
}

// survey looks for a member with a TTL among some keys, for each keyspace that has shown none. The gate needs to know.
func (f *Finder) survey(ctx context.Context, keys []string) error {
	var names []name
	for _, ks := range f.opts.Keyspaces {
		for i := 0; i < len(keys) && !f.opts.SomeExpire(ks); i++ {
			if ks.Covers(keys[i]) {
				names = append(names, name{ks, keys[i]})
			}
		}
	}
	return f.lookUp(ctx, names, func(name) {})
}

// keepVerifying drops the names that were heard because their keys went, until ctx ends.
func (f *Finder) keepVerifying(ctx context.Context) {
	pace := loop.Pacer{Duty: f.opts.MaxDuty}
	for loop.Sleep(ctx, loop.Tick/4) == nil {
		for more := true; more && ctx.Err() == nil; {
			began, names := time.Now(), f.index.toVerify(pageSize)
			more = len(names) == pageSize
			_ = f.lookUp(ctx, names, f.index.drop) // a name too many does no harm, and the shard's probe reports the failure
			_ = pace.Rest(ctx, time.Since(began))
		}
	}
}

// lookUp notes the keyspaces in which some of the keys expire, and passes on those that are absent.
func (f *Finder) lookUp(ctx context.Context, names []name, absent func(name)) error {
	keys := make([]string, len(names))
	for i, n := range names {
		keys[i] = n.key
	}
	return f.cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		switch n := names[i]; {
		case ttl == entries.NoKey:
			absent(n)
		case ttl != entries.NoTTL && !f.opts.SomeExpire(n.ks):
			f.opts.NoteExpiring(ctx, n.ks)
		}
	})
}
