package members

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// Spellings finds the keys that spell an id otherwise than its row does. It indexes only the keys whose ids are not
// folded, which in most caches are none. Every followed keyspace needs it and few gain by it, so no change ever waits for it.
// The ids that change while the index may lack keys are gone through again after the next scan. Otherwise:
//  1. a row changes while no daemon runs;
//  2. a daemon starts, and has made all its checks of that row before its scan comes to the key;
//  3. the key stays old, since no audit can compare it with a row.
type Spellings struct {
	finder *Finder
	missed *missed
	check  Check
}

// Check has some keys checked whose rows have changed.
type Check func(ctx context.Context, ks *keyspace.Keyspace, keys []string) error

// NewSpellings returns a Spellings. It needs none of the functions among the options.
func NewSpellings(opts Options, check Check) Spellings {
	// More are a bulk update's own, and hearing them would only slow it down.
	const perSecond, atOnce = 10_000, 20_000
	opts.SomeExpire = func(*keyspace.Keyspace) bool { return true } // so that no scan looks for a TTL
	f := New(opts)
	f.limit = func() *rate.Limiter { return rate.NewLimiter(perSecond, atOnce) }
	f.wanted = func(ks *keyspace.Keyspace, key string) bool {
		_, differs := ks.Keys.FoldKey(key)
		return differs && ks.Covers(key)
	}
	return Spellings{f, &missed{}, check}
}

// Run keeps the index until ctx ends. While it cannot listen, it scans now and then.
func (s Spellings) Run(ctx context.Context) {
	f, logged := s.finder, false
	if len(f.opts.Keyspaces) == 0 {
		return
	}
	defer loop.Background(ctx, s.keepCatchingUp)()
	for ctx.Err() == nil {
		err := f.keepIndex(ctx)
		if ctx.Err() != nil || errors.Is(err, errRestart) {
			continue
		}
		wait := fullWait
		if errors.Is(err, redisconn.ErrBusy) {
			wait = time.Minute
		} else if !logged {
			logged = true
			f.opts.Log.Info("a key that spells its id in capitals or with zeros in front, unlike its row, is followed only once a scan has found it", "because", err)
		}
		changed, scanned := s.missed.take(), true // those that change during the scan wait for the next
		for _, sh := range f.opts.Store.Shards() {
			scanned = f.scan(ctx, sh) == nil && scanned // the shard's probe reports a failure
		}
		if s.catchUp(ctx, changed) != nil || !scanned {
			s.missed.putBack(changed)
		}
		_ = loop.Sleep(ctx, wait)
		f.index.clear()
	}
}

func (s Spellings) isComplete() bool { return s.finder.complete(s.finder.opts.Store.Shards()) == nil }

// keepCatchingUp goes through the missed ids whenever the index is complete, until ctx ends.
func (s Spellings) keepCatchingUp(ctx context.Context) {
	for loop.Sleep(ctx, loop.Tick) == nil {
		if !s.isComplete() {
			continue
		}
		if changed := s.missed.take(); s.catchUp(ctx, changed) != nil || !s.isComplete() {
			s.missed.putBack(changed)
		}
	}
}

// catchUp has the other spellings of some ids checked. The refresher reports what fails.
func (s Spellings) catchUp(ctx context.Context, changed idSets) (failure error) {
	for ks, ids := range changed {
		var keys []string
		for id := range ids.all() {
			keys = append(keys, s.indexed(ks, id)...)
		}
		failure = cmp.Or(failure, spread(ctx, distinct(keys), func(part []string) error { return s.check(ctx, ks, part) }))
	}
	return failure
}

// Restart is Finder.Restart.
func (s Spellings) Restart() { s.finder.Restart() }

// Others returns what gives the keys that may spell an id otherwise than its own key does. That is for one batch of ids.
func (s Spellings) Others(ks *keyspace.Keyspace) func(id string) []string {
	complete := s.isComplete()
	anyIndexed := s.finder.index.count(ks) > 0
	return func(id string) (keys []string) {
		if !complete {
			s.missed.add(ks, id)
		}
		if anyIndexed {
			keys = s.indexed(ks, id)
		}
		if folded := ks.Keys.Fold(id); folded != id && ks.Covers(ks.Key(folded)) {
			keys = append(keys, ks.Key(folded))
		}
		return keys
	}
}

func (s Spellings) indexed(ks *keyspace.Keyspace, id string) []string {
	keys, _ := s.finder.index.members(ks, id, math.MaxInt)
	return slices.DeleteFunc(keys, func(key string) bool { return key == ks.Key(id) })
}
