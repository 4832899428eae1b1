package engine

import (
	"context"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/filter"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisson"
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

// TestFilter returns the answer of a keyspace's filter, of either layout, for each key.
func (e *Engine) TestFilter(ctx context.Context, ks *keyspace.Keyspace, keys ...string) ([]filter.Answer, error) {
	if ks.Bloom.Redisson != nil {
		return redisson.New(e.Store.Client, ks).Test(ctx, keys...)
	}
	return filter.NewReader(e.Store.Client, ks.Label).Test(ctx, keys...)
}

// FilterState describes a keyspace's filter, of either layout.
func (e *Engine) FilterState(ctx context.Context, ks *keyspace.Keyspace) (filter.State, error) {
	if ks.Bloom.Redisson != nil {
		return redisson.New(e.Store.Client, ks).State(ctx)
	}
	return filter.LoadState(ctx, e.Store.Client, ks.Label)
}
