package refresher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// A rereader returns the present answer for the first rows of an earlier read, in their order.
type rereader = func(context.Context) ([]source.Row, error)

// fillAbsent asks the source only for the keys that are absent.
func (b *batch) fillAbsent(ctx context.Context, keys []string, why intent.Reason) error {
	present, absent, err := b.presentAndAbsent(ctx, keys)
	if err != nil {
		return err
	}
	for _, key := range present {
		b.count(key, outcome.Present)
	}
	return b.loadAndFill(ctx, absent, why)
}

// presentAndAbsent tells which of the keys that are reachable exist.
func (b *batch) presentAndAbsent(ctx context.Context, keys []string) (present, absent []string, err error) {
	_, keys = b.reachable(keys)
	err = b.cache.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		if ttl == entries.NoKey {
			absent = append(absent, keys[i])
		} else {
			present = append(present, keys[i])
		}
	})
	return present, absent, err
}

func (b *batch) loadAndFill(ctx context.Context, keys []string, why intent.Reason) error {
	ids, _ := b.reachable(keys)
	return b.load(ctx, ids, func(_ int, rows []source.Row) error { return b.fill(ctx, rows, why, nil) })
}

// addition is the write of an absent key.
type addition struct {
	*entries.Write
	row      source.Row
	index    int  // of that row
	answered bool // Redis said that the write was made
}

// fill is the protocol for absent keys: set if absent, read the rows again, and correct what changed.
// Without reread, the rows are read again by their ids.
//
// SET NX alone is not enough, because deleting an absent key leaves no trace:
//  1. we load the old row;
//  2. the app commits a new one and deletes the key, which is not there yet;
//  3. our SET NX succeeds, and the old row stays cached.
//
// A commit either precedes the second read, which shows it, or follows our write, which its DEL removes.
func (b *batch) fill(ctx context.Context, rows []source.Row, why intent.Reason, reread rereader) error {
	room, giveBack := spareWrites.borrow(len(rows))
	defer giveBack()
	writes, tried := b.additions(room, rows, why)
	confirmed := b.beginFill(ctx, tried)
	added, addErr := b.add(ctx, writes, tried)
	var readErr, writeErr error
	for len(added) > 0 && readErr == nil {
		var again []source.Row
		again, readErr = b.readAgain(ctx, added, reread)
		writeErr = cmp.Or(writeErr, b.correct(ctx, added[:len(again)], again, why))
		added, reread = added[len(again):], nil
	}
	undoErr := b.takeBack(ctx, added)
	if undoErr == nil && writeErr == nil && (addErr == nil || redisconn.Refused(addErr)) {
		confirmed()
	}
	return cmp.Or(undoErr, readErr, writeErr, addErr)
}

// additions appends the writes that the gate allows for some rows, and accounts for the others. writes has room for all.
func (b *batch) additions(writes []entries.Write, rows []source.Row, why intent.Reason) ([]entries.Write, []addition) {
	tried := make([]addition, 0, len(rows))
	now := b.opts.Store.Now()
	if i := slices.IndexFunc(rows, func(row source.Row) bool { return row.Outcome == source.Found }); i >= 0 {
		content, _ := entries.Renewal(b.ks, b.ks.Timing, entries.Entry{}, rows[i].Value, now)
		e := content.Written()
		e.Value = rows[i].Value
		b.noteRows(b.gate.LikenessOf(rows[i].ID, e)) // so that such entries can go, should their rows go unseen
	}
	for i, row := range rows {
		key := b.ks.Key(row.ID)
		if b.isDown(key) {
			continue
		}
		content, ok := b.newContent(key, row, why, now)
		if !ok {
			continue
		}
		writes = append(writes, entries.Write{Key: key, New: content})
		tried = append(tried, addition{Write: &writes[len(writes)-1], row: row, index: i})
	}

	return writes, tried
}

