package refresher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// ruling is a key that exists, on its way through the gate.
type ruling struct {
	key string
	judge.Case
	judge.Decision
}

// cases prepares entries that were read, and their rows, for the gate. It keeps them in room, which may be nil.
func (b *batch) cases(room []ruling, read []entries.Write, rows []source.Row, why intent.Reason) []*ruling {
	orphans := 0
	for _, row := range rows {
		if row.Outcome == source.Absent {
			orphans++
		}
	}
	all, stored := make([]*ruling, len(rows)), slices.Grow(room, len(rows))[:len(rows)]
	var withRows []judge.Observation
	for i, row := range rows {
		c := judge.Case{ID: row.ID, Why: why, Entry: read[i].Old, Row: row, Unnamed: b.unnamed, ManyOrphans: orphans >= keyspace.ManyEntries}
		c.Recached = why == intent.Audited && b.opts.Evidence.WasDropped(b.ks, read[i].Key, row)
		if check := b.tracked[read[i].Key]; check != nil {
			c.Transitions, c.Ours = check.Transitions(), b.stillOurs(read[i].Key, c.Entry)
			c.Rewritten = check.Rechecked && check.Replaced != uint32(digestOfEntry(c.Entry))
			if check.Turn == outcome.First {
				check.SetTransitions(b.gate.MayShowCopies(c))
				c.Transitions = nil
				if !check.Rechecked { // or else the entry is newer than the change
					check.Replaced = uint32(digestOfEntry(c.Entry))
				}
			}
		}
		stored[i], all[i] = ruling{key: read[i].Key, Case: c}, &stored[i]
		// One stands for the batch, unless some keys are to be judged by their likeness to the others.
		if row.Outcome == source.Found && c.Entry.Form != codec.Missing && (withRows == nil || orphans > 0) {
			withRows = append(withRows, judge.Observation{Entry: c.Entry, Row: row})
		}
	}
	b.noteRows(b.gate.Typical(withRows)...)
	return all
}

// pass does to each key what the gate allows, and accounts for it. It is the only way in which an entry is replaced.
func (b *batch) pass(ctx context.Context, all []*ruling) error {
	// Most are swapped. Those that cannot be compared are deleted whatever they hold by then.
	var deleted, shortened []*ruling
	swapped := all[:0]
	writes, giveBack := spareWrites.borrow(len(all))
	defer giveBack()
	now := b.opts.Store.Now()
	for _, r := range all {
		var content entries.Content
		if r.Why == intent.Restored && digestOf(r.Row) == b.tracked[r.key].Known {
			r.Outcome = outcome.NotDue
		} else {
			r.Decision, content = b.decide(r.Case, now)
		}
		switch {
		case r.Action == judge.Leave:
			b.keep(r)
		case r.Action == judge.Shorten:
			shortened = append(shortened, r)
		case r.Action == judge.Delete && !r.Entry.Comparable():
			deleted = append(deleted, r)
		default:
			swapped, writes = append(swapped, r), append(writes, entries.Write{Key: r.key, Old: r.Entry, New: content, Spare: r.Spare})
		}
	}
	return cmp.Or(b.swap(ctx, swapped, writes), b.expire(ctx, deleted, 0), b.expire(ctx, shortened, judge.ShortenTo))
}

// keep accounts for an entry that stays as it is.
func (b *batch) keep(r *ruling) {
	b.leave(r.key, r.Decision)
	if c := b.tracked[r.key]; c != nil && r.Outcome == outcome.NotDue && !b.awaitsRecheck(r.key, r.Decision) {
		c.Known = digestOfEntry(r.Entry)
	}
	if r.Refusal.Exists() {
		b.cooldown.put(r.key, time.Now(), b.ks.Timing.TTL)
	}
}

