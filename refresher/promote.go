package refresher

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// promotedMaxStale lets a promoted entry go in the end, should every daemon stop for good.
const promotedMaxStale = time.Hour

// The caller has other hot keys to look after, so a promotion waits only so long for the budget and for rows.
const (
	promotePatience = 500 * time.Millisecond
	promoteLimit    = 8 * time.Second
)

// promote wraps plain entries in envelopes that expire when their TTLs would have. It records the keys
// first, so that a crash cannot leave an envelope that nobody knows to unwrap.
func (b *batch) promote(ctx context.Context, keys []string) error {
	f, margin := &b.ks.Format, cmp.Or(b.ks.Timing.MaxStale, promotedMaxStale)
	var writes []entries.Write
	var wrapped []string
	var size int
	loading, cancel := context.WithTimeout(ctx, promoteLimit)
	defer cancel()
	keys, rows, err := b.rowsToPromote(loading, keys)
	if err != nil {
		return err
	}
	readErr := b.cache.Read(ctx, f, keys, func(i int, e entries.Entry) bool {
		if size >= roundBytes {
			b.counts[outcome.NotDue]++
			return true
		}
		if d := b.gate.Decide(judge.Case{ID: rows[i].ID, Why: intent.Promote, Entry: e, Row: rows[i]}); d.Action != judge.Wrap {
			b.leave(keys[i], d)
			if d.Outcome != outcome.NotDue {
				b.cooldown.put(keys[i], time.Now(), b.ks.Timing.TTL)
			}
			return true
		}
		envelope := entries.Content{Form: codec.Envelope, Raw: f.Wrap(e.Value, e.Expiry), TTL: e.TTL + margin, Expiry: f.Exact(e.Expiry)}
		if len(envelope.Raw) > codec.MaxValueBytes { // it could never be read again, to refresh or unwrap it
			b.counts[outcome.Unfit]++
			return true
		}
		writes, wrapped = append(writes, entries.Write{Key: keys[i], Old: e, New: envelope}), append(wrapped, keys[i])
		size += len(e.Raw)
		return true
	})
	if err := b.opts.Writer.Own(ctx, b.ks.Label, wrapped); err != nil {
		return err
	}
	results, err := b.opts.Writer.Swap(ctx, writes)
	for i, result := range results {
		switch result {
		case entries.Done:
			b.wrote(&writes[i], outcome.Promoted)
		case entries.Refused:
			b.counts[outcome.Changed]++
		}
	}
	return cmp.Or(readErr, err)
}

// rowsToPromote returns the rows of the first keys, as many as are worth holding at once. The others are offered again.
func (b *batch) rowsToPromote(ctx context.Context, keys []string) (loaded []string, rows []source.Row, err error) {
	candidates, waiting := b.cooldown.split(keys, time.Now())
	b.counts[outcome.NotDue] += len(waiting)
	ids, keys := b.reachable(candidates)
	if len(keys) == 0 {
		return nil, nil, nil
	}
	patience, cancel := context.WithTimeout(ctx, promotePatience)
	defer cancel()
	t, err := b.source.Budget().Acquire(patience, budget.Hot)
	if err != nil { // paused or backing off; the keys stay plain and are offered again
		b.counts[outcome.NotDue] += len(keys)
		return nil, nil, nil
	}
	defer t.Release()
	b.ticket = t
	rows, err = b.source.Load(ctx, t, ids)
	if err != nil {
		return nil, nil, err
	}
	b.counts[outcome.NotDue] += len(keys) - len(rows)
	return keys[:len(rows)], rows, b.describe(ctx)
}

// demote unwraps entries that promote wrapped, with the time they have left as their TTL, and only then forgets the
// keys. A hold does not stop it, since it only undoes.
//
// An overdue entry is deleted, unless its keyspace is being retired. Then it gets up to a minute, and not all the same,
// so that the app does not miss all its hottest keys at once.
func (b *batch) demote(ctx context.Context, keys []string, why intent.Reason) error {
	var grace time.Duration
	if why == intent.Retire {
		grace = min(b.ks.Timing.TTL, time.Minute)
	}
	var writes []entries.Write
	var settled []string
	var size int
	keys = slices.DeleteFunc(slices.Clone(keys), b.isDown)
	now := b.opts.Store.Now()
	readErr := b.cache.Read(ctx, &b.ks.Format, keys, func(i int, e entries.Entry) bool {
		if e.Form != codec.Envelope {
			b.counts[outcome.NotDue]++
			settled = append(settled, keys[i])
			return true
		}
		if size >= roundBytes { // the rest are offered again
			b.counts[outcome.NotDue]++
			return true
		}
		size += len(e.Raw)
		left := e.Expiry.Sub(now)
		if left <= 0 {
			left = grace - rand.N(grace/2+1)
		}
		plain := entries.Content{Form: codec.Plain, Raw: e.Value, TTL: left, Remove: left <= 0}
		writes = append(writes, entries.Write{Key: keys[i], Old: e, New: plain})
		return true
	})
	results, err := b.opts.Writer.Swap(ctx, writes)
	for i, result := range results {
		switch result {
		case entries.Done:
			b.counts[outcome.Demoted]++
			settled = append(settled, writes[i].Key)
		case entries.Refused:
			b.counts[outcome.Changed]++
		}
	}
	return cmp.Or(readErr, err, b.opts.Writer.Disown(ctx, b.ks.Label, settled))
}
