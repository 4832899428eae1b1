package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/prewarm"
)

// Request is one run of a job. A run by hand and one on schedule differ only in their Requests.
type Request struct {
	Keyspace *keyspace.Keyspace
	Kind     jobs.Kind

	// IfDue runs the job only if its record says that it is due once the lease is ours.
	IfDue bool
	// Unrecorded takes no lease and leaves the job's record alone.
	Unrecorded bool
	// Waiting is told who holds the lease while the run waits for it. If it is nil, the run fails with
	// a *lease.HeldError instead.
	Waiting func(holder string)

	Overwrite bool                   // a prewarm's: also refresh the entries that exist
	Started   func(done int64)       // told, unless nil, how many keys a prewarm's checkpoint had covered
	Progress  func(prewarm.Progress) // told, unless nil, of each batch of a prewarm

	Sample int  // an audit's: how many entries to compare; 0 for all
	Repair bool // refresh the wrong ones
}

// Result is how a run went. Of Keys, Build and Audit, the job's kind sets one.
type Result struct {
	Kind   jobs.Kind
	Reason string        // why it ran; "" if it did not
	Took   time.Duration // not counting the wait for the lease
	Keys   outcome.Counts
	Build  bloomsync.Build
	Audit  audit.Report
}

// recorded returns what the job's record keeps.
func (r Result) recorded() fmt.Stringer {
	return map[jobs.Kind]fmt.Stringer{jobs.Prewarm: r.Keys, jobs.Bloom: r.Build, jobs.Audit: r.Audit, jobs.Resync: r.Keys}[r.Kind]
}

func (r Result) String() string { return r.recorded().String() }