func (b *batch) swap(ctx context.Context, all []*ruling, writes []entries.Write) error {
	if slices.ContainsFunc(all, func(r *ruling) bool { return r.Action == judge.Store }) {
		b.opts.Evidence.Writing(ctx, b.ks)
	}
	results, err := b.opts.Writer.Swap(ctx, writes)
	now := b.opts.Store.Now()
	var unwritten []*ruling
	for i, result := range results {
		switch r := all[i]; {
		case result == entries.Refused:
			b.count(r.key, outcome.Changed)
		case result == entries.Unknown:
			if r.Why.Policy().Stale && !r.Unwritable {
				r.Unwritable = true
				unwritten = append(unwritten, r)
			}
		case r.Action == judge.Delete:
			b.opts.Wrote(b.ks, r.key)
			b.removed(r)
		default:
			b.remember(r.key, r.Row)
			b.wrote(&writes[i], outcome.Refreshed)
			if r.Refusal.Exists() && !b.awaitsRecheck(r.key, r.Decision) {
				b.warn(b.ks, "some fields of a hash are left as they are: "+r.Refusal.Error(), r.key)
			}
			if r.Why == intent.Due {
				b.lateness = append(b.lateness, now.Sub(r.Entry.Expiry))
			}
		}
	}
	if !redisconn.Full(err) || unwritten == nil {
		return err
	}
	// A Redis that is full still deletes. Its error stands only for the entries that may not be deleted.
	before, n := b.counts.Total(), len(unwritten)
	if again := b.pass(ctx, unwritten); again != nil || b.counts.Total() == before+n {
		return again
	}
	return err
}

// expire has keys of any type go within some time, or at once if that is 0.
func (b *batch) expire(ctx context.Context, all []*ruling, within time.Duration) error {
	if len(all) == 0 {
		return nil
	}
	keys := make([]string, len(all))
	for i, r := range all {
		keys[i] = r.key
	}
	results, err := b.remove(ctx, keys, within)
	for i, result := range results {
		switch result {
		case entries.Done:
			b.removed(all[i])
		case entries.Refused:
			b.count(keys[i], outcome.NotDue)
		default:
		}
	}
	return err
}

// removed accounts for an entry that was deleted, or will soon expire. If that was in place of a refresh, what the
// app caches there next shows whether the format or the entry was at fault.
func (b *batch) removed(r *ruling) {
	b.count(r.key, r.Outcome)
	if c := b.tracked[r.key]; c != nil && r.Row.Outcome == source.Absent {
		c.Known = digestOf(r.Row)
	}
	if !r.Refusal.Exists() || r.Row.Outcome == 0 {
		return
	}
	if r.Action == judge.Delete {
		b.opts.Evidence.Watch(b.ks, r.key, r.Row)
	}
	if !r.Expected {
		b.warn(b.ks, "a changed entry is deleted, since it cannot be refreshed: "+r.Refusal.Error(), r.key)
	}
}

// evict deletes entries whose rows have changed and cannot be loaded now. It returns those that the gate does not let
// go, or that were written meanwhile, and accounts for the others.
func (b *batch) evict(ctx context.Context, keys []string) (others []string, failure error) {
	for part := range slices.Chunk(keys, source.MaxBatch) {
		var doomed []*ruling
		size := 0
		err := b.cache.ReadToJudge(ctx, &b.ks.Format, part, func(i int, e entries.Entry) bool {
			id, _ := b.ks.Keys.ID(part[i])
			r := b.cases(nil, []entries.Write{{Key: part[i], Old: e}}, []source.Row{{ID: id}}, intent.Committed)[0]
			if d := b.gate.Decide(r.Case); d.Action == judge.Leave && d.Refusal.Exists() {
				others = append(others, r.key)
				return true
			}
			doomed, size = append(doomed, r), size+len(e.Raw)
			if size >= roundBytes {
				failure = cmp.Or(failure, b.pass(ctx, doomed))
				doomed, size = nil, 0
			}
			return true
		})
		failure = cmp.Or(failure, err, b.pass(ctx, doomed))
	}
	for _, key := range keys {
		if b.tracked[key].Kind == outcome.Changed {
			others = append(others, key)
		}
	}
	return others, failure
}
