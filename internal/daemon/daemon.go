// Package daemon is the long-running process: it decides when each worker's pass runs, and on which
// instance.
//
// A Daemon lasts as long as the process. Each configuration that it loads gets a shift, which connects,
// works, and drains before the next one starts. All that must outlast a shift is in Redis.
package daemon

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/lease"
	"github.com/cache-stoker/stoker/internal/metrics"
	"github.com/cache-stoker/stoker/internal/vitals"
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
	self    fleet.Member // Since is set, on Redis's clock, by the first shift to connect
	current atomic.Pointer[shift]
	metrics *metrics.Metrics
	vitals  *vitals.Vitals
}

// Run works until ctx ends, and then drains. Neither server being down ends it: it fails only if the
// first configuration cannot be used.
func Run(ctx context.Context, opts Options) error {
	cfg, err := opts.Load()
	if err != nil {
		return err
	}
	d := &Daemon{opts: opts, self: fleet.Member{Owner: lease.Owner()}, metrics: metrics.New(opts.Version), vitals: vitals.New(vitals.Patience)}
	log := NewLogger(cfg.Log, opts.Output)
	log.Info("starting", "version", opts.Version, "instance", d.self.Owner, "keyspaces", len(cfg.Keyspaces))
	go d.listen(ctx, cfg.Listen, log.Named("http"))
	stop := d.start(cfg, log)
	for {
		// Ready means that the work has begun: a prewarm may take longer than systemd will wait.
		notify(daemon.SdNotifyReady)
		select {
		case <-ctx.Done():
			notify(daemon.SdNotifyStopping)
			log.Info("stopping")
			stop(errStopping)
			log.Info("stopped")
			return nil
		case <-opts.Reload:
		}
		notify(fmt.Sprintf("%s\n%s", daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec()))
		next, err := opts.Load()
		if d.metrics.Reload(err); err != nil {
			log.Error("the configuration was not reloaded, and the old one stays in force", "error", err)
			continue
		}
		stop(nil)
		log = NewLogger(next.Log, opts.Output)
		stop = d.start(next, log)
		log.Info("reloaded", "keyspaces", len(next.Keyspaces))
	}
}

// drainTimeout is how long a stop waits for batches in flight. Their locks have expired by then.
const drainTimeout = 12 * time.Second

// start begins a shift, and returns what ends it.
func (d *Daemon) start(cfg *config.Config, log hclog.Logger) (stop func(cause error)) {
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		d.work(ctx, cfg, log)
	}()
	return func(cause error) {
		cancel(cause)
		select {
		case <-done:
		case <-time.After(drainTimeout):
			log.Warn("gave up waiting for work in flight; its locks and leases will expire")
		}
	}
}

// notify tells systemd, if it is listening.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

// NewLogger returns the log that a configuration asks for.
func NewLogger(cfg config.Log, output io.Writer) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Level: cfg.Level, JSONFormat: cfg.JSON, Output: output})
}
