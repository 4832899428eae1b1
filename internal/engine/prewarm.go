package engine

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/prewarm"
)

// Prewarm is the Job that fills a keyspace's absent keys.
type Prewarm struct {
	Overwrite bool                   // also refresh the entries that exist
	Started   func(done int64)       // told, unless nil, how many keys the checkpoint had covered
	Progress  func(prewarm.Progress) // told, unless nil, of each batch
}

// Kind implements Job.
func (Prewarm) Kind() jobs.Kind { return jobs.Prewarm }

func (Prewarm) policy(ks *keyspace.Keyspace) policy {
	p := policy{atStart: true, patience: shortPatience, marksShards: true}
	if ks.Restore { // a prewarm that began before deletes are heard would have to be repeated
		p.firstDelay = loop.Tick
	}
	return p
}

func (Prewarm) admit(ctx context.Context, e *Engine, ks *keyspace.Keyspace) error {
	if err := e.reviewToFill(ctx, ks); err != nil {
		return err
	}
	return e.holdOf(ks, jobs.Prewarm)
}

func (job Prewarm) run(ctx context.Context, e *Engine, ks *keyspace.Keyspace, a *jobs.Attempt) (Result, error) {
	counts, err := job.fill(ctx, e, ks, a)
	if errors.Is(err, prewarm.ErrNothingLoaded) {
		a.Restart() // or the next run would pass over the keys that this one asked for
	}
	noneHasARow := counts.Total() > 0 && counts.Total() == counts[outcome.NoRow]+counts[outcome.ForeignID]
	if err == nil && noneHasARow {
		health.Warn(e.logOf(ks).Named("prewarm"), time.Hour,
			"none of the ids has a row, so nothing is filled; see that ids and query give the same column")
	}
	return Result{Keys: counts, summary: counts}, err
}

// checkpoint is a prewarm's progress as its record stores it.
type checkpoint struct {
	After     []byte         `json:"after"` // an id need not be UTF-8
	Started   bool           `json:"started"`
	Counts    outcome.Counts `json:"counts"`
	Overwrite bool           `json:"overwrite"`
}

// fill goes on from the attempt's checkpoint, if it has one that serves.
func (job Prewarm) fill(ctx context.Context, e *Engine, ks *keyspace.Keyspace, a *jobs.Attempt) (outcome.Counts, error) {
	var from checkpoint
	resumable := json.Unmarshal(a.Checkpoint, &from) == nil && from.Started
	overwritesMore := job.Overwrite && !from.Overwrite
	if !resumable || overwritesMore {
		from = checkpoint{}
		a.Restart()
	}
	if job.Started != nil {
		job.Started(a.Done)
	}
	// Whatever fails in these two steps fails the prewarm too, and is told then.
	if !e.running.Load() { // the last run by hand may have been killed; a daemon checks all the time
		_ = e.refresher.CheckUnfinished(ctx, ks, 0)
	}
	if e.syncHot(ctx, ks) == nil { // the keys that were hot come first
		_ = e.fillHot(ctx, ks)
	}
	return prewarm.Run(ctx, prewarm.Options{
		Store: e.Store, Source: e.spaces[ks].source, Lister: e.Lister(ks), Submit: e.refresher.Submit, Keyspace: ks, Overwrite: job.Overwrite,
		From: prewarm.Progress{Counts: from.Counts, Cursor: source.Cursor{After: string(from.After), Started: from.Started}},
		Progress: func(p prewarm.Progress) {
			if p.Total > 0 {
				a.Total = int64(p.Total)
			}
			a.Advance(ctx, int64(p.Counts.Total()), checkpoint{[]byte(p.Cursor.After), p.Cursor.Started, p.Counts, job.Overwrite})
			if job.Progress != nil {
				job.Progress(p)
			}
		},
	})
}
