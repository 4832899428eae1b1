package engine

import (
	"context"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// resync is the Job that checks every cached key of a followed keyspace, after changes were missed.
type resync struct{}

func (resync) Kind() jobs.Kind { return jobs.Resync }

func (resync) policy(*keyspace.Keyspace) policy {
	return policy{patience: shortPatience, noDryRun: true}
}

// admit never refuses: a resync deletes what it cannot refresh, and meets any failure of the review itself.
func (resync) admit(ctx context.Context, e *Engine, ks *keyspace.Keyspace) error {
	_ = e.review(ctx, ks)
	return nil
}

func (resync) run(ctx context.Context, e *Engine, ks *keyspace.Keyspace, a *jobs.Attempt) (Result, error) {
	counts, err := e.resync(ctx, ks, a)
	return Result{Keys: counts, summary: counts}, err
}
