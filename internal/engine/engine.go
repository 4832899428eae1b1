// Package engine builds every worker for one configuration, and runs them. The daemon and the one-shot
// commands both do their work through it.
package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/hitrate"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/database"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
	"github.com/cache-stoker/stoker/internal/worker/follow"
	"github.com/cache-stoker/stoker/internal/worker/timers"
	"github.com/cache-stoker/stoker/refresher"
	"github.com/cache-stoker/stoker/scanner"
)

// RefreshLog names the refresher in the log, and in the problems that it reports.
const RefreshLog = "refresh"

// Options is what an Engine needs besides its configuration. Any may be left out.
type Options struct {
	Log       hclog.Logger
	Observers []Observer
	Health    *health.Tracker

	// DryRun has the work done and counted, with a stand-in for the writing steps and no bookkeeping.
	DryRun bool
	// Force writes whatever the evidence says of a format, and over members and numbers that the query lacks.
	Force bool
}

// Engine is a configuration, connected.
type Engine struct {
	Options
	Config *config.Config
	Store  *redisconn.Store

	servers   map[string]*database.Server // by the name of their source
	budgets   map[string]*budget.Budget
	spaces    map[*keyspace.Keyspace]*space // for each of Config.All
	cache     *entries.Cache                // for reads; the refresher has its own, which writes
	hot       *hotset.View
	evidence  *evidence.Keeper
	samples   *samples
	timers    *timers.Scheduler
	refresher *refresher.Refresher
	scanner   *scanner.Scanner
	auditor   *audit.Continuous
	tracker   *hotkey.Tracker
	followers map[string][]*follow.Follower // by the name of their source; one for each feed
	finders   map[string]finders            // by the name of their source
	lookups   *hitrate.Own

	pause   pause
	removed []*removedSpace
	paused  atomic.Bool
	running atomic.Bool  // Run has been called
	batches atomic.Int64 // that the refresher has finished
}

// Open connects to Redis and builds the workers. No source is asked until it is needed.
func Open(ctx context.Context, cfg *config.Config, opts Options) (*Engine, error) {
	e := &Engine{Options: opts, Config: cfg, spaces: map[*keyspace.Keyspace]*space{}, lookups: &hitrate.Own{}}
	for _, ks := range cfg.All {
		e.spaces[ks] = &space{remembered: &hotMemory{}, clients: &clients{}}
	}
	e.Log = cmp.Or(e.Log, hclog.NewNullLogger())
	e.Health = cmp.Or(e.Health, health.New(health.Threshold))
	err := e.openSources()
	if err != nil {
		return nil, err
	}
	server := cfg.Redis
	server.After = func(ctx context.Context, cmds []redis.Cmder) {
		e.lookups.Count(ctx, cmds)
		health.Progress(ctx) // so that a sweep may take an hour
	}
	e.Store, err = redisconn.Connect(ctx, server)
	if err != nil {
		return nil, errors.Join(err, e.closeSources())
	}
	e.lookups.Attach(e.Store)
	e.build()
	return e, nil
}

// build makes each worker from those before it.
func (e *Engine) build() {
	cfg := e.Config
	sources := map[*keyspace.Keyspace]source.Source{}
	for _, ks := range cfg.Keyspaces {
		sources[ks] = e.spaces[ks].source
		if ks.Bloom != nil {
			e.spaces[ks].filter = e.newFilter(ks)
		}
	}
	e.cache = entries.New(e.Store.Client, e.Store.Now)
	var writer entries.Writer
	if e.DryRun {
		writer = entries.DryRun(e.cache)
	}
	e.hot = hotset.NewView(e.Store)
	e.evidence, e.samples = e.newKeeper(), newSamples()
	e.timers = timers.New(e.Store, cfg.Keyspaces, func(ks *keyspace.Keyspace) {
		e.batchDone(ks, outcome.Counts{outcome.Dropped: 1}, nil)
		e.scanner.Hurry()
	})
	e.auditor = e.newAuditor()
	e.scanner = scanner.New(scanner.Options{
		Store: e.Store, Keyspaces: cfg.All, Interval: cfg.Scan.Interval, MaxDuty: cfg.Scan.MaxDuty, Adaptive: !cfg.Scan.Fixed,
		Timers: e.timers, Due: e.due, Read: e.auditor.Read, Sampled: e.saveSweep,
	})
	e.refresher = refresher.New(refresher.Options{
		Store: e.Store, Sources: sources, Writer: writer, Evidence: e.evidence, Log: e.Log.Named(RefreshLog),
		Hot: e.hot.IsHot, Rows: e.rowsOf, NullTTL: e.nullTTL, Done: e.batchDone,
		Expires: e.timers.Expires, Retry: e.timers.Retry, Missed: e.scanner.Hurry, Wrote: e.scanner.Wrote,
	})
	e.tracker = hotkey.New(hotkey.Options{
		Store: e.Store, Keyspaces: cfg.Keyspaces, Log: e.Log.Named("hotkey"), Hot: e.hot, DryRun: e.DryRun,
		Submit: e.refresher.Submit, Expires: e.timers.Expires, ReadsEnvelopes: e.readsEnvelopes,
	})
	e.followers, e.finders = map[string][]*follow.Follower{}, map[string]finders{}
	for _, src := range cfg.Followed() {
		e.followers[src.Name] = e.newFollowers(src)
	}
}

