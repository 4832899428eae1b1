// Package daemon is the long-running process: it handles signals and reloads, and decides through leases
// which of the engine's work this instance does.
//
// A Daemon lasts as long as the process. Each configuration that it loads gets a generation, which connects,
// works, and drains before the next one starts. All that must outlast a generation is in Redis, but for the
// counters, the HTTP server and what the next generation inherits.
package daemon

import (
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/observe/metrics"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

// Options is how a Daemon was started.
type Options struct {
	// Load reads the configuration, at start and on each reload.
	Load func() (*config.Config, error)
	// Reload asks for a reload.
	Reload <-chan os.Signal

	Output  io.Writer // for the log
	Version string
	DryRun  bool
}

// Daemon is one instance.
type Daemon struct {
	opts    Options
	self    fleet.Member // Since is set, on Redis's clock, by the first generation to connect
	current atomic.Pointer[generation]
	last    atomic.Pointer[engine.Engine] // the last one that connected
	refused atomic.Pointer[time.Time]     // when the last reload was, if it was refused
	secrets secrets
	denials sync.Map // why each server that is being waited for has not let this process in, by its block

	loggedIn atomic.Bool // to every database of some generation
	stopping atomic.Bool

	metrics  *metrics.Metrics
	activity *status.Activity
	health   *health.Tracker
}

// Run works until ctx ends, and then drains. Neither server being down ends it: it fails only if the
// first configuration cannot be used.
func Run(ctx context.Context, opts Options) error {
	return run(ctx, opts, health.New(health.Threshold))
}

func run(ctx context.Context, opts Options, tracker *health.Tracker) error {
	cfg, err := opts.Load()
	if err != nil {
		return err
	}
	d := &Daemon{opts: opts, self: fleet.Member{Owner: lease.Owner()}, activity: status.NewActivity(), health: tracker}
	d.secrets.note(cfg.Secrets)
	d.metrics = metrics.New(opts.Version, d.state)
	log := NewLogger(cfg.Log, opts.Output)
	log.Info("starting", "version", opts.Version, "instance", d.self.Owner, "keyspaces", len(cfg.All))

	defer loop.Background(ctx, d.feedWatchdog)()
	defer loop.Background(ctx, d.recordActivity)()
	serving := context.WithoutCancel(ctx) // probes and scrapes are answered until the drain has ended
	stopWork := d.start(cfg, log)
	stopHTTP := loop.Background(serving, d.listener(cfg.Listen, log))
	for {
		// systemd is told at once, unlike /readyz: it would kill a daemon that starts during an outage.
		notify(daemon.SdNotifyReady, d.statusText())
		select {
		case <-ctx.Done():
			d.stopping.Store(true)
			notify(daemon.SdNotifyStopping, "STATUS=finishing the work in flight")
			log.Info("stopping")
			stopWork(errStopping)
			stopHTTP()
			log.Info("stopped")
			return nil
		case <-opts.Reload:
		}
		notify(daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec())
		if d.secrets.check() {
			log.Warn(d.secrets.problem())
		}
		next, err := d.successor(ctx, cfg)
		d.metrics.Reload(err)
		if err != nil {
			d.refused.Store(new(time.Now()))
			log.Error("the configuration was not reloaded, and the old one stays in force", "error", err)
			continue
		}
		d.refused.Store(nil)
		stopWork(nil)
		log = NewLogger(next.Log, opts.Output)
		stopWork = d.start(next, log)
		if next.Listen != cfg.Listen {
			stopHTTP()
			stopHTTP = loop.Background(serving, d.listener(next.Listen, log))
		}
		cfg = next
		log.Info("reloaded", "keyspaces", len(cfg.All))
	}
}

// DrainTimeout is how long a stop waits for batches in flight. Their locks have expired by then.
const DrainTimeout = 12 * time.Second

// start begins a generation, and returns what ends it.
func (d *Daemon) start(cfg *config.Config, log health.Log) (stop func(cause error)) {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	d.metrics.Expect(cfg.All)
	go func() {
		defer close(done)
		d.work(ctx, cfg, log)
	}()
	return func(cause error) {
		cancel(cause)
		select {
		case <-done:
		case <-time.After(DrainTimeout):
			log.Warn("gave up waiting for work in flight; its locks and leases will expire")
		}
	}
}
