package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/restore"
)

const (
	// A shard asks for a few catch-ups at once, and then for one in each catchUpEvery.
	catchUpBurst = 3
	catchUpEvery = 5 * time.Minute
)

// restore has a shard's deleted keys filled again, until ctx ends.
func (e *Engine) restore(ctx context.Context, log hclog.Logger, sh redisconn.Shard) {
	whole := e.Config.Keyspaces.Where(func(ks *keyspace.Keyspace) bool { return ks.Restore })
	var wg sync.WaitGroup
	// A feed costs Redis a little for each write, so any other keyspace is heard only while it has hot keys. These
	// need no catch-up, since they are also polled.
	withHotKeys := func() keyspace.Set {
		return e.Config.Keyspaces.Where(func(ks *keyspace.Keyspace) bool { return !ks.Restore && len(e.hot.Of(ks).Hot) > 0 })
	}
	wg.Go(func() {
		e.listenForDeletes(ctx, log, sh, withHotKeys, restore.Options{Wanted: e.hot.IsHot, Missed: func(*keyspace.Keyspace, error) {}})
	})
	if len(whole) > 0 {
		c := newCatchUp(e, log)
		opts := restore.Options{Wanted: func(*keyspace.Keyspace, string) bool { return true }, Missed: c.note}
		wg.Go(func() { loop.Repeat(ctx, log, loop.Tick/4, c.request) })
		wg.Go(func() { c.afterHolds(ctx, whole) })
		wg.Go(func() { e.listenForDeletes(ctx, log, sh, func() keyspace.Set { return whole }, opts) })
	}
	wg.Wait()
}

// catchUp makes up for missed deletes. They leave no trace, so only a prewarm can find the keys.
type catchUp struct {
	*Engine
	log    hclog.Logger
	pace   *rate.Limiter
	missed sync.Map // keyspace → *gap
}

// gap is a time from which on deletes may have been missed.
type gap struct {
	since time.Time
	why   error
}

func newCatchUp(e *Engine, log hclog.Logger) *catchUp {
	return &catchUp{Engine: e, log: log, pace: rate.NewLimiter(rate.Every(catchUpEvery), catchUpBurst)}
}

func (c *catchUp) note(ks *keyspace.Keyspace, why error) {
	if ks.Prewarm != nil {
		c.missed.Store(ks, &gap{c.Store.Now(), why})
	} else if c.spaces[ks].firstTime("no prewarm to catch up with") {
		c.logOf(ks).Named("restore").Warn("cold keys that are deleted while no daemon listens are not restored; add a prewarm block to catch up on them")
	}
	if errors.Is(why, redisconn.ErrNearFull) {
		health.Warn(c.log, time.Minute, "keys that go are not restored until there is room, since they may have been evicted", "error", why)
	}
}

// afterHolds notes the end of each hold, during which nothing was restored, until ctx ends.
func (c *catchUp) afterHolds(ctx context.Context, keyspaces keyspace.Set) {
	was := map[*keyspace.Keyspace]bool{}
	for loop.Sleep(ctx, loop.Tick/4) == nil {
		for _, ks := range keyspaces {
			held := c.isHeld(ks)
			if was[ks] && !held {
				c.note(ks, errors.New("deleted keys were not restored during a hold"))
			}
			was[ks] = held
		}
	}
}

func (c *catchUp) request(ctx context.Context) error {
	gaps := map[*keyspace.Keyspace]*gap{}
	for ks, g := range c.missed.Range {
		gaps[ks.(*keyspace.Keyspace)] = g.(*gap)
	}
	if len(gaps) == 0 || c.DryRun || c.pace.Tokens() < 1 || c.Store.CheckRoom(ctx) != nil {
		return nil // the gaps are kept until there is room
	}
	for ks, g := range gaps {
		if err := c.requestSince(ctx, ks, jobs.Prewarm, g.since, g.why.Error()); err != nil {
			return err
		}
		c.missed.CompareAndDelete(ks, g)
	}
	c.pace.Allow()
	return nil
}
