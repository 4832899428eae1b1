package engine

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/entries/idle"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/scanner"
)

// keepSweeping finds a shard's due entries until ctx ends.
func (e *Engine) keepSweeping(ctx context.Context, log hclog.Logger, sh redisconn.Shard) {
	// The first sweep waits for the listener, or it would have to be repeated.
	listens, tried := len(e.scanner.Heard()) > 0, make(chan struct{})
	defer loop.Background(ctx, func(ctx context.Context) { e.listenForWrites(ctx, log, sh, sync.OnceFunc(func() { close(tried) })) })()
	if listens {
		<-tried
	}
	defer e.auditor.Start(ctx, sh)()
	loop.Repeat(ctx, log, e.Config.Scan.Interval, e.Watched("sweeping "+sh.Addr, func(ctx context.Context) error { return e.sweep(ctx, sh) }))
}

func (e *Engine) sweep(ctx context.Context, sh redisconn.Shard) error {
	var result scanner.Result
	err := e.auditor.Ride(sh, func() (err error) {
		result, err = e.scanner.Sweep(ctx, sh)
		return err
	})
	if err != nil {
		return err
	}
	for label, stats := range result.Keyspaces {
		for cause, key := range stats.Causes {
			// Status has these from the sweep's record.
			if e.spaces[e.Config.All.Named(label)].firstTime(cause) {
				e.Log.Warn("entries are left alone", "keyspace", label, "example", hclog.Quote(key), "because", cause)
			}
		}
	}
	e.saveSweep(ctx, sh, result)
	if result.Cycle > 0 || result.Took > e.Config.Scan.Interval {
		e.auditor.AwaitReady(ctx, sh)
	}
	return nil
}

func (e *Engine) saveSweep(ctx context.Context, sh redisconn.Shard, result scanner.Result) {
	if e.DryRun {
		return
	}
	sweep := recordOf(result)
	sweep.Group = fleet.GroupOf(e.Config.All)
	// Only reports read this, so a Redis that refuses the write does not fail the sweep.
	_ = fleet.SaveSweep(ctx, e.Store, sh, sweep, e.Config.Scan.Interval)
}

func recordOf(r scanner.Result) *fleet.Sweep {
	return &fleet.Sweep{Ended: r.Ended, Seconds: r.Took.Seconds(), RestSeconds: r.Cycle.Seconds(), Keyspaces: r.Keyspaces}
}

// CountShard sweeps a primary only to count its entries, at the configured pace.
func (e *Engine) CountShard(ctx context.Context, sh redisconn.Shard) (*fleet.Sweep, error) {
	result, err := scanner.New(scanner.Options{
		Store: e.Store, Keyspaces: e.Config.All, MaxDuty: e.Config.Scan.MaxDuty,
		Timers: e.timers, Due: func(context.Context, *keyspace.Keyspace, []string) {},
	}).Sweep(ctx, sh)
	if err != nil {
		return nil, err
	}
	return recordOf(result), nil
}

// watchIdleSignal reports the keyspaces whose stop_after_idle a shard cannot serve, until ctx ends.
func (e *Engine) watchIdleSignal(ctx context.Context, sh redisconn.Shard) {
	const every = time.Minute
	for ctx.Err() == nil {
		signals := idle.NewReader(e.Store)
		for _, ks := range e.Config.Keyspaces {
			if err := signals.Refusal(ctx, ks, sh); err != nil {
				health.Warn(e.logOf(ks), 2*every, "stop_after_idle is refused, and every entry is refreshed: "+err.Error())
			}
		}
		_ = loop.Sleep(ctx, every)
	}
}
