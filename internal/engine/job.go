package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// Job is one kind of work on a whole keyspace, with the options of one run. To add a kind, name it in package jobs,
// implement Job, and list it in scheduledJob.
type Job interface {
	// Kind names the job's record and its lease.
	Kind() jobs.Kind
	// policy says when the job is started.
	policy(ks *keyspace.Keyspace) policy
	// admit weighs a new sample if the job writes, and returns the hold that forbids the job, if there is one.
	admit(ctx context.Context, e *Engine, ks *keyspace.Keyspace) error
	// run does the work. It sets its own part of the Result, and the summary, even if it fails.
	run(ctx context.Context, e *Engine, ks *keyspace.Keyspace, a *jobs.Attempt) (Result, error)
}

// policy is how a kind of job is started.
type policy struct {
	atStart     bool          // it is due whenever a fleet starts
	firstDelay  time.Duration // a new leader waits this long before it starts the job
	patience    time.Duration // the longest wait before a job that keeps failing is tried again
	marksShards bool          // it has to begin after every shard's data is dated; see markShards
	noDryRun    bool          // a daemon's dry run leaves it out
}

// The patience of a job that resumes where it stopped or mends wrong entries, and of one that can wait and reads
// everything again.
const (
	shortPatience = 15 * time.Second
	longPatience  = 2 * time.Minute
)

// scheduledJob returns a job with the options that its block in the configuration gives it.
func (e *Engine) scheduledJob(ks *keyspace.Keyspace, kind jobs.Kind) Job {
	switch kind {
	case jobs.Prewarm:
		return Prewarm{}
	case jobs.Bloom:
		return Rebuild{}
	case jobs.Audit:
		return Audit{Sample: ks.Audit.Sample, Repair: ks.Audit.Repair && e.evidence.Of(ks).Hold() == nil}
	case jobs.Resync:
		return resync{}
	}
	panic("no job of the kind " + kind)
}

// byHand is the reason for a run that a command has asked for.
const byHand = "by hand"

// Request is one run of a job. A run by hand and one on schedule differ only in their Requests.
type Request struct {
	Keyspace *keyspace.Keyspace
	Job      Job

	// IfDue runs the job only if its record says that it is due once the lease is ours.
	IfDue bool
	// Waiting is told who holds the lease while the run waits for it. If it is nil, the run fails with
	// a *lease.HeldError instead.
	Waiting func(holder string)
}

// Result is how a run went. Of Keys, Build and Audit, the job's kind sets one.
type Result struct {
	Reason string        // why it ran; "" if it did not
	Took   time.Duration // not counting the wait for the lease
	Keys   outcome.Counts
	Build  bloomsync.Build
	Audit  audit.Report

	summary fmt.Stringer // the one that is set, which the job's record keeps
}

func (r Result) String() string { return r.summary.String() }

// RunJob takes a job's lease, runs the job and records how it went. A pause does not stop it.
func (e *Engine) RunJob(ctx context.Context, req Request) (Result, error) {
	j, _ := jobs.New(e.Store, req.Keyspace, req.Job.Kind())
	if err := req.Job.admit(ctx, e, req.Keyspace); err != nil {
		return Result{}, err
	}
	if e.DryRun {
		return e.attempt(ctx, j, nil, byHand, req)
	}
	ctx, l, err := lease.Await(ctx, e.Store.Client, j.LeaseKey(), lease.Owner(), req.Waiting)
	if err != nil {
		return Result{}, err
	}
	defer l.Release()
	if !e.running.Load() {
		defer e.lookups.Share(ctx)() // or the job would show as the apps' misses
	}
	reason := byHand
	if req.IfDue {
		record, err := j.Load(ctx) // the last holder may have done it
		reason = j.Due(record)
		if err != nil || reason == "" {
			return Result{}, err
		}
	}
	if req.Job.policy(req.Keyspace).marksShards {
		e.markShards(ctx)
	}
	result, err := e.attempt(ctx, j, l, reason, req)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

// reviewToFill weighs a new sample before a job that fills entries. If that fails, an earlier sample will do.
func (e *Engine) reviewToFill(ctx context.Context, ks *keyspace.Keyspace) error {
	if err := e.review(ctx, ks); err != nil && !e.evidence.Of(ks).Sampled {
		return err
	}
	return nil
}

// attempt runs a job. With no lease it records nothing.
func (e *Engine) attempt(ctx context.Context, j jobs.Job, l *lease.Lease, reason string, req Request) (Result, error) {
	a, err := j.Begin(ctx, l, reason)
	if err != nil {
		return Result{}, err
	}
	e.logOf(req.Keyspace).Named(string(j.Kind)).Debug("starting", "reason", reason, "done_before", a.Done)
	start := time.Now()
	r, err := req.Job.run(ctx, e, req.Keyspace, a)
	r.Reason, r.Took = reason, time.Since(start)
	return r, a.End(ctx, r.summary, err)
}

// request asks for a run of a job that begins no earlier than now.
func (e *Engine) request(ctx context.Context, ks *keyspace.Keyspace, kind jobs.Kind, reason string) error {
	return e.requestSince(ctx, ks, kind, e.Store.Now().Add(time.Millisecond), reason) // requests are kept in whole milliseconds
}

// requestSince asks for a run that begins no earlier than some time. It does nothing if the keyspace lacks that job, or
// in a dry run.
func (e *Engine) requestSince(ctx context.Context, ks *keyspace.Keyspace, kind jobs.Kind, since time.Time, reason string) error {
	j, scheduled := jobs.New(e.Store, ks, kind)
	if !scheduled || e.DryRun {
		return nil
	}
	return j.Request(ctx, since, reason)
}
