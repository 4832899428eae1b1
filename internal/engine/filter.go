package engine

import (
	"context"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Filter returns the worker of a keyspace's Bloom filter.
func (e *Engine) Filter(ks *keyspace.Keyspace) *bloomsync.Filter {
	return bloomsync.New(bloomsync.Options{Store: e.Store, Source: e.Source, Log: e.Log, DryRun: e.DryRun}, ks)
}

// Rebuild does a filter rebuild that has begun, and records its end.
func Rebuild(ctx context.Context, a *jobs.Attempt, f *bloomsync.Filter) (bloomsync.Build, error) {
	build, err := f.Rebuild(ctx, a.Lease)
	a.Done = build.IDs
	return build, a.End(ctx, build, err)
}
