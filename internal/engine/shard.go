package engine

import (
	"context"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// keepEvery is how often hot keys are polled.
const keepEvery = 250 * time.Millisecond

// RunShard is the work of whoever holds a primary's lease, until ctx ends.
func (e *Engine) RunShard(ctx context.Context, sh redisconn.Shard) {
	defer e.scanner.Forget(sh)
	defer e.tracker.Forget(sh)
	log := e.Log.With("redis", sh.Addr)
	sample := e.Health.Watch("sampling "+sh.Addr, func(ctx context.Context) error {
		window, err := e.tracker.Watch(ctx, sh)
		for _, o := range e.Observers {
			o.Window(window.Open, window.Commands)
		}
		return err
	})

	var wg sync.WaitGroup
	wg.Go(func() { e.restore(ctx, log.Named("restore"), sh) })
	wg.Go(func() { e.keepSweeping(ctx, log.Named("sweep"), sh) })
	wg.Go(func() { e.watchIdleSignal(ctx, sh) })
	wg.Go(func() {
		loop.Run(ctx, log.Named("sample"), 5*time.Second, func(ctx context.Context) (time.Duration, error) { return hotkey.Gap(), sample(ctx) })
	})
	for _, keyspaces := range e.bySource() { // apart, since a promotion waits for its source
		keep := e.Watched("keeping the hot keys on "+sh.Addr, func(ctx context.Context) error {
			_, err := e.tracker.Keep(ctx, sh, keyspaces)
			return err
		})
		wg.Go(func() { loop.Repeat(ctx, log.Named("hotkey"), keepEvery, keep) })
	}
	wg.Wait()
}

// MeterApps counts the apps' lookups on a shard until ctx ends.
func (e *Engine) MeterApps(ctx context.Context, sh redisconn.Shard) {
	meter := e.lookups.Meter(sh, e.Config.All)
	loop.Repeat(ctx, e.Log.With("redis", sh.Addr).Named("hitrate"), loop.Tick, func(ctx context.Context) error {
		apps, err := meter.Read(ctx)
		for _, o := range e.Observers {
			o.Apps(apps)
		}
		return err
	})
}