// Close closes every connection.
func (e *Engine) Close() {
	e.Store.Close()
	_ = e.closeSources()
}

// Queued returns how many keys wait for the refresher.
func (e *Engine) Queued() int { return e.refresher.Queued() }

// Timers returns how many entries have a timer.
func (e *Engine) Timers() int { return e.timers.Len() }

func (e *Engine) logOf(ks *keyspace.Keyspace) hclog.Logger { return e.Log.With("keyspace", ks.Label) }

// sharing returns the context for small bookkeeping that every keyspace repeats.
func (e *Engine) sharing(ctx context.Context) context.Context {
	return redisconn.Sharing(ctx, len(e.Config.All))
}

// Run is the work of every instance, whichever leases it holds. It returns once ctx has ended and the
// batches in flight are done. Call Prepare first.
func (e *Engine) Run(ctx context.Context) {
	e.running.Store(true)
	if !e.DryRun {
		defer e.lookups.Share(ctx)()
	}
	var wg sync.WaitGroup
	wg.Go(func() { e.refresher.Run(ctx) })
	wg.Go(func() { _ = e.Health.Watch("the refresher", e.watchRefresher)(ctx) })
	wg.Go(func() { e.timers.Run(ctx, e.due) })
	wg.Go(func() {
		loop.Repeat(ctx, e.Log.Named("pause"), loop.Tick, e.Watched("following the pause", e.syncPause))
	})
	wg.Go(func() { e.keepSampling(ctx) })
	turns := rate.NewLimiter(reviewsPerSecond, 10*reviewsPerSecond)
	for _, ks := range e.Config.All {
		wg.Go(func() { e.keepReviewing(ctx, ks, turns) })
	}
	for _, r := range e.removed {
		wg.Go(func() { e.unwrapRemoved(ctx, r) })
	}
	for _, ks := range e.Config.Keyspaces {
		if ks.AppWrites() { // it has no hot keys, and no TTLs to tell clients of
			continue
		}
		syncHot := e.Watched("following the hot keys of "+string(ks.Label), func(ctx context.Context) error { return e.syncHot(ctx, ks) })
		wg.Go(func() { loop.Repeat(e.sharing(ctx), e.logOf(ks).Named("hotkey"), loop.Tick, syncHot) })
		wg.Go(func() { loop.Repeat(e.sharing(ctx), e.logOf(ks).Named("clients"), loop.Tick, e.readReports(ks)) })
	}
	wg.Wait()
}

func (e *Engine) due(ctx context.Context, ks *keyspace.Keyspace, keys []string) {
	_, _ = e.refresher.Submit(ctx, intent.Work{Keyspace: ks, Why: intent.Due, Keys: keys}) // which only queues them
	health.Progress(ctx)                                                                   // one page of a sweep may wait for many keyspaces' backlogs
}

// Inherit takes over what the Engine before a reload held in memory alone: its timers, its clients' totals
// and, unless Redis is now another one, what has to be written back if Redis loses its data.
func (e *Engine) Inherit(old *Engine) {
	e.timers.Inherit(old.timers, e.Store.Now())
	was, is := old.Config.Redis, e.Config.Redis
	sameRedis := was.Database == is.Database && was.SentinelMaster == is.SentinelMaster &&
		slices.ContainsFunc(was.Addresses, func(addr string) bool { return slices.Contains(is.Addresses, addr) })

	for _, ks := range e.Config.Keyspaces {
		before := old.Config.Keyspaces.Named(ks.Label)
		if before == nil {
			continue
		}
		e.spaces[ks].clients = old.spaces[before].clients
		if sameRedis {
			e.spaces[ks].remembered = old.spaces[before].remembered
		}
	}
	if sameRedis {
		e.inheritRemoved(old)
		e.evidence.Inherit(old.evidence)
		old.pause.mu.Lock()
		e.pause.inForce, e.pause.epoch = old.pause.inForce, old.pause.epoch
		old.pause.mu.Unlock()
		e.pauseBudgets(e.pause.inForce != nil)
	}
}
