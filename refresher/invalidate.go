package refresher

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// invalidate is reconcile for a keyspace whose changed keys are deleted.
func (r *Refresher) invalidate(ctx context.Context, j job) error {
	ks := j.Keyspace
	if j.Why != intent.Committed {
		return r.expireStale(ctx, j)
	}
	_, err := r.run(ctx, job{Work: intent.Work{Keyspace: ks, Why: j.Why, Keys: j.keys()}}, func(b *batch, ctx context.Context, named job) error {
		// The gate allows this whatever they hold, so none is read. Only an app that is asked again needs to know which existed.
		remove := b.opts.Writer.Unlink
		if ks.AppWrites() || ks.Keys.HasField() {
			remove = func(ctx context.Context, keys []string) ([]entries.Result, error) { return b.remove(ctx, keys, 0) }
		}
		results, err := remove(ctx, named.Keys)
		for i, result := range results {
			switch result {
			case entries.Done:
				j.checks[i].Kind = outcome.Deleted
			case entries.Refused:
				j.checks[i].Kind = outcome.NotDue
			default:
				continue
			}
			b.counts[j.checks[i].Kind]++
		}
		return err
	})
	if ks.AppWrites() {
		r.requestAgain(ctx, ks, j.checks, j.Restore && ks.Restore)
	}
	return err
}

// remove has entries of any type go within some time, or at once if that is 0 or they are fields, which have no TTLs.
func (b *batch) remove(ctx context.Context, keys []string, within time.Duration) ([]entries.Result, error) {
	if b.ks.Keys.HasField() {
		return b.opts.Writer.DeleteFields(ctx, &b.ks.Format, keys)
	}
	return b.opts.Writer.Invalidate(ctx, keys, within)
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

// expireStale passes keys that no change has named through the gate, which has to tell entries from the app's other keys.
func (r *Refresher) expireStale(ctx context.Context, j job) error {
	ks, keys := j.Keyspace, j.keys()
	ids, found := make([]string, len(keys)), make([]source.Row, len(keys))
	for i, key := range keys {
		ids[i], _ = ks.Keys.ID(key)
	}
	if rows := r.opts.Rows(ctx, ks); rows != nil {
		found = whichHaveRows(ctx, rows, ids)
	}
	counts, err := r.run(ctx, j, func(b *batch, ctx context.Context, _ job) error {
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
		return b.pass(ctx, b.cases(nil, read, found, j.Why))
	})
	return cmp.Or(err, r.paceDeletes(ctx, j.Why, counts))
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
			return source.AbsentRows(ids)
		}
		if err != nil {
			break
		}
	}
	return rows[:len(ids)]
}
