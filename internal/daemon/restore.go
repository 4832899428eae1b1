package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/restore"
	"github.com/cache-stoker/stoker/internal/store"
)

const (
	// A shard asks for a few catch-ups at once, and then for one in each catchUpEvery.
	catchUpBurst = 3
	catchUpEvery = 5 * time.Minute
	// deniedWait is how long to wait before asking again for CLIENT TRACKING.
	deniedWait = time.Minute
)

// restore has a shard's deleted keys filled again, until ctx ends.
func (s *shift) restore(ctx context.Context, log hclog.Logger, sh store.Shard) {
	log = log.Named("restore")
	var whole, hotOnly keyspace.Set
	for _, ks := range s.Config.Keyspaces {
		if ks.Restore {
			whole = append(whole, ks)
		} else {
			hotOnly = append(hotOnly, ks)
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { s.restoreHot(ctx, log, sh, hotOnly) })
	if len(whole) > 0 {
		c := newCatchUp(s, log)
		wg.Go(func() { s.every(ctx, log, tick/4, c.request) })
		wg.Go(func() {
			s.listen(ctx, log, sh, restore.Options{
				Keyspaces: whole, Missed: c.owe, Wanted: func(*keyspace.Keyspace, string) bool { return true },
			})
		})
	}
	wg.Wait()
}

// restoreHot listens to a keyspace only while it has hot keys, since that costs Redis a little for each
// write. It needs no catch-up: hot keys are also polled.
func (s *shift) restoreHot(ctx context.Context, log hclog.Logger, sh store.Shard, keyspaces keyspace.Set) {
	withHotKeys := func() keyspace.Set {
		return slices.DeleteFunc(slices.Clone(keyspaces), func(ks *keyspace.Keyspace) bool { return len(s.Hot.Of(ks).Hot) == 0 })
	}
	for ctx.Err() == nil {
		opts := restore.Options{Keyspaces: withHotKeys(), Wanted: s.Hot.IsHot, Missed: func(*keyspace.Keyspace, error) {}}
		listening, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		if len(opts.Keyspaces) > 0 {
			wg.Go(func() { s.listen(listening, log, sh, opts) })
		}
		for loop.Sleep(ctx, tick/4) == nil && slices.Equal(opts.Keyspaces, withHotKeys()) {
		}
		stop()
		wg.Wait()
	}
}

func (s *shift) listen(ctx context.Context, log hclog.Logger, sh store.Shard, opts restore.Options) {
	opts.Store, opts.Restore = s.Store, s.Refresher.Restore
	loop.Run(ctx, log, tick, func(ctx context.Context) (time.Duration, error) {
		err := restore.Watch(ctx, sh, opts)
		if errors.Is(err, restore.ErrDenied) {
			s.warnOnce(log, "", "deletes cannot be heard, so hot keys are only polled and other keys wait for a prewarm; allow HELLO and CLIENT TRACKING", "error", err)
			return deniedWait, nil
		}
		return 0, err
	})
}

// catchUp makes up for missed deletes. They leave no trace, so only a prewarm can find the keys.
type catchUp struct {
	*shift
	log  hclog.Logger
	pace *rate.Limiter
	owed sync.Map // keyspace → *debt
}

type debt struct {
	since time.Time
	why   error
}

func newCatchUp(s *shift, log hclog.Logger) *catchUp {
	return &catchUp{shift: s, log: log, pace: rate.NewLimiter(rate.Every(catchUpEvery), catchUpBurst)}
}

func (c *catchUp) owe(ks *keyspace.Keyspace, why error) {
	if ks.Prewarm != nil {
		c.owed.Store(ks, &debt{c.Store.Now(), why})
	} else {
		c.warnOnce(c.log.With("keyspace", ks.Label), string(ks.Label),
			"cold keys that are deleted while no daemon listens are not restored; add a prewarm block to catch up on them")
	}
	if errors.Is(why, store.ErrNearFull) {
		c.warnOnce(c.log, "", "keys that go are not restored until there is room, since they may have been evicted", "error", why)
	}
}

func (c *catchUp) request(ctx context.Context) error {
	debts := map[*keyspace.Keyspace]*debt{}
	for ks, d := range c.owed.Range {
		debts[ks.(*keyspace.Keyspace)] = d.(*debt)
	}
	if len(debts) == 0 || c.DryRun || c.pace.Tokens() < 1 || c.Store.CheckRoom(ctx) != nil {
		return nil // the debts stand until there is room
	}
	for ks, d := range debts {
		j, _ := jobs.New(c.Store, ks, jobs.Prewarm)
		if err := j.Request(ctx, d.since, d.why.Error()); err != nil {
			return err
		}
		c.owed.CompareAndDelete(ks, d)
	}
	c.pace.Allow()
	return nil
}