// add sets the keys that are absent, and returns the writes that were made or may have been.
func (b *batch) add(ctx context.Context, writes []entries.Write, tried []addition) ([]addition, error) {
	if slices.ContainsFunc(tried, func(a addition) bool { return a.row.Outcome == source.Found }) {
		b.opts.Evidence.Writing(ctx, b.ks)
	}
	results, err := b.opts.Writer.Add(ctx, writes)
	added := tried[:0]
	var unanswered []addition
	for i, a := range tried {
		if results[i] == entries.Refused {
			b.count(a.Key, outcome.Present)
			continue
		}
		a.answered, a.Old = results[i] == entries.Done, a.New.Written()
		added = append(added, a)
		b.remember(a.Key, a.row)
		if !a.answered {
			unanswered = append(unanswered, a)
		}
	}
	if !redisconn.Refused(err) {
		b.recheckLater(unanswered) // such a write can still land after the second read
	}
	return added, err
}

// newContent returns what an absent key is to get. If that is nothing, it accounts for the key.
func (b *batch) newContent(key string, row source.Row, why intent.Reason, now time.Time) (entries.Content, bool) {
	hot := row.Outcome == source.Absent && b.opts.Hot(b.ks, key)
	d, content := b.decide(judge.Case{ID: row.ID, Why: why, Row: row, Hot: hot}, now)
	if d.Action == judge.Leave {
		b.leave(key, d)
		if d.Outcome == outcome.Held {
			b.opts.Evidence.Watch(b.ks, key, row)
		}
	}
	return content, d.Action != judge.Leave
}

// readAgain returns the present rows of the first additions.
func (b *batch) readAgain(ctx context.Context, added []addition, reread rereader) ([]source.Row, error) {
	if reread == nil {
		ids := make([]string, len(added))
		for i, a := range added {
			ids[i] = a.row.ID
		}
		return b.source.Load(ctx, b.ticket, ids)
	}
	all, err := reread(ctx)
	again := all[:0]
	for _, a := range added {
		if a.index < len(all) {
			again = append(again, all[a.index])
		}
	}
	return again, err
}

// correct swaps in the rows that differ from those that were written. It needs no two reads to agree, so
// it also serves a query with NOW() in it. A key whose swap is refused may still hold an old row:
//  1. another process fills the key with the same old row that we hold, and then reads a newer one;
//  2. the app commits a third and deletes the key, and our SET NX succeeds;
//  3. the other process takes our bytes for its own and swaps in the second row, so our swap is refused.
func (b *batch) correct(ctx context.Context, added []addition, again []source.Row, why intent.Reason) error {
	var swaps, wrong []addition
	var writes []entries.Write
	now := b.opts.Store.Now()
	for i, a := range added {
		if again[i] == a.row {
			if a.answered {
				b.wrote(a.Write, outcome.Filled)
			}
			continue
		}
		content, ok := b.newContent(a.Key, again[i], why, now)
		if !ok {
			wrong = append(wrong, a)
			continue
		}
		writes = append(writes, entries.Write{Key: a.Key, Old: a.Old, New: content})
		a.index = i
		swaps = append(swaps, a)
	}

	results, err := b.opts.Writer.Swap(ctx, writes)
	for n, a := range swaps {
		switch results[n] {
		case entries.Done:
			b.remember(a.Key, again[a.index])
			b.wrote(&writes[n], outcome.Filled)
		case entries.Refused:
			b.count(a.Key, outcome.Changed)
			wrong = append(wrong, a)
		default:
			wrong = append(wrong, a)
		}
	}
	return cmp.Or(b.takeBack(ctx, wrong), err)
}

// takeBack sees that some keys do not keep the rows that they were filled with, which may be old. Those may be in an
// envelope by now. What the gate will not delete is someone else's, and is compared with its row instead.
func (b *batch) takeBack(ctx context.Context, added []addition) error {
	if len(added) == 0 {
		return nil
	}
	// These keys have their outcomes already, so their batch is one whose counts nobody reads.
	aside := &batch{Refresher: b.Refresher, ks: b.ks, source: b.source, ticket: b.ticket, gate: b.gate, tracked: map[string]*outcome.Check{}}
	keys := make([]string, len(added))
	for i, a := range added {
		keys[i], aside.tracked[a.Key] = a.Key, &outcome.Check{Known: digestOf(a.row)}
	}
	deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), redisconn.Timeout)
	defer cancel()
	others, err := aside.evict(deleting, keys)
	if err != nil {
		b.recheckLater(added)
		return fmt.Errorf("%d keys from %q on may hold old rows until they are reloaded: %w", len(keys), keys[0], err)
	}
	if len(others) > 0 {
		_, err = aside.refresh(ctx, others, intent.Committed)
	}
	return err
}
