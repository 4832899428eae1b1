package engine

import (
	"context"

	"github.com/cache-stoker/stoker/internal/audit"
	"github.com/cache-stoker/stoker/internal/filter"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/tally"
)

// Audit compares a sample of a keyspace's entries with MySQL; all of them if sample is 0. It writes only
// to repair: it then refreshes the wrong entries, and asks the daemons to rebuild a filter that rejects real keys.
func (e *Engine) Audit(ctx context.Context, ks *keyspace.Keyspace, sample int, repair bool) (audit.Report, error) {
	opts := audit.Options{Store: e.Store, Source: e.Source, Keyspace: ks, Sample: sample, MaxDuty: e.Config.Scan.MaxDuty}
	if ks.Bloom != nil {
		opts.Filter = func(ctx context.Context, keys []string) ([]filter.Answer, error) {
			return e.TestFilter(ctx, ks, keys...)
		}
	}
	if repair {
		opts.Repair = func(ctx context.Context, keys []string) (tally.Counts, error) { return e.Refresh(ctx, ks, keys) }
	}
	report, err := audit.Run(ctx, opts)
	if err == nil && repair && report.Rejected > 0 && !e.DryRun {
		j, _ := jobs.New(e.Store, ks, jobs.Bloom)
		err = j.Request(ctx, e.Store.Now(), "an audit found real keys that it rejects")
	}
	return report, err
}
