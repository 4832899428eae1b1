package refresher

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// recheckWaits are the waits from the fill of a deleted key to its first recheck, and from each to the
// next. An app may delete a key before it commits. Since the waits grow by little more than they double,
// the old row shows after the commit for about as long as the transaction had stayed open.
var recheckWaits = [...]time.Duration{
	20 * time.Millisecond, 40 * time.Millisecond, 80 * time.Millisecond, 180 * time.Millisecond,
	480 * time.Millisecond, 1000 * time.Millisecond, 2200 * time.Millisecond,
}

const lastRecheck = len(recheckWaits) - 1

// recheckGrid is what the times of rechecks are rounded up to, so that those of many keys share a query.
const recheckGrid = 20 * time.Millisecond

// digest stands for a value in either form, since a promotion changes the bytes and not the value. It is the same
// in every process.
func digest(value string, marker bool) uint64 {
	if marker {
		return 1
	}
	return xxhash.Sum64String(value) | 2
}

func digestOf(row source.Row) uint64 { return digest(row.Value, row.Outcome == source.Absent) }

func digestOfEntry(e entries.Entry) uint64 { return digest(e.Value, e.Form == codec.Marker) }

// remember notes what a key that is being tracked now holds.
func (b *batch) remember(key string, row source.Row) {
	if c := b.tracked[key]; c != nil {
		c.Known = digestOf(row)
	}
}

// stillOurs reports whether an entry holds what Stoker wrote. Whatever else it holds is the app's.
func (b *batch) stillOurs(key string, e entries.Entry) bool {
	c := b.tracked[key]
	return c != nil && c.Known == digestOfEntry(e)
}

// recheckLater has writes that could not be confirmed checked again, until that succeeds.
func (b *batch) recheckLater(added []addition) {
	if b.tracked != nil { // its caller checks again
		return
	}
	items := make([]item, len(added))
	for i, a := range added {
		items[i] = item{Check: outcome.Check{Key: a.Key, Known: digestOf(a.row)}, stage: lastRecheck}
	}
	b.queueRechecks(b.ks, items)
}

func checksOf(items []item) []outcome.Check {
	checks := make([]outcome.Check, len(items))
	for i, it := range items {
		checks[i] = it.Check
		checks[i].Kind = outcome.Failed
	}
	return checks
}

// nextRechecks returns the rechecks that follow the work on some deleted keys, or on their earlier rechecks.
func nextRechecks(items []item, done intent.Work) (next []item) {
	for i, it := range items {
		it.Check = done.Checks[i]
		switch it.Kind {
		case outcome.Present, outcome.Unreadable, outcome.ForeignID, outcome.Unfit, outcome.StuckLock, outcome.Held:
			continue
		case outcome.Filled:
			it.stage = 0 // it was deleted, perhaps once more
		case outcome.Failed, outcome.Locked, outcome.Changed:
			it.stage = min(it.stage+1, lastRecheck)
		default:
			if done.Why == intent.Restored {
				it.stage++
			}
		}
		if it.stage <= lastRecheck {
			next = append(next, it)
		}
	}
	return next
}

func (r *Refresher) queueRechecks(ks *keyspace.Keyspace, items []item) {
	noRoom := r.queueOf(ks).offerRechecks(ks, items)
	r.dropped(ks, noRoom)
}