// RunJob takes a job's lease, runs the job and records how it went. A pause does not stop it.
func (e *Engine) RunJob(ctx context.Context, req Request) (Result, error) {
	j, _ := jobs.New(e.Store, req.Keyspace, req.Kind)
	if err := e.mayRun(ctx, req); err != nil {
		return Result{}, err
	}
	if req.Unrecorded || e.DryRun {
		return e.attempt(ctx, j, nil, "by hand", req)
	}
	ctx, l, err := lease.Await(ctx, e.Store.Client, j.LeaseKey(), lease.Owner(), req.Waiting)
	if err != nil {
		return Result{}, err
	}
	defer l.Release()
	if !e.running.Load() {
		defer e.lookups.Share(ctx)() // or the job would show as the apps' misses
	}
	reason := "by hand"
	if req.IfDue {
		record, err := j.Load(ctx) // the last holder may have done it
		reason = j.Due(record)
		if err != nil || reason == "" {
			return Result{}, err
		}
	}
	if req.Kind == jobs.Prewarm {
		e.markShards(ctx)
	}
	result, err := e.attempt(ctx, j, l, reason, req)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

// mayRun weighs a new sample before a job that writes, and returns the hold that forbids the job, if there is one.
func (e *Engine) mayRun(ctx context.Context, req Request) error {
	ks := req.Keyspace
	if req.Kind == jobs.Audit && !req.Repair {
		return nil
	}
	// If this sample fails, an earlier one will do. A resync and a filter can do without any.
	err := e.review(ctx, ks)
	if fills := req.Kind == jobs.Prewarm || req.Repair; err != nil && fills && !e.evidence.Of(ks).Sampled {
		return err
	}
	if req.Repair {
		return e.evidence.Of(ks).Closed(intent.Repair)
	}
	return e.holdOf(ks, req.Kind)
}

// attempt runs a job. With no lease it records nothing.
func (e *Engine) attempt(ctx context.Context, j jobs.Job, l *lease.Lease, reason string, req Request) (Result, error) {
	a, err := j.Begin(ctx, l, reason)
	if err != nil {
		return Result{}, err
	}
	e.logOf(req.Keyspace).Named(string(j.Kind)).Debug("starting", "reason", reason, "done_before", a.Done)
	r, start := Result{Kind: j.Kind, Reason: reason}, time.Now()
	switch j.Kind {
	case jobs.Prewarm:
		r.Keys, err = e.prewarm(ctx, a, req)
		if errors.Is(err, prewarm.ErrNothingLoaded) {
			a.Restart() // or the next run would pass over the keys that this one asked for
		}
		if n := r.Keys.Total(); err == nil && n > 0 && n == r.Keys[outcome.NoRow]+r.Keys[outcome.ForeignID] {
			health.Warn(e.logOf(req.Keyspace).Named("prewarm"), time.Hour, "none of the ids has a row, so nothing is filled; see that ids and query give the same column")
		}
	case jobs.Bloom:
		r.Build, err = e.spaces[req.Keyspace].filter.Rebuild(ctx, l)
		a.Done = r.Build.IDs
	case jobs.Resync:
		r.Keys, err = e.resync(ctx, req.Keyspace, a)
	case jobs.Audit:
		r.Audit, err = e.audit(ctx, req)
		a.Done = int64(r.Audit.Judged() + r.Audit.Skipped)
	}
	r.Took = time.Since(start)
	return r, a.End(ctx, r.recorded(), err)
}

// checkpoint is a prewarm's progress as its record stores it.
type checkpoint struct {
	After     []byte         `json:"after"` // an id need not be UTF-8
	Started   bool           `json:"started"`
	Counts    outcome.Counts `json:"counts"`
	Overwrite bool           `json:"overwrite"`
}

// prewarm goes on from the attempt's checkpoint, if it has one that serves.
func (e *Engine) prewarm(ctx context.Context, a *jobs.Attempt, req Request) (outcome.Counts, error) {
	ks := req.Keyspace
	var from checkpoint
	if json.Unmarshal(a.Checkpoint, &from) != nil || !from.Started || req.Overwrite && !from.Overwrite {
		from = checkpoint{}
		a.Restart()
	}
	if req.Started != nil {
		req.Started(a.Done)
	}
	// The keys that were hot come first. Whatever fails here fails the prewarm too, and is told then.
	if e.syncHot(ctx, ks) == nil {
		_, _ = e.fillHot(ctx, ks)
	}
	return prewarm.Run(ctx, prewarm.Options{
		Store: e.Store, Source: e.spaces[ks].source, Lister: e.Lister(ks), Writer: e.refresher, Keyspace: ks, Overwrite: req.Overwrite,
		From: prewarm.Progress{Counts: from.Counts, Cursor: source.Cursor{After: string(from.After), Started: from.Started}},
		Progress: func(p prewarm.Progress) {
			if p.Total > 0 {
				a.Total = int64(p.Total)
			}
			a.Advance(ctx, int64(p.Counts.Total()), checkpoint{[]byte(p.Cursor.After), p.Cursor.Started, p.Counts, req.Overwrite})
			if req.Progress != nil {
				req.Progress(p)
			}
		},
	})
}

// audit compares a sample of a keyspace's entries with their source. It writes only to repair: it then
// refreshes the wrong entries, and asks the daemons to rebuild a filter that rejects real keys.
func (e *Engine) audit(ctx context.Context, req Request) (audit.Report, error) {
	ks := req.Keyspace
	opts := audit.Options{Store: e.Store, Source: e.spaces[ks].source, Lister: e.Lister(ks), Keyspace: ks, Sample: req.Sample, MaxDuty: e.Config.Scan.MaxDuty}
	if ks.Bloom != nil {
		opts.Filter = func(ctx context.Context, keys []string) ([]filter.Answer, error) {
			return e.TestFilter(ctx, ks, keys...)
		}
	}
	if req.Repair {
		opts.Repair = func(ctx context.Context, keys []string) (outcome.Counts, error) {
			return e.write(ctx, budget.Refresh, ks, keys, intent.Repair)
		}
	}
	report, err := audit.Run(ctx, opts)
	if err == nil && req.Repair && report.Rejected > 0 && !e.DryRun {
		err = e.request(ctx, ks, jobs.Bloom, "an audit found real keys that it rejects")
	}
	return report, err
}

// Refresh gives each key its row anew, whether it is due, fresh or absent.
func (e *Engine) Refresh(ctx context.Context, ks *keyspace.Keyspace, keys []string) (outcome.Counts, error) {
	if err := e.review(ctx, ks); err != nil {
		return outcome.Counts{}, err
	}
	return e.write(ctx, budget.Refresh, ks, keys, intent.Asked)
}

// fillHot fills those of a keyspace's hot keys that are absent, ahead of all other database work.
func (e *Engine) fillHot(ctx context.Context, ks *keyspace.Keyspace) (outcome.Counts, error) {
	var keys []string
	for key := range e.hot.Of(ks).Hot {
		if e.hot.IsHot(ks, key) {
			keys = append(keys, key)
		}
	}
	return e.write(ctx, budget.Hot, ks, keys, intent.Deleted)
}

// write hands any number of keys to the refresher, a batch at a time.
func (e *Engine) write(ctx context.Context, p budget.Priority, ks *keyspace.Keyspace, keys []string, why intent.Reason) (total outcome.Counts, err error) {
	for batch := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(keys))), source.MaxBatch) {
		err := e.spaces[ks].source.Budget().Do(ctx, p, func(t *budget.Ticket) error {
			counts, err := e.refresher.Write(ctx, t, ks, batch, why)
			total.Add(counts)
			return err
		})
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
