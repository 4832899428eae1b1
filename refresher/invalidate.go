package refresher

import (
	"cmp"
	"context"
	"errors"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Expire is Reconcile for the resync of a keyspace whose changed keys are deleted. rows tells which ids have rows,
// and is nil if nothing can.
func (r *Refresher) Expire(ctx context.Context, ks *keyspace.Keyspace, checks []outcome.Check, rows source.Source) error {
	up, failure := r.onLiveShards(checks)
	return cmp.Or(r.expireStale(ctx, ks, up, rows), r.paceDeletes(ctx, up), failure)
}

// requestAgain queues the keys that were just deleted, or all, for their app to fill. No old row is cached
// meanwhile, so the follower need not wait for an app that is slow or down.
func (r *Refresher) requestAgain(ctx context.Context, ks *keyspace.Keyspace, checks []*outcome.Check, all bool) {
	all = all && len(checks) > 0 && r.hasRoom(ctx, ks, checks[0].Key)
	var keys []string
	for _, c := range checks {
		c.Loaded = c.Kind == outcome.Deleted || all && c.Kind == outcome.NotDue
		if c.Loaded {
			keys = append(keys, c.Key)
		}
	}
	rest := r.queueOf(ks).offer(ks, requests, keys)
	r.dropped(ks, len(rest))
}

// invalidate is Reconcile for a keyspace whose changed keys are deleted. The gate allows that whatever they hold, so
// none is read.
func (r *Refresher) invalidate(ctx context.Context, ks *keyspace.Keyspace, checks []*outcome.Check) error {
	if len(checks) == 0 {
		return nil
	}
	_, err := r.run(ctx, ks, nil, len(checks), func(ctx context.Context, b *batch) error {
		results, err := r.opts.Writer.Invalidate(ctx, checkedKeys(checks), 0)
		for i, result := range results {
			switch result {
			case entries.Done:
				checks[i].Kind = outcome.Deleted
			case entries.Refused:
				checks[i].Kind = outcome.NotDue
			default:
				continue
			}
			b.counts[checks[i].Kind]++
		}
		return err
	})
	return err
}

// expireStale passes keys that no change has named through the gate, which has to tell entries from the app's other keys.
func (r *Refresher) expireStale(ctx context.Context, ks *keyspace.Keyspace, checks []*outcome.Check, rows source.Source) error {
	keys := checkedKeys(checks)
	ids, found := make([]string, len(keys)), make([]source.Row, len(keys))
	for i, key := range keys {
		ids[i], _ = ks.Keys.ID(key)
	}
	if rows != nil {
		found = whichHaveRows(ctx, rows, ids)
	}
	return r.runChecks(ctx, ks, nil, checks, func(ctx context.Context, b *batch) error {
		read := make([]entries.Write, len(keys))
		for i, key := range keys {
			read[i].Key, read[i].Old.Type, found[i].ID = key, entries.UnknownType, ids[i]
		}
		err := b.cache.ReadToJudge(ctx, &ks.Format, keys, func(i int, e entries.Entry) bool {
			read[i].Old = e
			return true
		})
		if err != nil {
			return err
		}
		return b.pass(ctx, b.cases(read, found, intent.Resync))
	})
}

// whichHaveRows returns a row with no value for each id. If the source fails, as when the table is gone, the rows are zero.
func whichHaveRows(ctx context.Context, src source.Source, ids []string) []source.Row {
	rows := make([]source.Row, 0, len(ids))
	for len(rows) < len(ids) {
		err := src.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) error {
			part, err := src.Load(ctx, t, ids[len(rows):])
			for _, row := range part {
				rows = append(rows, source.Row{ID: row.ID, Outcome: row.Outcome})
			}
			return err
		})
		if errors.Is(err, source.ErrEmpty) {
			return absentRows(ids)
		}
		if err != nil {
			break
		}
	}
	return rows[:len(ids)]
}
