package engine

import (
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/hitrate"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// Observer is told of the work that an Engine does.
type Observer interface {
	Batch(label keyspace.Label, counts outcome.Counts, lateness []time.Duration)
	Query(label keyspace.Label, took time.Duration, err error)
	Request(label keyspace.Label, took time.Duration, err error)
	Window(open time.Duration, commands int)
	Apps(n hitrate.Counts)
}

func (e *Engine) batchDone(ks *keyspace.Keyspace, counts outcome.Counts, lateness []time.Duration) {
	for _, o := range e.Observers {
		o.Batch(ks.Label, counts, lateness)
	}
	if counts[outcome.Dropped] > 0 {
		health.Warn(e.logOf(ks), 5*time.Minute, "keys come due faster than they are refreshed, and some wait for the next sweep; see `stoker check`")
		return
	}
	e.batches.Add(1)
	switch {
	case e.DryRun && e.running.Load() && counts[outcome.Refreshed]+counts[outcome.Nulled]+counts[outcome.Deleted] > 0:
		e.Log.Info("dry run: would write", "keyspace", ks.Label, "keys", counts.String())
	case counts.Total() > 0 && e.Log.IsDebug():
		e.Log.Debug("batch", "keyspace", ks.Label, "keys", counts.String())
	}
}

// Watched returns work on Redis that counts toward the process's health: it is stuck if it makes no
// progress, and Redis is failing if the work keeps failing.
func (e *Engine) Watched(name string, work func(context.Context) error) func(context.Context) error {
	return e.Health.Watch(name, func(ctx context.Context) error {
		err := work(ctx)
		if ctx.Err() == nil {
			e.Health.Tried(health.Server{Kind: health.Redis}, name, err)
		}
		return err
	})
}

// watchRefresher reports progress for as long as the refresher makes some, or has a reason not to.
func (e *Engine) watchRefresher(ctx context.Context) error {
	var longest time.Duration // that a batch may take beyond what health allows anyway
	for _, ks := range e.Config.Keyspaces {
		longest = max(longest, ks.BatchLimit()-5*keyspace.DefaultQueryTimeout)
	}
	for seen, moved := int64(0), time.Now(); loop.Sleep(ctx, loop.Tick/4) == nil; {
		batches, waiting := e.batches.Load(), false
		for _, b := range e.Budgets() {
			waiting = waiting || b.Paused || b.Waiting > 0 && b.InUse < b.Connections // for the rate limit, or a back-off
		}
		if batches != seen || waiting || e.Queued() == 0 {
			moved = time.Now()
		}
		if time.Since(moved) < longest+loop.Tick/8 {
			health.Progress(ctx)
		}
		seen = batches
	}
	return nil
}
