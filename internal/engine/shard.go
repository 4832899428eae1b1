package engine

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/loop"
	"github.com/cache-stoker/stoker/scanner"
)

// keepEvery is how often hot keys are polled.
const keepEvery = 250 * time.Millisecond

// RunShard is the work of whoever holds a primary's lease, until ctx ends.
func (e *Engine) RunShard(ctx context.Context, sh redisconn.Shard) {
	defer e.scanner.Forget(sh)
	defer e.tracker.Forget(sh)
	log := e.Log.With("redis", sh.Addr)
	sweep := e.Watched("sweeping "+sh.Addr, func(ctx context.Context) error { return e.sweep(ctx, sh) })
	sample := e.Health.Watch("sampling "+sh.Addr, func(ctx context.Context) error {
		window, err := e.tracker.Sample(ctx, sh)
		for _, o := range e.Observers {
			o.Sample(window.Open, window.Commands)
		}
		return err
	})

	var wg sync.WaitGroup
	wg.Go(func() { e.restore(ctx, log.Named("restore"), sh) })
	wg.Go(func() { loop.Repeat(ctx, log.Named("sweep"), e.Config.Scan.Interval, sweep) })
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

func (e *Engine) sweep(ctx context.Context, sh redisconn.Shard) error {
	sweep, err := e.sweepWith(ctx, e.scanner, sh)
	if err != nil {
		return err
	}
	for label, stats := range sweep.Keyspaces {
		for cause, key := range stats.Causes {
			// Status has these from the sweep's record.
			if _, logged := e.leftAlone.LoadOrStore(string(label)+cause, true); !logged {
				e.Log.Warn("entries are left alone", "keyspace", label, "example", hclog.Quote(key), "because", cause)
			}
		}
	}
	if !e.DryRun {
		sweep.Group = fleet.GroupOf(e.Config.Keyspaces)
		// Only reports read this, so a Redis that refuses the write does not fail the sweep.
		_ = fleet.SaveSweep(ctx, e.Store, sh, sweep, e.Config.Scan.Interval)
	}
	return nil
}

// CountShard sweeps a primary only to count its entries, at the configured pace.
func (e *Engine) CountShard(ctx context.Context, sh redisconn.Shard) (*fleet.Sweep, error) {
	return e.sweepWith(ctx, scanner.New(scanner.Options{
		Store: e.Store, Keyspaces: e.Config.Keyspaces, MaxDuty: e.Config.Scan.MaxDuty, Timers: e.timers,
		Due: func(context.Context, *keyspace.Keyspace, []string) {},
	}), sh)
}

func (e *Engine) sweepWith(ctx context.Context, s *scanner.Scanner, sh redisconn.Shard) (*fleet.Sweep, error) {
	start := time.Now()
	seen, err := s.Sweep(ctx, sh)
	if err != nil {
		return nil, err
	}
	return &fleet.Sweep{Ended: e.Store.Now(), Seconds: time.Since(start).Seconds(), Keyspaces: seen}, nil
}

// MeterApps counts the apps' lookups on a shard until ctx ends, except while an ungrouped daemon does.
func (e *Engine) MeterApps(ctx context.Context, sh redisconn.Shard) {
	meter := e.lookups.Meter(sh)
	loop.Repeat(ctx, e.Log.With("redis", sh.Addr).Named("hitrate"), loop.Tick, func(ctx context.Context) error {
		others, err := e.Store.Client.Exists(ctx, fleet.Ungrouped.ShardLease(sh)).Result()
		if err != nil {
			return err
		}
		apps, err := meter.Read(ctx)
		if others > 0 {
			return err
		}
		for _, o := range e.Observers {
			o.Apps(apps)
		}
		return err
	})
}
