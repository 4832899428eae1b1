package daemon

import (
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/metrics"
	"github.com/cache-stoker/stoker/internal/reports"
	"github.com/cache-stoker/stoker/internal/status"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/vitals"
	"github.com/cache-stoker/stoker/internal/web"
)

// watched is work on Redis that must keep moving, and whose lasting failure means that the daemon's has stopped.
func (s *shift) watched(name string, work func(context.Context) error) func(context.Context) error {
	return s.daemon.vitals.Watch(name, func(ctx context.Context) error {
		err := work(ctx)
		if ctx.Err() == nil {
			s.daemon.vitals.Tried(vitals.Redis, name, err)
		}
		return err
	})
}

// watchRefresher moves for as long as the refresher does, or has a reason not to.
func (s *shift) watchRefresher(ctx context.Context) error {
	for seen := int64(0); loop.Sleep(ctx, tick/4) == nil; {
		batches, b := s.batches.Load(), s.Source.Budget().State()
		held := b.Paused || b.Waiting > 0 && b.InUse < b.Connections // by the rate limit, or a back-off
		if batches != seen || held || s.Refresher.Queued() == 0 {
			vitals.Moved(ctx)
		}
		seen = batches
	}
	return nil
}

func (d *Daemon) queried(label keyfmt.Label, took time.Duration, err error) {
	d.metrics.Query(label, took, err)
	d.activity.Query()
	d.vitals.Tried(vitals.MySQL, string(label), err)
}

// meterApps returns a pass that counts the apps' lookups on a shard.
func (s *shift) meterApps(sh store.Shard) func(context.Context) error {
	meter := s.Lookups.Meter(sh)
	return func(ctx context.Context) error {
		apps, err := meter.Read(ctx)
		s.daemon.metrics.Apps(apps)
		s.daemon.activity.Apps(apps)
		return err
	}
}

// pulse tells reports that are made elsewhere how this instance is doing.
func (s *shift) pulse(ctx context.Context) error {
	// Only reports read this, and whatever fails it fails the fleet's pass too, which says so.
	_ = status.Publish(ctx, s.Store, s.self.Owner, status.Pulse{
		Version: s.daemon.opts.Version, PerSecond: s.daemon.activity.Rates(), Problems: s.daemon.problems(),
		QueryLimit: s.Config.MySQL.MaxQueriesPerSecond, Queued: s.Refresher.Queued(),
	})
	return nil
}

// recordActivity goes on between shifts, so that an outage shows as one.
func (d *Daemon) recordActivity(ctx context.Context) {
	for loop.Sleep(ctx, status.Step) == nil {
		d.activity.Turn()
	}
}

func (d *Daemon) state() metrics.State {
	state := metrics.State{Health: d.vitals.Health(), Clients: map[keyfmt.Label]reports.Totals{}}
	if s := d.current.Load(); s != nil {
		state.Report, state.Budget = s.report.Read(s.Engine), s.Source.Budget().State()
		state.Queued, state.Timers = s.Refresher.Queued(), s.scanner.Timers()
		for ks, a := range s.apps {
			state.Clients[ks.Label] = a.totals()
		}
	}
	return state
}

func (d *Daemon) snapshot() web.Snapshot {
	return web.Snapshot{
		Instance: d.self.Owner, Version: d.opts.Version, Problems: d.problems(), Report: d.state().Report, Activity: d.activity.Slices(),
	}
}
