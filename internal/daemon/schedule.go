package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/audit"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/lease"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/store"
)

// patience is the longest wait before a job that keeps failing is tried again. A prewarm resumes where
// it stopped; the others read everything again.
func patience(kind jobs.Kind) time.Duration {
	if kind == jobs.Prewarm {
		return 15 * time.Second
	}
	return 2 * time.Minute
}

// schedule runs a job whenever its record says that it is due.
func (w *steward) schedule(ctx context.Context, j jobs.Job, starting bool) {
	log := w.log.Named(string(j.Kind))
	if j.Kind == jobs.Prewarm && w.ks.Restore {
		_ = loop.Sleep(ctx, tick) // a prewarm that began before deletes are heard would have to be repeated
	}
	loop.Run(ctx, log, patience(j.Kind), loop.Every(tick/2, func(ctx context.Context) error {
		r, err := j.Load(ctx)
		if err != nil {
			return err
		}
		if starting && j.Due(r) == "" { // a run that is due anyway keeps its checkpoint
			if err := j.Request(ctx, w.self.Since, "the daemon started"); err != nil {
				return err
			}
		} else if j.Due(r) == "" {
			return nil
		}
		starting = false
		return w.runIfDue(ctx, j)
	}))
}

// runIfDue takes it for no failure that a pause, or another holder of the lease, stands in its way.
func (w *steward) runIfDue(ctx context.Context, j jobs.Job) error {
	ctx, done := w.pause.interrupt(ctx)
	defer done()
	if ctx.Err() != nil {
		return nil
	}
	err := w.runUnderLease(ctx, j)
	if _, held := errors.AsType[*lease.HeldError](err); held || errors.Is(context.Cause(ctx), errPaused) {
		return nil
	}
	return err
}

func (w *steward) runUnderLease(ctx context.Context, j jobs.Job) error {
	ctx, l, err := lease.Acquire(ctx, w.Store.Client, j.LeaseKey(), w.self.Owner)
	if err != nil {
		return err
	}
	defer l.Release()
	r, err := j.Load(ctx) // the last holder may have done it
	if err != nil || j.Due(r) == "" {
		return err
	}
	return w.run(ctx, j, l, j.Due(r))
}

// rehearse is a dry run's steward: it does each job once, and holds and records nothing.
func (w *steward) rehearse(ctx context.Context) {
	for _, j := range w.jobs {
		if err := w.run(ctx, j, nil, "dry run"); err != nil && ctx.Err() == nil {
			w.log.Named(string(j.Kind)).Warn("failed", "error", err)
		}
	}
}

func (w *steward) run(ctx context.Context, j jobs.Job, l *lease.Lease, reason string) error {
	if j.Kind == jobs.Prewarm && !w.DryRun {
		w.markShards(ctx)
	}
	a, err := j.Begin(ctx, l, reason)
	if err != nil {
		return err
	}
	log, start := w.log.Named(string(j.Kind)), time.Now()
	log.Debug("starting", "reason", reason, "done_before", a.Done)
	var result fmt.Stringer
	switch j.Kind {
	case jobs.Prewarm:
		// The keys that were hot come first. Whatever fails here fails the prewarm too, and is told then.
		if w.followHot(ctx, w.ks) == nil {
			_, _ = w.FillHot(ctx, w.ks)
		}
		result, err = w.Prewarm(ctx, a, false, nil)
	case jobs.Bloom:
		result, err = engine.Rebuild(ctx, a, w.filter)
	case jobs.Audit:
		result, err = w.runAudit(ctx, log, a)
	}
	switch {
	case errors.Is(err, store.ErrNearFull):
		log.Warn("stopped until it is next due", "result", result.String(), "error", err)
	case err != nil:
		return err
	case w.DryRun:
		log.Info("done as a dry run, which writes nothing", "would_be", result.String())
	default:
		log.Info("done", "reason", reason, "result", result.String(), "took", time.Since(start).Round(time.Millisecond).String())
	}
	return nil
}

func (w *steward) runAudit(ctx context.Context, log hclog.Logger, a *jobs.Attempt) (audit.Report, error) {
	report, err := w.Audit(ctx, w.ks, w.ks.Audit.Sample, w.ks.Audit.Repair)
	if err == nil && !report.Sound() {
		log.Warn("the cache disagrees with MySQL; `stoker audit` tells more", "example", hclog.Quote(report.Examples[0].Key),
			"members", slices.Sorted(maps.Keys(report.Members)))
	}
	a.Done = int64(report.Judged() + report.Skipped)
	return report, a.End(ctx, report, err)
}
