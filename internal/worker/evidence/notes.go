package evidence

import (
	"hash/maphash"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// An entry that differs from its row may only be old. It speaks against the format if the app wrote it after the row
// last changed, and that shows when a key is seen twice:
//  1. we note the entry, or its absence, and the row;
//  2. later the entry differs in another way, and the row is the same.
const (
	// settleTime is how long such an entry has to last. It outlasts the follower's last recheck, which would remove
	// what a slow reader has set.
	settleTime = 6 * time.Second
	// maxWatched bounds the keys that are reviewed besides the sample, for up to watchTime.
	maxWatched = 50
	watchTime  = 10 * time.Minute
)

// notes is what was last seen of the sampled and the watched keys.
type notes map[string]note

type note struct {
	entry, row uint64 // digests; the row's is 0 if it was not loaded
	mistake    uint64 // a digest of the part of the entry that differs from the row
	expiry     time.Time
	seen       time.Time

	since   time.Time // since when the row and the mistake are as they are now
	byApp   bool      // the entry appeared while Stoker wrote nothing
	fresh   time.Time // since when it is known to be newer than its row, if it is
	dropped time.Time // when Stoker last left the key absent
	watched time.Time // until when it is reviewed even if it is not sampled
}

var digestSeed = maphash.MakeSeed()

func digestOfEntry(e entries.Entry) uint64 {
	if e.Form == codec.Plain || e.Form == codec.Envelope { // a promotion changes the bytes, and not the value
		return maphash.String(digestSeed, e.Value)
	}
	return maphash.String(digestSeed, e.Raw) + uint64(e.Form) + 1
}

func digestOfRow(row source.Row) uint64 {
	if row.Outcome == 0 {
		return 0
	}
	return (maphash.String(digestSeed, row.Value) + uint64(row.Outcome)<<1) | 1
}

// rewritten reports whether someone has written the key since it was noted, if only with the same value.
func (n note) rewritten(e entries.Entry) bool {
	return n.entry != digestOfEntry(e) || e.Expiry.Sub(n.expiry).Abs() > 2*time.Second
}

// after returns the note of a key that is seen again. lastWrite is no earlier than Stoker's.
func (n note) after(j judge.Judge, e entries.Entry, row source.Row, lastWrite, now time.Time) note {
	next := note{entry: digestOfEntry(e), row: digestOfRow(row), expiry: e.Expiry, seen: now, since: now, byApp: n.byApp, dropped: n.dropped, watched: n.watched}
	differing := e
	differing.Value = j.Steady(e, j.Compare(e, row))
	next.mistake = digestOfEntry(differing)
	if n.seen.IsZero() {
		return next
	}
	if n.rewritten(e) {
		next.byApp = lastWrite.Before(n.seen)
	}
	switch {
	case next.row != n.row:
		next.dropped = time.Time{}
	case next.mistake != n.mistake:
		next.fresh = now
	default:
		next.fresh, next.since = n.fresh, n.since
	}
	return next
}

func (n note) settled(now time.Time) bool { return !n.fresh.IsZero() && now.Sub(n.fresh) >= settleTime }

// watched returns the keys that are reviewed even if they are not sampled.
func (all notes) watched(now time.Time) (keys []string) {
	for key, n := range all {
		if n.watched.After(now) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Watch has a key reviewed that Stoker has just deleted, or has not filled, for lack of evidence. What the app
// caches there next is that evidence.
func (k *Keeper) Watch(ks *keyspace.Keyspace, key string, row source.Row) {
	f, now := k.files[ks], k.Store.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.notes[key].watched.After(now) {
		if f.watching >= maxWatched {
			return
		}
		f.watching++
	}
	absent := digestOfEntry(entries.Entry{})
	f.notes[key] = note{entry: absent, mistake: absent, row: digestOfRow(row), seen: now, since: now, dropped: now, watched: now.Add(watchTime)}
}

// InQuestion reports whether Stoker is writing values although it has just left keys absent for differing. What the app
// caches there could stop that, so it should not wait for the next sample.
func (k *Keeper) InQuestion(ks *keyspace.Keyspace) bool {
	const lately = 30 * time.Second
	f, now := k.files[ks], k.Store.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.notes {
		if now.Sub(n.dropped) < lately {
			return f.record.Writable()
		}
	}
	return false
}

// WasDropped reports whether Watch has been told of a key with this row, so lately that what the app has cached there
// since may not have been weighed yet.
func (k *Keeper) WasDropped(ks *keyspace.Keyspace, key string, row source.Row) bool {
	const twoReviews = 2 * time.Minute // at their slowest
	f := k.files[ks]
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.notes[key]
	return n.row == digestOfRow(row) && k.Store.Now().Sub(n.dropped) < twoReviews
}
