package daemon

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/observe/status"
)

// errStopping ends the last generation.
var errStopping = errors.New("the daemon is stopping")

// generation is the work of one configuration.
type generation struct {
	*engine.Engine
	daemon  *Daemon
	log     health.Log
	self    fleet.Member
	group   fleet.Group
	members atomic.Pointer[[]fleet.Member] // of the group
	report  status.Cache
}

// work is a generation's whole life.
func (d *Daemon) work(ctx context.Context, cfg *config.Config, log health.Log) {
	e := d.connect(ctx, cfg, log)
	if e == nil {
		return
	}
	defer e.Close()
	if d.self.Since.IsZero() {
		d.self.Since = e.Store.Now()
	}
	if old := d.last.Swap(e); old != nil {
		e.Inherit(old)
	}
	g := &generation{Engine: e, daemon: d, log: log, self: d.self, group: fleet.GroupOf(cfg.All)}
	log.Info("connected to Redis", "topology", e.Store.Topology, "primaries", len(e.Store.Shards()))
	d.current.Store(g)
	defer d.current.CompareAndSwap(g, nil)

	e.Prepare(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { e.Run(ctx) })
	wg.Go(func() { g.logIn(ctx) })
	if e.DryRun { // which holds no lease, and does the work of every holder
		for _, ks := range cfg.Keyspaces {
			wg.Go(func() { e.Lead(ctx, ks, g.self.Since) })
		}
		wg.Go(func() { e.Follow(ctx) })
		g.runOnShards(ctx, e.RunShard)
		wg.Wait()
		return
	}
	_ = g.heartbeat(ctx) // before any lease, which goes by who else is there
	wg.Go(func() { loop.Repeat(ctx, log.Named("fleet"), loop.Tick, e.Watched("following the fleet", g.heartbeat)) })
	for _, ks := range cfg.All {
		wg.Go(func() { g.contendForKeyspace(ctx, ks) })
	}
	for _, src := range cfg.Followed() {
		wg.Go(func() { g.contendForLog(ctx, src.Name) })
	}
	g.runOnShards(ctx, g.contendForShard, g.contendForHitRate)
	wg.Wait()
	if errors.Is(context.Cause(ctx), errStopping) {
		_ = fleet.Leave(context.WithoutCancel(ctx), e.Store, g.group, g.self) // or it lapses
	}
}

// connect keeps trying until Redis answers. It returns nil if ctx ends first.
func (d *Daemon) connect(ctx context.Context, cfg *config.Config, log hclog.Logger) (e *engine.Engine) {
	opts := engine.Options{Log: log, Observers: []engine.Observer{d.metrics, d.activity}, Health: d.health, DryRun: d.opts.DryRun}
	d.retry(ctx, log.Named("connect"), "redis", func(ctx context.Context) (err error) {
		e, err = engine.Open(ctx, cfg, opts)
		d.health.Tried(health.Server{Kind: health.Redis}, "connecting", err)
		return err
	})
	return e
}

// retry repeats an attempt to get into a block's server, until it succeeds or ctx ends.
func (d *Daemon) retry(ctx context.Context, log hclog.Logger, block string, attempt func(context.Context) error) {
	defer d.denials.Delete(block)
	ctx, succeeded := context.WithCancel(ctx)
	defer succeeded()
	loop.Run(ctx, log, 2*time.Second, func(ctx context.Context) (time.Duration, error) {
		err := attempt(ctx)
		if err == nil {
			succeeded()
		} else {
			d.denials.Store(block, err)
		}
		return 0, err
	})
}

// heartbeat tells the fleet that this instance is alive and how it is doing, and learns who else is in its group.
// If Redis fails, what was last known stands.
func (g *generation) heartbeat(ctx context.Context) error {
	d := g.daemon
	// Only reports read this, and whatever fails it fails the next step too.
	_ = status.Publish(ctx, g.Store, g.self.Owner, status.Heartbeat{
		Version: d.opts.Version, PerSecond: d.activity.Rates(), Problems: d.problems(),
		Held: g.Holds(), Formats: g.Formats(), Warnings: g.log.Problems(),
		QueryLimit: queryLimit(g.Config), Queued: g.Queued(), Keyspaces: status.KeysOf(g.Config.All),
	})
	var groups []fleet.Group
	if d.loggedIn.Load() { // or one with a wrong DSN would be handed primaries that others refresh well
		groups = append(groups, g.group)
	}
	err := fleet.Join(ctx, g.Store, g.self, groups...)
	members, readErr := g.group.Members(ctx, g.Store)
	if readErr == nil {
		g.members.Store(&members)
	}
	return cmp.Or(err, readErr)
}

// queryLimit returns the queries a second that all servers together may get; 0 for no limit.
func queryLimit(cfg *config.Config) (sum float64) {
	for _, src := range cfg.Sources() {
		if src.MaxQueriesPerSecond == 0 {
			return 0
		}
		sum += src.MaxQueriesPerSecond
	}
	return sum
}
