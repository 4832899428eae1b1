package refresher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// roundBytes bounds the old values that a batch holds at once.
const roundBytes = 8 << 20

// refresh is the protocol for keys that exist: lock, read, load, compare-and-set, release.
//
// The entry is read before its row is loaded, and written only if it is unchanged. Otherwise:
//  1. we load the old row;
//  2. the app commits a new one and deletes the key;
//  3. we write, and the old row stays cached.
//
// It returns the keys that turned out to be absent, if the reason is one that fills them.
func (b *batch) refresh(ctx context.Context, keys []string, why intent.Reason) (missing []string, failure error) {
	held, release, failure := b.lock(ctx, keys, why)
	defer release()
	for len(held) > 0 {
		writes, giveBack := spareWrites.borrow(len(held))
		size, seen := 0, make([]bool, len(held))
		now := b.opts.Store.Now()
		err := b.cache.ReadToJudge(ctx, &b.ks.Format, held, func(i int, e entries.Entry) bool {
			seen[i] = true
			switch {
			case (e.Form == codec.Unreadable || e.Form == codec.Oversize) && (why == intent.Due || why == intent.Restored):
				b.count(held[i], outcome.Unreadable)
			case e.Form == codec.Missing && why.Policy().Fills:
				missing = append(missing, held[i])
			case why == intent.Restored && !b.stillOurs(held[i], e):
				b.count(held[i], outcome.Present)
			case e.Form == codec.Missing, why == intent.Due && !b.due(held[i], e, now),
				why == intent.Withdraw && !b.opts.Evidence.MayBeOurs(b.ks, e):
				b.count(held[i], outcome.NotDue)
			default:
				writes, size = append(writes, entries.Write{Key: held[i], Old: e}), size+len(e.Raw)
			}
			return size < roundBytes
		})
		failure = cmp.Or(failure, err, b.rewrite(ctx, writes, why))
		giveBack()
		if failure != nil {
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

// lock returns the keys to go on with, and accounts for the others. An entry that may be stale would not wait for its
// lock, so that is not asked for.
func (b *batch) lock(ctx context.Context, keys []string, why intent.Reason) (held []string, release func(), err error) {
	ids, keys := b.reachable(keys)
	if why.Policy().Stale {
		return keys, func() {}, nil
	}
	ids, keys, held = b.lockable(ids, keys)
	results, unlock, err := b.opts.Writer.Lock(ctx, b.ks, ids)
	held = slices.Grow(held, len(keys))
	for i, result := range results {
		switch result {
		case entries.Done:
			held = append(held, keys[i])
		case entries.Refused:
			b.count(keys[i], outcome.Locked)
		case entries.Stuck:
			b.count(keys[i], outcome.StuckLock)
			b.warn(b.ks, "a lock has no TTL, so its entry cannot be refreshed until someone deletes it", b.ks.Locks().Key(ids[i]))
		default:
		}
	}
	return held, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), redisconn.Timeout)
		defer cancel()
		unlock(ctx)
	}, err
}

// lockable sets apart the keys whose locks, which hash to other slots, are on a shard that is down.
// Those go without: a lock only saves work, and nobody else can take it either.
func (b *batch) lockable(ids, keys []string) (keptIDs, kept, unlocked []string) {
	if b.opts.Store.Topology != redisconn.Cluster {
		return ids, keys, nil
	}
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

func (b *batch) comesDue(key string, form codec.Form) bool {
	return form == codec.Envelope || form == codec.Plain && b.opts.Hot(b.ks, key)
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

// rewrite loads the rows of entries that were just read, and does what the gate allows with each.
func (b *batch) rewrite(ctx context.Context, read []entries.Write, why intent.Reason) error {
	ids := make([]string, len(read))
	for i := range read {
		ids[i], _ = b.ks.Keys.ID(read[i].Key)
	}
	done := 0
	err := b.load(ctx, ids, func(from int, rows []source.Row) error {
		done = from + len(rows)
		room, giveBack := spareRulings.borrow(len(rows))
		defer giveBack()
		return b.pass(ctx, b.cases(room, read[from:done], rows, why))
	})
	if !errors.Is(err, source.ErrEmpty) || !why.Policy().Stale {
		return err
	}
	// The log showed the last rows go, or the gate knows that entries like these had rows. Otherwise the DSN may be wrong.
	cases := b.cases(nil, read[done:], source.AbsentRows(ids[done:]), why)
	for i := range cases {
		cases[i].NoMarker = true
	}
	return b.pass(ctx, cases)
}
