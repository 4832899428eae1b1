package refresher

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
)

// batchTimeout ends a batch before its locks can expire.
const batchTimeout = entries.LockTTL - 2*time.Second

// batch is one run of a protocol over some keys of a keyspace, under one ticket.
type batch struct {
	*Refresher
	ks       *keyspace.Keyspace
	table    *source.Table
	ticket   *budget.Ticket
	counts   tally.Counts
	lateness []time.Duration
	// unsettled, in a late recheck, is the keys that may still hold an old row.
	unsettled map[string]bool
}

// run does one batch of n keys. Keys that the protocol did not account for have failed.
// A batch that has begun is not cut short by cancellation, so that it leaves nothing half done.
func (r *Refresher) run(ctx context.Context, ks *keyspace.Keyspace, t *budget.Ticket, n int, protocol func(context.Context, *batch) error) (tally.Counts, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), batchTimeout)
	defer cancel()
	b := &batch{Refresher: r, ks: ks, table: r.opts.Source.Table(ks), ticket: t}
	err := loop.Guard(r.opts.Log, func() error { return protocol(ctx, b) })
	if b.counts[tally.Failed] = n - b.counts.Total(); b.counts[tally.Failed] > 0 && err == nil {
		err = store.ErrShardDown
	}
	r.opts.Done(ks, b.counts, b.lateness)
	return b.counts, err
}

// count records what became of a key.
func (b *batch) count(key string, outcome tally.Outcome) {
	b.counts[outcome]++
	if outcome != tally.Locked && outcome != tally.Changed {
		delete(b.unsettled, key)
	}
}

// reachable returns the ids and keys of those keys that are entries and whose shards are up.
func (b *batch) reachable(keys []string) (ids, kept []string) {
	for _, key := range keys {
		if id, ok := b.ks.ID(key); !ok {
			b.count(key, tally.ForeignID)
		} else if !b.opts.Store.Down(key) {
			ids, kept = append(ids, id), append(kept, key)
		}
	}
	return ids, kept
}

// content returns what to store for a row in place of an old entry. If nothing, it counts why.
func (b *batch) content(key string, row source.Row, old entries.Entry, now time.Time) (entries.Content, bool) {
	switch row.Outcome {
	case source.Found:
		if c, ok := entries.Renewal(b.ks, b.ks.Timing, old, row.Value, now); ok {
			return c, true
		}
	case source.Absent:
		return entries.Absence(&b.ks.Format, b.opts.NullTTL(b.ks)), true
	case source.Foreign:
		b.count(key, tally.ForeignID)
		return entries.Content{}, false
	}
	b.count(key, tally.Unfit)
	b.warnOnce("a row is past a limit, or cannot be written in the keyspace's format; such rows are skipped", key)
	return entries.Content{}, false
}

// wrote accounts for a write that took effect.
func (b *batch) wrote(w *entries.Write, outcome tally.Outcome) {
	if w.New.Expiry.IsZero() {
		b.count(w.Key, tally.Nulled)
		return
	}
	b.count(w.Key, outcome)
	if b.comesDue(w.Key, w.New.Form) && !b.opts.DryRun {
		b.opts.Expires(b.ks, w.Key, w.New.Expiry)
	}
}

func (b *batch) warnOnce(message, exampleKey string, args ...any) {
	if _, seen := b.warned.LoadOrStore([2]string{string(b.ks.Label), message}, true); !seen {
		b.opts.Log.Warn(message, append([]any{"keyspace", b.ks.Label, "key", hclog.Quote(exampleKey)}, args...)...)
	}
}

// commit sends writes through one of the cache's steps, unless this is a dry run.
func (b *batch) commit(ctx context.Context, step func(context.Context, []entries.Write) ([]entries.Result, error), writes []entries.Write) ([]entries.Result, error) {
	if b.opts.DryRun {
		return allDone(len(writes)), nil
	}
	return step(ctx, writes)
}

func allDone(n int) []entries.Result {
	results := make([]entries.Result, n)
	for i := range results {
		results[i] = entries.Done
	}
	return results
}
