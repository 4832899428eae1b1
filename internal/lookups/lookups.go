// Package lookups works out the apps' hit rate. Redis counts every client's hits and misses together, and
// a sweep alone can outnumber the apps, so each Stoker process counts its own and they are taken off.
package lookups

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/store"
)

// Counts is a number of lookups, as keyspace_hits and keyspace_misses count them.
type Counts struct{ Hits, Misses int64 }

// Plus returns the sum of two counts.
func (c Counts) Plus(d Counts) Counts { return Counts{c.Hits + d.Hits, c.Misses + d.Misses} }

// Own is a redis.Hook that counts one process's lookups on each shard.
type Own struct {
	store atomic.Pointer[store.Store]

	sharing  sync.Mutex // so that a total never lacks what another call has taken from unshared
	mu       sync.Mutex
	unshared map[store.Shard]Counts
}

// Attach starts the counting, once the store that has the hook is connected.
func (o *Own) Attach(s *store.Store) {
	o.unshared = map[store.Shard]Counts{}
	o.store.Store(s)
}

// DialHook implements redis.Hook.
func (o *Own) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook implements redis.Hook.
func (o *Own) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		cmd.SetErr(err) // which go-redis does only after the hooks
		o.count([]redis.Cmder{cmd})
		return err
	}
}

// ProcessPipelineHook implements redis.Hook.
func (o *Own) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		defer o.count(cmds)
		return next(ctx, cmds)
	}
}

func (o *Own) count(cmds []redis.Cmder) {
	s := o.store.Load()
	if s == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	var previous redis.Cmder
	for _, cmd := range cmds {
		if key, n := cost(cmd, previous); n != (Counts{}) {
			sh := s.ShardOf(key)
			o.unshared[sh] = o.unshared[sh].Plus(n)
		}
		previous = cmd
	}
}

// share adds what was counted on a shard to all processes' total, and returns that.
func (o *Own) share(ctx context.Context, sh store.Shard) (Counts, error) {
	o.sharing.Lock()
	defer o.sharing.Unlock()
	o.mu.Lock()
	n := o.unshared[sh]
	delete(o.unshared, sh)
	o.mu.Unlock()

	key, pipe := sh.Key("lookups"), o.store.Load().Client.Pipeline()
	hits, misses := pipe.HIncrBy(ctx, key, "hits", n.Hits), pipe.HIncrBy(ctx, key, "misses", n.Misses)
	pipe.PExpire(ctx, key, time.Hour)
	if _, err := pipe.Exec(ctx); err != nil {
		return Counts{}, fmt.Errorf("recording our own lookups on %s: %w", sh.Addr, err)
	}
	return Counts{hits.Val(), misses.Val()}, nil
}

const shareEvery = time.Second / 2

// Share tells the other processes of this one's lookups, twice a second until stop is called and once
// more then. What Redis does not take is counted as the apps'.
func (o *Own) Share(ctx context.Context) (stop func()) {
	all := func(ctx context.Context) {
		s := o.store.Load()
		for _, sh := range s.Shards() {
			if !s.Down(sh.Key("lookups")) {
				_, _ = o.share(ctx, sh)
			}
		}
	}
	sharing, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for loop.Sleep(sharing, shareEvery) == nil {
			all(ctx)
		}
	})
	return func() {
		cancel()
		wg.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), shareEvery) // a daemon stops by ending ctx
		defer cancel()
		all(last)
	}
}

// Meter follows the apps' lookups on one shard. It is for one goroutine.
type Meter struct {
	own   *Own
	shard store.Shard

	primed    bool
	all, ours Counts // at the last reading
	owed      Counts
}

// Meter returns a Meter whose first reading is zero.
func (o *Own) Meter(sh store.Shard) *Meter { return &Meter{own: o, shard: sh} }

// Read returns the apps' lookups since the last reading.
func (m *Meter) Read(ctx context.Context) (apps Counts, err error) {
	info, infoErr := store.ReadInfo(ctx, m.own.store.Load().Node(m.shard.Addr), "stats")
	all := Counts{info.Int("keyspace_hits"), info.Int("keyspace_misses")}
	ours, shareErr := m.own.share(ctx, m.shard)
	err = cmp.Or(infoErr, shareErr)
	// Either count starts again after a restart, a flush or CONFIG RESETSTAT.
	if m.primed && err == nil && all.Hits+all.Misses >= m.all.Hits+m.all.Misses && ours.Hits+ours.Misses >= m.ours.Hits+m.ours.Misses {
		apps.Hits = settle(&m.owed.Hits, all.Hits-m.all.Hits-(ours.Hits-m.ours.Hits))
		apps.Misses = settle(&m.owed.Misses, all.Misses-m.all.Misses-(ours.Misses-m.ours.Misses))
	}
	m.primed, m.all, m.ours = err == nil, all, ours
	return apps, err
}

// settle keeps a difference from being negative. That happens when lookups of ours were on their way at
// one reading and are shared by the next, so the shortfall is carried. A little is forgiven each time,
// or the error in the cost of bookkeeping would pile up on an idle cache.
func settle(owed *int64, difference int64) int64 {
	const forgiven = 5
	net := difference - *owed
	*owed = max(-net-forgiven, 0)
	return max(net, 0)
}
