package refresher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
)

// roundBytes bounds the old values that a batch holds at once.
const roundBytes = 16 << 20

// Reload gives each key its row anew, due or not, and fills those that are absent. It takes up to
// source.MaxBatch distinct keys. With mark set, an absent key without a row gets a null marker.
func (r *Refresher) Reload(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, keys []string, mark bool) (tally.Counts, error) {
	return r.run(ctx, ks, t, len(keys), func(ctx context.Context, b *batch) error { return b.reload(ctx, keys, mark) })
}

func (b *batch) reload(ctx context.Context, keys []string, mark bool) error {
	missing, err := b.refresh(ctx, keys, true)
	return cmp.Or(err, b.loadAndFill(ctx, missing, mark))
}

// refresh is the protocol for keys that exist: lock, read, load, compare-and-set, release.
//
// The entry is read before its row is loaded, and written only if it is unchanged. Otherwise:
//  1. we load the old row;
//  2. the app commits a new one and deletes the key;
//  3. we write, and the old row stays cached.
//
// When forced it takes every entry, due or not, and returns the keys that turned out to be absent.
func (b *batch) refresh(ctx context.Context, keys []string, forced bool) (missing []string, failure error) {
	ids, keys, held := b.lockable(b.reachable(keys))
	results := allDone(len(keys))
	if !b.opts.DryRun {
		locks := b.cache.Locks(b.ks, ids...)
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), store.Timeout)
			defer cancel()
			_, _ = locks.Release(ctx) // a lock that cannot be released expires
		}()
		results, failure = locks.Take(ctx)
	}
	for i, result := range results {
		switch result {
		case entries.Done:
			held = append(held, keys[i])
		case entries.Refused:
			b.count(keys[i], tally.Locked)
		case entries.Stuck:
			b.count(keys[i], tally.StuckLock)
			b.warnOnce("a lock has no TTL, so its entry cannot be refreshed until someone deletes it", b.ks.Locks().Key(ids[i]))
		}
	}

	for len(held) > 0 {
		var writes []entries.Write
		size, seen := 0, make([]bool, len(held))
		now := b.opts.Store.Now()
		err := b.cache.Read(ctx, &b.ks.Format, held, func(i int, e entries.Entry) bool {
			seen[i] = true
			switch {
			case e.Form == keyfmt.Unreadable || e.Form == keyfmt.Oversize:
				b.count(held[i], tally.Unreadable)
			case e.Form == keyfmt.Missing && forced:
				missing = append(missing, held[i])
			case forced || b.due(held[i], e, now):
				writes, size = append(writes, entries.Write{Key: held[i], Old: e}), size+len(e.Raw)
			default:
				b.count(held[i], tally.NotDue)
			}
			return size < roundBytes
		})
		if failure = cmp.Or(failure, err, b.rewrite(ctx, writes, forced)); failure != nil {
			break
		}
		var rest []string
		for i, key := range held {
			if !seen[i] {
				rest = append(rest, key)
			}
		}
		held = rest
	}
	return missing, failure
}

// lockable sets apart the keys whose locks, which hash to other slots, are on a shard that is down.
// Those go without: a lock only saves work, and nobody else can take it either.
func (b *batch) lockable(ids, keys []string) (keptIDs, kept, unlocked []string) {
	locks := b.ks.Locks()
	for i, id := range ids {
		if b.opts.Store.Down(locks.Key(id)) {
			unlocked = append(unlocked, keys[i])
		} else {
			keptIDs, kept = append(keptIDs, id), append(kept, keys[i])
		}
	}
	return keptIDs, kept, unlocked
}

func (b *batch) comesDue(key string, form keyfmt.Form) bool {
	return form == keyfmt.Envelope || form == keyfmt.Plain && b.opts.Hot(b.ks, key)
}

// due allows more than the lead, because timers round down to make batches.
func (b *batch) due(key string, e entries.Entry, now time.Time) bool {
	if !b.comesDue(key, e.Form) || e.Expiry.IsZero() {
		return false
	}
	if e.Expiry.Sub(now) <= b.ks.Timing.Lead()*3/2 {
		return true
	}
	b.opts.Expires(b.ks, key, e.Expiry)
	return false
}

// rewrite loads the rows of entries that were just read, and swaps them in.
func (b *batch) rewrite(ctx context.Context, writes []entries.Write, forced bool) error {
	if len(writes) == 0 {
		return nil
	}
	ids := make([]string, len(writes))
	for i := range writes {
		ids[i], _ = b.ks.Keys.ID(writes[i].Key)
	}
	rows, err := b.table.Load(ctx, b.ticket, ids)
	if err != nil {
		return err
	}
	b.compareMembers(ctx, writes)

	now, ready := b.opts.Store.Now(), writes[:0]
	for i, w := range writes {
		var ok bool
		if w.New, ok = b.content(w.Key, rows[i], w.Old, now); ok {
			ready = append(ready, w)
		} else {
			b.shelf.put(w.Key, time.Now(), b.ks.Timing.TTL)
		}
	}
	results, err := b.commit(ctx, b.cache.Swap, ready)
	now = b.opts.Store.Now()
	for i, result := range results {
		switch result {
		case entries.Done:
			b.wrote(&ready[i], tally.Refreshed)
			if !forced {
				b.lateness = append(b.lateness, now.Sub(ready[i].Old.Expiry))
			}
		case entries.Refused:
			b.count(ready[i].Key, tally.Changed)
		}
	}
	return err
}

// compareMembers warns when a refresh drops members that the app caches and the query lacks.
// One value of a batch stands for all.
func (b *batch) compareMembers(ctx context.Context, writes []entries.Write) {
	i := slices.IndexFunc(writes, func(w entries.Write) bool { return w.Old.Value != "" })
	if b.ks.Shape == keyspace.Value || i < 0 {
		return
	}
	w := &writes[i]
	schema, err := b.table.Describe(ctx, b.ticket)
	if err != nil {
		return
	}
	lost := slices.DeleteFunc(keyfmt.MemberNames(w.Old.Value), func(name string) bool {
		return slices.Contains(schema.Members, name) || b.ks.Format.Rows.HasConstant(name)
	})
	if len(lost) > 0 {
		b.warnOnce("cached values have members that the query lacks, and a refresh drops them", w.Key, "members", lost[:min(len(lost), 20)])
	}
}
