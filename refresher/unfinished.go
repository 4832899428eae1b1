package refresher

import (
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// A fill is on record in Redis from before its write until its second read. Otherwise:
//  1. we load the old row, and the app commits a new one and deletes the absent key;
//  2. our SET NX succeeds, and the process is killed;
//  3. nobody knows that the entry is ours and unconfirmed, so it stays for its whole TTL.
//
// A followed keyspace needs no such record, since its audit repairs any entry.

// beginFill records some writes that are about to be made, and returns what erases the record. If Redis does not take the
// record, as when its shard is down, the fill goes on without.
func (b *batch) beginFill(ctx context.Context, tried []addition) (end func()) {
	if len(tried) == 0 || b.ks.Follow != nil || b.opts.Store.Down(entries.FillsKey(b.ks.Label)) {
		return func() {}
	}
	checks := make([]outcome.Check, len(tried))
	for i, a := range tried {
		checks[i] = outcome.Check{Key: a.Key, Known: digestOf(a.row)}
	}
	fill, _ := b.opts.Writer.BeginFill(ctx, b.ks.Label, checks)
	return func() { _ = b.opts.Writer.EndFill(ctx, b.ks.Label, fill) } // a record that stays costs a few queries
}

// CheckUnfinished corrects the fills of a keyspace that were begun at least some time ago, and have not been confirmed.
// Their process may only be slow, so a record is kept until no write of that batch can still land.
func (r *Refresher) CheckUnfinished(ctx context.Context, ks *keyspace.Keyspace, age time.Duration) error {
	return r.cache.Fills(ctx, ks.Label, func(fill entries.Fill, checks []outcome.Check) error {
		since := r.opts.Store.Now().Sub(fill.Began)
		if since < age {
			return nil
		}
		_, err := r.Submit(ctx, intent.Work{Keyspace: ks, Why: intent.Restored, Checks: checks})
		again := slices.ContainsFunc(checks, func(c outcome.Check) bool { return c.Kind == outcome.Locked || c.Kind == outcome.Changed })
		if err != nil || again || since <= ks.BatchLimit() {
			return err
		}
		return r.opts.Writer.EndFill(ctx, ks.Label, fill)
	})
}
