package refresher

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
)

// fillAttempts is how often a row that keeps changing is tried, before its key is left absent.
const fillAttempts = 3

// Fill gives the keys that are absent their rows. It takes up to source.MaxBatch distinct keys.
// With mark set, an absent key without a row gets a null marker.
func (r *Refresher) Fill(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, keys []string, mark bool) (tally.Counts, error) {
	return r.run(ctx, ks, t, len(keys), func(ctx context.Context, b *batch) error {
		_, keys := b.reachable(keys)
		missing, err := b.cache.Missing(ctx, keys)
		if err != nil {
			return err
		}
		b.counts[tally.Present] += len(keys) - len(missing)
		return b.loadAndFill(ctx, missing, mark)
	})
}

// FillPage is Fill for rows that were just read under the same ticket.
func (r *Refresher) FillPage(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, page source.Page) (tally.Counts, error) {
	return r.run(ctx, ks, t, len(page.Rows), func(ctx context.Context, b *batch) error {
		return b.fill(ctx, page.Rows, false, func() ([]source.Row, error) { return b.table.Reread(ctx, t, page) })
	})
}

func (b *batch) loadAndFill(ctx context.Context, keys []string, mark bool) error {
	ids, _ := b.reachable(keys)
	rows, err := b.table.Load(ctx, b.ticket, ids)
	if err != nil {
		return err
	}
	return b.fill(ctx, rows, mark, func() ([]source.Row, error) { return b.table.Load(ctx, b.ticket, ids) })
}

// fill is the protocol for absent keys: set if absent, read the rows again, and take back what changed.
//
// SET NX alone is not enough, because deleting an absent key leaves no trace:
//  1. we load the old row;
//  2. the app commits a new one and deletes the key, which is not there yet;
//  3. our SET NX succeeds, and the old row stays cached.
//
// A commit either precedes the second read, which shows it, or follows our write, which its DEL removes.
func (b *batch) fill(ctx context.Context, rows []source.Row, mark bool, reread func() ([]source.Row, error)) (failure error) {
	for attempt := 1; ; attempt++ {
		writes, from := b.additions(rows, mark)
		results, err := b.add(ctx, writes)
		failure = cmp.Or(failure, err)

		var written []int // what may have been written, as indexes of writes
		var unanswered []string
		for i, result := range results {
			switch result {
			case entries.Refused:
				b.count(writes[i].Key, tally.Present)
			case entries.Unknown:
				unanswered = append(unanswered, writes[i].Key)
				fallthrough
			default:
				written = append(written, i)
			}
		}
		if !store.Refused(err) {
			b.doubt(b.ks, unanswered) // such a write can still land after the second read
		}
		if len(written) == 0 {
			return failure
		}

		if b.opts.DryRun {
			reread = func() ([]source.Row, error) { return rows, nil }
		}
		again, err := reread()
		var wrong, wrongIDs []string
		var newer []source.Row
		for _, i := range written {
			switch {
			case err != nil:
				wrong = append(wrong, writes[i].Key)
			case again[from[i]] != rows[from[i]]:
				row := again[from[i]]
				wrong, wrongIDs, newer = append(wrong, writes[i].Key), append(wrongIDs, row.ID), append(newer, row)
			case results[i] == entries.Done:
				b.wrote(&writes[i], tally.Filled)
			}
		}
		if err := cmp.Or(b.takeBack(ctx, wrong), err); err != nil || len(wrong) == 0 {
			return cmp.Or(err, failure)
		}
		if attempt == fillAttempts {
			b.counts[tally.Changed] += len(wrong)
			return failure
		}
		rows, reread = newer, func() ([]source.Row, error) { return b.table.Load(ctx, b.ticket, wrongIDs) }
	}
}

// additions returns the writes that rows call for, and the index of each one's row.
func (b *batch) additions(rows []source.Row, mark bool) (writes []entries.Write, from []int) {
	writes, from = make([]entries.Write, 0, len(rows)), make([]int, 0, len(rows))
	now := b.opts.Store.Now()
	for i, row := range rows {
		key := b.ks.Key(row.ID)
		if row.Outcome == source.Absent && (!mark || b.ks.Format.NoNullMarker) {
			b.count(key, tally.NoRow)
		} else if !b.opts.Store.Down(key) {
			if content, ok := b.content(key, row, entries.Entry{}, now); ok {
				writes, from = append(writes, entries.Write{Key: key, New: content}), append(from, i)
			}
		}
	}
	return writes, from
}

// add sets the keys that are absent or, in a dry run, finds out which those are.
func (b *batch) add(ctx context.Context, writes []entries.Write) ([]entries.Result, error) {
	if !b.opts.DryRun {
		return b.cache.Add(ctx, writes)
	}
	keys := make([]string, len(writes))
	for i := range writes {
		keys[i] = writes[i].Key
	}
	results := make([]entries.Result, len(writes))
	return results, b.cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		if results[i] = entries.Refused; ttl == entries.NoKey {
			results[i] = entries.Done
		}
	})
}

// takeBack deletes whatever the keys hold, not only our own bytes: a promotion may have wrapped them.
func (b *batch) takeBack(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), store.Timeout)
	defer cancel()
	if err := b.cache.Delete(ctx, keys); err != nil {
		b.doubt(b.ks, keys)
		return fmt.Errorf("%d keys from %q on may hold old rows until they are reloaded: %w", len(keys), keys[0], err)
	}
	return nil
}
