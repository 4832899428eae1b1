package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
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
	var from audit.Progress
	if json.Unmarshal(a.Checkpoint, &from) != nil {
		from = audit.Progress{}
	}
	counts, err := e.resync(ctx, ks, from, func(p audit.Progress) { a.Advance(ctx, int64(p.Counts.Total()), p) })
	return Result{Keys: counts, summary: counts}, err
}

// resync checks every cached key, and asks for the jobs that make up for the new rows that were missed.
func (e *Engine) resync(ctx context.Context, ks *keyspace.Keyspace, from audit.Progress, saved func(audit.Progress)) (counts outcome.Counts, err error) {
	if err := loop.Sleep(ctx, follow.ResyncDelay); err != nil {
		return counts, err
	}
	record, err := follow.Load(ctx, e.Store.Client, ks.Label)
	if err != nil || record == nil {
		return counts, cmp.Or(err, errors.New("the follower has not started"))
	}
	if record.KeepsStar(ks) {
		return counts, follow.StarIsText
	}
	pass := audit.Resync{
		Options: audit.Options{Store: e.Store, Source: e.spaces[ks].source, Keyspace: ks, MaxDuty: e.Config.Scan.MaxDuty},
		Gate:    e.gateOf(ks), Submit: e.refresher.Submit, Saved: saved,
		Admits: func(id string) bool { return record.IDs.Admits(ks, id) },
	}
	counts, err = pass.Run(ctx, from)
	if err == nil && ks.Restore {
		err = e.request(ctx, ks, jobs.Prewarm, "the keyspace was resynced")
	}
	if err == nil && ks.Bloom != nil && ks.Bloom.Redisson != nil { // which, unlike Stoker's own, cannot be marked as lacking rows
		err = e.request(ctx, ks, jobs.Bloom, "the keyspace was resynced")
	}
	return counts, err
}
