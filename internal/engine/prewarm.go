package engine

import (
	"context"
	"encoding/json"

	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/tally"
	"github.com/cache-stoker/stoker/prewarm"
)

// checkpoint is a prewarm's progress as its record stores it.
type checkpoint struct {
	After     []byte       `json:"after"` // an id need not be UTF-8
	Started   bool         `json:"started"`
	Counts    tally.Counts `json:"counts"`
	Overwrite bool         `json:"overwrite"`
}

// Resume reports whether a prewarm can go on from its checkpoint, and otherwise has it start afresh.
func Resume(a *jobs.Attempt, overwrite bool) bool {
	var from checkpoint
	if json.Unmarshal(a.Checkpoint, &from) != nil || !from.Started || overwrite && !from.Overwrite {
		a.Restart()
		return false
	}
	return true
}

// Prewarm does a prewarm that has begun, from its checkpoint if it has one, and records its end.
// report may be nil.
func (e *Engine) Prewarm(ctx context.Context, a *jobs.Attempt, overwrite bool, report func(prewarm.Progress)) (tally.Counts, error) {
	var from checkpoint
	if Resume(a, overwrite) {
		_ = json.Unmarshal(a.Checkpoint, &from) // Resume has read it
	}
	counts, err := prewarm.Run(ctx, prewarm.Options{
		Store: e.Store, Source: e.Source, Writer: e.Refresher, Keyspace: a.Job.Keyspace, Overwrite: overwrite,
		From: prewarm.Progress{Counts: from.Counts, Cursor: source.Cursor{After: string(from.After), Started: from.Started}},
		Progress: func(p prewarm.Progress) {
			if p.Total > 0 {
				a.Total = int64(p.Total)
			}
			a.Advance(ctx, int64(p.Counts.Total()), checkpoint{[]byte(p.Cursor.After), p.Cursor.Started, p.Counts, overwrite})
			if report != nil {
				report(p)
			}
		},
	})
	return counts, a.End(ctx, counts, err)
}
