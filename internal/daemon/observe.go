package daemon

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/observe/metrics"
	"github.com/cache-stoker/stoker/internal/observe/page"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

// recordActivity goes on between generations, so that an outage shows as one.
func (d *Daemon) recordActivity(ctx context.Context) {
	for loop.Sleep(ctx, status.Step) == nil {
		d.activity.Turn()
	}
}

func (d *Daemon) state() metrics.State {
	state := metrics.State{Health: d.health.Status()}
	if g := d.current.Load(); g != nil {
		state.Report, state.Budgets, state.Paused = g.report.Read(g.Engine), g.Budgets(), g.Paused()
		state.Queued, state.Timers, state.Clients = g.Queued(), g.Timers(), g.ClientTotals()
	}
	return state
}

func (d *Daemon) snapshot() page.Snapshot {
	return page.Snapshot{
		Instance: d.self.Owner, Version: d.opts.Version, Problems: d.problems(), Report: d.state().Report, Activity: d.activity.Slices(),
	}
}

// listener returns work that serves HTTP. An address that is taken, as by a second instance on the
// machine, stops nothing else: it is tried until it falls free.
func (d *Daemon) listener(address string, log hclog.Logger) func(context.Context) {
	site := page.Site{Metrics: d.metrics.Handler(), Health: d.health.Status, Unready: d.unready, Snapshot: d.snapshot}
	log = log.Named("http")
	return func(ctx context.Context) {
		if address == "" {
			return
		}
		loop.Run(ctx, log, 5*time.Second, func(ctx context.Context) (time.Duration, error) {
			l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return 0, err
			}
			log.Info("listening", "url", "http://"+l.Addr().String())
			return 0, page.Serve(ctx, l, site, log)
		})
	}
}
