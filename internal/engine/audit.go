package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// Audit is the Job that compares a sample of a keyspace's entries with their source.
type Audit struct {
	Sample int // how many entries to compare; 0 for all
	// Repair refreshes the wrong entries, and asks the daemons to rebuild a filter that rejects real keys.
	// Without it an audit writes nothing.
	Repair bool
}

// Kind implements Job.
func (Audit) Kind() jobs.Kind { return jobs.Audit }

func (Audit) policy(*keyspace.Keyspace) policy { return policy{patience: longPatience} }

func (job Audit) admit(ctx context.Context, e *Engine, ks *keyspace.Keyspace) error {
	if !job.Repair {
		return nil
	}
	if err := e.reviewToFill(ctx, ks); err != nil {
		return err
	}
	return e.evidence.Of(ks).Closed(intent.Repair)
}

func (job Audit) run(ctx context.Context, e *Engine, ks *keyspace.Keyspace, a *jobs.Attempt) (Result, error) {
	report, err := audit.Run(ctx, job.options(ctx, e, ks))
	a.Done = int64(report.Read())
	if err == nil {
		err = job.mendFilter(ctx, e, ks, report)
	}
	return Result{Audit: report, summary: report}, err
}

// AuditAll runs an Audit of each of some keyspaces, on one scan, and hands yield each result. It takes no lease, and
// leaves the jobs' records alone.
func (e *Engine) AuditAll(ctx context.Context, keyspaces keyspace.Set, jobOf func(*keyspace.Keyspace) Audit, yield func(*keyspace.Keyspace, Result, error)) {
	e.Expect(keyspaces...)
	var admitted []audit.Options
	for _, ks := range keyspaces {
		if err := jobOf(ks).admit(ctx, e, ks); err != nil {
			yield(ks, Result{}, err)
		} else {
			admitted = append(admitted, jobOf(ks).options(ctx, e, ks))
		}
	}
	start := time.Now()
	audit.RunAll(ctx, admitted, func(i int, report audit.Report, err error) {
		ks := admitted[i].Keyspace
		if err == nil {
			err = jobOf(ks).mendFilter(ctx, e, ks, report)
		}
		yield(ks, Result{Reason: byHand, Took: time.Since(start), Audit: report, summary: report}, err)
	})
}

func (job Audit) options(ctx context.Context, e *Engine, ks *keyspace.Keyspace) audit.Options {
	opts := audit.Options{Store: e.Store, Source: e.spaces[ks].source, Lister: e.Lister(ks), Keyspace: ks, Sample: job.Sample, MaxDuty: e.Config.Scan.MaxDuty}
	if ks.Bloom != nil {
		opts.Filter = func(ctx context.Context, keys []string) ([]filter.Answer, error) {
			return e.TestFilter(ctx, ks, keys...)
		}
	}
	if !ks.Loads() || ks.AppWrites() {
		opts.Source, opts.RowsOnly = e.rowsOf(ctx, ks), true
	}
	if job.Repair {
		opts.Repair = func(ctx context.Context, keys []string) (outcome.Counts, error) {
			return e.submit(ctx, ks, intent.Repair, keys)
		}
	}
	return opts
}

// mendFilter asks for a rebuild of a filter that rejects real keys, if the audit is to repair.
func (job Audit) mendFilter(ctx context.Context, e *Engine, ks *keyspace.Keyspace, report audit.Report) error {
	if !job.Repair || report.Rejected == 0 {
		return nil
	}
	return e.request(ctx, ks, jobs.Bloom, "an audit found real keys that it rejects")
}

func (e *Engine) gateOf(ks *keyspace.Keyspace) func() judge.Gate {
	return func() judge.Gate { return e.evidence.Gate(ks) }
}

// newAuditor returns the continuous audit of the keyspaces that can have one.
func (e *Engine) newAuditor() *audit.Continuous {
	c := &audit.Continuous{
		Store: e.Store, Log: e.Log.Named("audit"), DryRun: e.DryRun,
		Submit: func(ctx context.Context, w intent.Work) (outcome.Counts, error) { return e.refresher.Submit(ctx, w) },
		Hurry:  func(sh redisconn.Shard) { e.scanner.HurryShard(sh) },
	}
	for _, ks := range e.Config.All {
		s := audit.Subject{
			Keyspace: ks, Source: e.spaces[ks].source, Settings: e.evidence.Settings(ks), Gate: e.gateOf(ks),
			Rows: func(ctx context.Context) source.Source { return e.rowsOf(ctx, ks) },
		}
		if ks.Follow != nil {
			s.Settings += " followed"
			s.Explains = func(ctx context.Context, wrongAt time.Time) (bool, error) { return e.isCatchingUp(ctx, ks, wrongAt) }
		}
		if ks.CanBeAudited() {
			c.Subjects = append(c.Subjects, s)
		}
	}
	return c
}

// isCatchingUp reports whether some changes from before a time have yet to reach a keyspace, by its follower or by a resync.
func (e *Engine) isCatchingUp(ctx context.Context, ks *keyspace.Keyspace, before time.Time) (bool, error) {
	followed, err := follow.Load(ctx, e.Store.Client, ks.Label)
	j, _ := jobs.New(e.Store, ks, jobs.Resync)
	resyncs, loadErr := j.Load(ctx)
	return followed == nil || followed.Current.Before(before) || j.Due(resyncs) != "", cmp.Or(err, loadErr)
}
