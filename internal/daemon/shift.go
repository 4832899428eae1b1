package daemon

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/status"
	"github.com/cache-stoker/stoker/internal/tally"
	"github.com/cache-stoker/stoker/internal/vitals"
	"github.com/cache-stoker/stoker/refresher"
	"github.com/cache-stoker/stoker/scanner"
)

// tick is how often an instance looks at what the others, and the operators, have written.
const tick = time.Second

// errStopping ends the last shift.
var errStopping = errors.New("the daemon is stopping")

// shift is the work of one configuration.
type shift struct {
	*engine.Engine
	self    fleet.Member
	daemon  *Daemon
	scanner *scanner.Scanner
	tracker *hotkey.Tracker

	members atomic.Pointer[[]fleet.Member]
	pause   pause
	hot     map[*keyspace.Keyspace]*hotMemory
	apps    map[*keyspace.Keyspace]*apps
	warned  sync.Map
	batches atomic.Int64 // that the refresher has finished
	report  status.Cache
}

// work is a shift's whole life.
func (d *Daemon) work(ctx context.Context, cfg *config.Config, log hclog.Logger) {
	s := &shift{daemon: d, hot: map[*keyspace.Keyspace]*hotMemory{}, apps: map[*keyspace.Keyspace]*apps{}}
	if !s.connect(ctx, cfg, log, d.opts.DryRun) {
		return
	}
	defer s.Close()
	if d.self.Since.IsZero() {
		d.self.Since = s.Store.Now()
	}
	s.self = d.self
	s.assemble()
	log.Info("connected to Redis", "topology", s.Store.Topology, "primaries", len(s.Store.Shards()))
	d.current.Store(s)
	defer d.current.CompareAndSwap(s, nil)

	// Before any work, or a paused fleet's new instance would send its first queries regardless.
	_ = s.followFleet(ctx)

	var wg sync.WaitGroup
	if !s.DryRun {
		defer s.Lookups.Share(ctx)()
		wg.Go(func() { s.every(ctx, s.Log, tick, s.pulse) })
	}
	wg.Go(func() { _ = d.vitals.Watch("the refresher", s.watchRefresher)(ctx) })
	wg.Go(func() { s.Refresher.Run(ctx) })
	wg.Go(func() { s.scanner.Run(ctx) })
	wg.Go(func() { s.every(ctx, s.Log.Named("fleet"), tick, s.watched("following the fleet", s.followFleet)) })
	wg.Go(func() { s.followShards(ctx) })
	for _, ks := range cfg.Keyspaces {
		log := s.Log.With("keyspace", ks.Label)
		wg.Go(func() {
			s.every(ctx, log.Named("hotkey"), tick, s.watched("following the hot keys of "+string(ks.Label), func(ctx context.Context) error {
				return s.followHot(ctx, ks)
			}))
		})
		wg.Go(func() { s.contendForKeyspace(ctx, log, ks) })
	}
	<-ctx.Done()
	if errors.Is(context.Cause(ctx), errStopping) && !s.DryRun {
		defer func() { _ = fleet.Leave(context.WithoutCancel(ctx), s.Store, s.self) }() // or it lapses
	}
	wg.Wait()
}

// connect keeps trying until Redis answers or ctx ends.
func (s *shift) connect(ctx context.Context, cfg *config.Config, log hclog.Logger, dryRun bool) bool {
	opts := engine.Options{Queried: s.daemon.queried, Refresher: refresher.Options{
		Log: log.Named("refresh"), DryRun: dryRun, Done: s.batchDone, NullTTL: s.nullTTL,
		Expires: func(ks *keyspace.Keyspace, key string, expiry time.Time) { s.scanner.Expires(ks, key, expiry) },
	}}
	ctx, connected := context.WithCancel(ctx)
	defer connected()
	loop.Run(ctx, log.Named("connect"), 2*time.Second, func(ctx context.Context) (_ time.Duration, err error) {
		if s.Engine, err = engine.Open(ctx, cfg, opts); err == nil {
			s.Log = log
			connected()
		}
		s.daemon.vitals.Tried(vitals.Redis, "connecting", err)
		return 0, err
	})
	return s.Engine != nil
}

func (s *shift) assemble() {
	cfg := s.Config
	s.scanner = scanner.New(scanner.Options{
		Store: s.Store, Keyspaces: cfg.Keyspaces, Interval: cfg.Scan.Interval, MaxDuty: cfg.Scan.MaxDuty,
		Due: func(ctx context.Context, ks *keyspace.Keyspace, keys []string) {
			s.Refresher.Due(ctx, ks, keys)
			vitals.Moved(ctx) // one page may wait for many keyspaces' backlogs
		},
		Dropped: func(ks *keyspace.Keyspace) { s.batchDone(ks, tally.Counts{tally.Dropped: 1}, nil) },
	})
	s.tracker = hotkey.New(hotkey.Options{
		Store: s.Store, Keyspaces: cfg.Keyspaces, Log: s.Log.Named("hotkey"), Hot: s.Hot, DryRun: s.DryRun,
		Promote: s.Refresher.Promote, Demote: s.Refresher.Demote, Restore: s.Refresher.Restore, Expires: s.scanner.Expires,
	})
	for _, ks := range cfg.Keyspaces {
		kept, _ := s.daemon.apps.LoadOrStore(ks.Label, &apps{})
		s.hot[ks], s.apps[ks] = &hotMemory{}, kept.(*apps)
	}
	if old := s.daemon.last.Swap(s); old != nil {
		s.inherit(old)
	}
}

func (s *shift) batchDone(ks *keyspace.Keyspace, counts tally.Counts, lateness []time.Duration) {
	s.daemon.metrics.Batch(ks.Label, counts, lateness)
	s.daemon.activity.Batch(ks.Label, counts)
	if counts[tally.Dropped] == 0 {
		s.batches.Add(1)
	}
	switch {
	case counts[tally.Dropped] > 0:
		s.warnOnce(s.Log.With("keyspace", ks.Label), string(ks.Label),
			"keys come due faster than they are refreshed, and some wait for the next sweep; see `stoker check`")
	case s.DryRun && counts[tally.Refreshed]+counts[tally.Nulled] > 0:
		s.Log.Info("dry run: would write", "keyspace", ks.Label, "keys", counts.String())
	case counts.Total() > 0 && s.Log.IsDebug():
		s.Log.Debug("batch", "keyspace", ks.Label, "keys", counts.String())
	}
}

func (s *shift) warnOnce(log hclog.Logger, subject, message string, args ...any) {
	if _, seen := s.warned.LoadOrStore([2]string{subject, message}, true); !seen {
		log.Warn(message, args...)
	}
}

// every repeats work that is cheap to fail, and so is soon tried again.
func (s *shift) every(ctx context.Context, log hclog.Logger, interval time.Duration, work func(context.Context) error) {
	loop.Run(ctx, log, max(interval, tick), loop.Every(interval, work))
}
