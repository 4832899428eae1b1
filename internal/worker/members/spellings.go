package members

import (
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
type Spellings struct{ finder *Finder }

// NewSpellings returns a Spellings. It needs none of the functions among the options.
func NewSpellings(opts Options) Spellings {
	// More are a bulk update's own, and hearing them would only slow it down.
	const perSecond, atOnce = 10_000, 20_000
	opts.SomeExpire = func(*keyspace.Keyspace) bool { return true } // so that no scan looks for a TTL
	f := New(opts)
	f.limit = func() *rate.Limiter { return rate.NewLimiter(perSecond, atOnce) }
	f.wanted = func(ks *keyspace.Keyspace, key string) bool {
		_, differs := ks.Keys.FoldKey(key)
		return differs && ks.Covers(key)
	}
	return Spellings{f}
}

// Run keeps the index until ctx ends. While it cannot listen, it scans now and then.
func (s Spellings) Run(ctx context.Context) {
	f, logged := s.finder, false
	for ctx.Err() == nil && len(f.opts.Keyspaces) > 0 {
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
		for _, sh := range f.opts.Store.Shards() {
			_ = f.scan(ctx, sh) // the shard's probe reports a failure
		}
		_ = loop.Sleep(ctx, wait)
		f.index.clear()
	}
}

// Restart is Finder.Restart.
func (s Spellings) Restart() { s.finder.Restart() }

// Others returns the keys that may spell an id otherwise than its own key does.
func (s Spellings) Others(ks *keyspace.Keyspace, id string) (keys []string) {
	if s.finder.index.count(ks) > 0 {
		keys, _ = s.finder.index.members(ks, id, math.MaxInt)
		keys = slices.DeleteFunc(keys, func(key string) bool { return key == ks.Key(id) })
	}
	if folded := ks.Keys.Fold(id); folded != id && ks.Covers(ks.Key(folded)) {
		keys = append(keys, ks.Key(folded))
	}
	return keys
}
