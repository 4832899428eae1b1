package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
)

// startWindow is how long after its start an instance still runs the jobs that are due at start: long
// enough for the leases of a crashed predecessor to lapse. An instance that joins a running fleet runs none.
const startWindow = lease.TTL + 5*time.Second

// leader is the one instance that starts a keyspace's jobs and tends its filter.
type leader struct {
	*Engine
	log     hclog.Logger
	ks      *keyspace.Keyspace
	jobs    []jobs.Job
	started time.Time // when the daemon did, on Redis's clock
}

// Lead is the work of whoever holds a keyspace's lease, until ctx ends. A dry run does each job once,
// but for a resync.
func (e *Engine) Lead(ctx context.Context, ks *keyspace.Keyspace, started time.Time) {
	l := &leader{Engine: e, log: e.logOf(ks), ks: ks, jobs: jobs.Of(e.Store, ks), started: started}
	if e.DryRun {
		for _, j := range l.jobs {
			if e.scheduledJob(ks, j.Kind).policy(ks).noDryRun {
				continue
			}
			if err := l.run(ctx, j.Kind); err != nil && ctx.Err() == nil {
				l.log.Named(string(j.Kind)).Warn("failed", "error", err)
			}
		}
		return
	}
	starting := e.Store.Now().Sub(started) < startWindow
	clients := e.spaces[ks].clients
	clients.leading.Store(true)
	defer clients.leading.Store(false)
	var wg sync.WaitGroup
	for _, j := range l.jobs {
		wg.Go(func() { l.schedule(ctx, j, starting) })
	}
	if ks.Bloom != nil {
		wg.Go(func() { l.keepFilter(ctx) })
		wg.Go(func() {
			loop.Repeat(ctx, l.log.Named("bloom parts"), bloomsync.KeepEvery, e.spaces[ks].filter.KeepParts)
		})
	}
	if ks.Follow == nil && !ks.AppWrites() {
		wg.Go(func() { loop.Repeat(ctx, l.log.Named("fills"), unfinishedAfter, l.checkFills) })
	}
	wg.Go(func() { loop.Repeat(ctx, l.log.Named("withdraw"), loop.Tick/2, l.actOnEvidence()) })
	wg.Go(func() { loop.Repeat(e.sharing(ctx), l.log.Named("lease"), loop.Tick, l.touch) })
	wg.Wait()
}

// unfinishedAfter is how old a fill is before its process may have died. Fills take milliseconds.
const unfinishedAfter = 5 * time.Second

func (l *leader) checkFills(ctx context.Context) error {
	working, done := l.pause.interrupt(ctx)
	defer done()
	if err := l.refresher.CheckUnfinished(working, l.ks, unfinishedAfter); working.Err() == nil {
		return err
	}
	return nil
}

// touch keeps the bookkeeping from being what eviction takes first. Our own reads of it do not count as use.
func (l *leader) touch(ctx context.Context) error {
	keys := append(hotset.Keys(l.ks.Label), l.ks.Label.Bloom(), l.ks.Label.Added(), filter.InfoKey(l.ks.Label), evidence.Key(l.ks.Label))
	for _, j := range l.jobs {
		keys = append(keys, j.Key())
	}
	return l.Store.Client.Touch(ctx, keys...).Err()
}

// schedule runs a job whenever its record says that it is due. starting says that the daemon has only just started.
func (l *leader) schedule(ctx context.Context, j jobs.Job, starting bool) {
	policy := l.scheduledJob(l.ks, j.Kind).policy(l.ks)
	starting = starting && policy.atStart
	_ = loop.Sleep(ctx, policy.firstDelay)
	loop.Run(ctx, l.log.Named(string(j.Kind)), policy.patience, loop.Every(loop.Tick/2, func(ctx context.Context) error {
		r, err := j.Load(l.sharing(ctx))
		if err != nil {
			return err
		}
		if starting && j.Due(r) == "" { // a run that is due anyway keeps its checkpoint
			if err := j.Request(ctx, l.started, "the daemon started"); err != nil {
				return err
			}
		} else if j.Due(r) == "" {
			return nil
		}
		starting = false
		return l.runIfDue(ctx, j)
	}))
}

// runIfDue runs a job unless work is paused, its keyspace is held or someone else is running it. None of
// those is a failure.
func (l *leader) runIfDue(ctx context.Context, j jobs.Job) error {
	ctx, done := l.pause.interrupt(ctx)
	defer done()
	if ctx.Err() != nil || l.holdOf(l.ks, j.Kind) != nil {
		return nil
	}
	err := l.run(ctx, j.Kind)
	_, runsElsewhere := errors.AsType[*lease.HeldError](err)
	paused := errors.Is(context.Cause(ctx), errPaused)
	if runsElsewhere || paused || judge.IsHeld(err) {
		return nil
	}
	return err
}

// run runs a job as its block in the configuration asks, and logs the result.
func (l *leader) run(ctx context.Context, kind jobs.Kind) error {
	log := l.log.Named(string(kind))
	r, err := l.RunJob(ctx, Request{Keyspace: l.ks, Job: l.scheduledJob(l.ks, kind), IfDue: true})
	if err == nil && !r.Audit.Sound() {
		log.Warn("the cache disagrees with the database; `stoker audit` tells more", "example", hclog.Quote(r.Audit.Examples[0].Key),
			"members", slices.Sorted(maps.Keys(r.Audit.Members)))
	}
	switch {
	case errors.Is(err, redisconn.ErrNearFull):
		log.Warn("stopped until it is next due", "result", r.String(), "error", err)
	case err != nil || r.Reason == "":
		return err
	case l.DryRun:
		log.Info("done as a dry run, which writes nothing", "would_be", r.String())
	default:
		log.Info("done", "reason", r.Reason, "result", r.String(), "took", r.Took.Round(time.Millisecond).String())
	}
	return nil
}
