package engine

import (
	"context"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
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
	opts := audit.Options{Store: e.Store, Source: e.spaces[ks].source, Lister: e.Lister(ks), Keyspace: ks, Sample: job.Sample, MaxDuty: e.Config.Scan.MaxDuty}
	if ks.Bloom != nil {
		opts.Filter = func(ctx context.Context, keys []string) ([]filter.Answer, error) {
			return e.TestFilter(ctx, ks, keys...)
		}
	}
	if job.Repair {
		opts.Repair = func(ctx context.Context, keys []string) (outcome.Counts, error) {
			return e.submit(ctx, ks, intent.Repair, keys)
		}
	}
	report, err := audit.Run(ctx, opts)
	a.Done = int64(report.Judged() + report.Skipped)
	if err == nil && job.Repair && report.Rejected > 0 && !e.DryRun {
		err = e.request(ctx, ks, jobs.Bloom, "an audit found real keys that it rejects")
	}
	return Result{Audit: report, summary: report}, err
}
