package engine

import (
	"context"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// Rebuild is the Job that builds a keyspace's Bloom filter anew.
type Rebuild struct{}

// Kind implements Job.
func (Rebuild) Kind() jobs.Kind { return jobs.Bloom }

func (Rebuild) policy(*keyspace.Keyspace) policy {
	return policy{atStart: true, patience: longPatience}
}

func (Rebuild) admit(ctx context.Context, e *Engine, ks *keyspace.Keyspace) error {
	_ = e.review(ctx, ks) // a filter can do without a sample
	return e.holdOf(ks, jobs.Bloom)
}

func (Rebuild) run(ctx context.Context, e *Engine, ks *keyspace.Keyspace, a *jobs.Attempt) (Result, error) {
	build, err := e.spaces[ks].filter.Rebuild(ctx, a.Lease())
	a.Done = build.IDs
	return Result{Build: build, summary: build}, err
}

func (e *Engine) newFilter(ks *keyspace.Keyspace) *bloomsync.Filter {
	opts := bloomsync.Options{Store: e.Store, Lister: e.Lister(ks), Log: e.logOf(ks), Follower: e.followerOf(ks)}
	for _, other := range e.Config.Keyspaces {
		if other.Bloom != nil && other.Source == ks.Source {
			opts.Filters++
		}
	}
	return bloomsync.New(opts, ks)
}

// keepFilter keeps the filter up between rebuilds, until ctx ends.
func (l *leader) keepFilter(ctx context.Context) {
	if l.ks.Bloom.Redisson != nil {
		log := l.log.Named("bloom top-up")
		defer loop.Background(ctx, func(ctx context.Context) { loop.Run(ctx, log, time.Minute, l.topUpFilter) })()
	}
	loop.Repeat(l.sharing(ctx), l.log.Named("bloom"), loop.Tick, l.tendFilter)
	if !errors.Is(context.Cause(ctx), lease.ErrLost) { // or another instance may be tending it already
		l.spaces[l.ks].filter.Leave(ctx)
	}
}

func (l *leader) topUpFilter(ctx context.Context) (time.Duration, error) {
	if l.Paused() {
		return loop.Tick, nil
	}
	return l.spaces[l.ks].filter.TopUp(ctx)
}

func (l *leader) tendFilter(ctx context.Context) error {
	f := l.spaces[l.ks].filter
	if l.holdOf(l.ks, jobs.Bloom) != nil { // the filter may be of another database's rows
		return f.Unseal(ctx, "the keyspace is held")
	}
	began := l.Store.Now()
	reason, err := f.Tend(ctx, l.Paused())
	if reason == "" {
		return err
	}
	// A build that is under way may well cure it, and Tend says so again if it does not.
	j, _ := jobs.New(l.Store, l.ks, jobs.Bloom)
	r, loadErr := j.Load(ctx)
	building := r.Unfinished != nil && j.Due(r) != ""
	builtSince := r.Last != nil && r.Last.Updated.After(began)
	if loadErr != nil || building || builtSince {
		return err
	}
	return errors.Join(err, j.Request(ctx, began, reason))
}
