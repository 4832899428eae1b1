package timers

import (
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// slotBytes is about what a slot takes besides its ids.
	slotBytes = 80
	// firedAtOnce bounds the keys that are spelled out at a time, since a whole cache can be overdue.
	firedAtOnce = 5000
)

// usage is what all wheels hold.
type usage struct{ timers, bytes atomic.Int64 }

func (u *usage) add(ids *idSet, sign int) {
	u.timers.Add(int64(sign * ids.count))
	u.bytes.Add(int64(sign * (cap(ids.packed) + slotBytes)))
}

// wheel groups one keyspace's ids into slots of time, so that keys which are due together share a query
// and a key that two sweeps see fires once.
type wheel struct {
	step time.Duration // the length of a slot
	used *usage

	mu       sync.Mutex
	slots    map[int64]*idSet
	earliest int64 // no slot is before it
}

func newWheel(step time.Duration, used *usage) *wheel {
	return &wheel{step: step, used: used, slots: map[int64]*idSet{}, earliest: math.MaxInt64}
}

func (w *wheel) slotOf(t time.Time) int64     { return t.UnixMilli() / w.step.Milliseconds() }
func (w *wheel) startOf(slot int64) time.Time { return time.UnixMilli(slot * w.step.Milliseconds()) }

var phaseSeed = maphash.MakeSeed()

// turnOf returns a key's next turn, no more than a period from now. Each key has its own turns, and those of
// a longer period are among those of a shorter. So keys are spread out, and retries of one key merge.
func (w *wheel) turnOf(key string, period time.Duration, now time.Time) time.Time {
	slots := uint64(1) << (bits.Len64(uint64(max(period/w.step, 1))) - 1)
	current := w.slotOf(now)
	since := (uint64(current) + maphash.String(phaseSeed, key)) % slots
	return w.startOf(current + int64(slots-since))
}

func (w *wheel) add(id string, at, now time.Time) {
	slot := max(w.slotOf(at), w.slotOf(now))
	w.mu.Lock()
	defer w.mu.Unlock()
	ids := w.slots[slot]
	if ids == nil {
		ids = &idSet{}
		w.slots[slot], w.earliest = ids, min(w.earliest, slot)
	} else {
		w.used.add(ids, -1)
	}
	ids.add(id)
	w.used.add(ids, 1)
}

// fire removes the ids whose time has come and yields their keys, earliest first. It takes all of the slots that
// have passed, and a portion of the current one.
func (w *wheel) fire(now time.Time, keyOf func(id string) string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for more := true; more; {
			var keys []string
			more = w.take(now, func(id string) { keys = append(keys, keyOf(id)) })
			if keys != nil && !yield(keys) {
				return
			}
		}
	}
}

// take removes some ids of the first slot that has begun, and reports whether others may be due now.
func (w *wheel) take(now time.Time, yield func(id string)) (more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	current := w.slotOf(now)
	for len(w.slots) > 0 && w.earliest < current && w.slots[w.earliest] == nil {
		w.earliest++
	}
	ids := w.slots[w.earliest]
	if ids == nil || w.earliest > current {
		return false
	}
	w.used.add(ids, -1)
	if !ids.firing {
		ids.compact()
		ids.firing = true
	}
	n := firedAtOnce
	if w.earliest == current {
		portions := 1 + int(w.startOf(current+1).Sub(now)/portionEvery)
		n = max(ids.count/portions, leastPortion)
	}
	ids.take(n, yield)
	if ids.count == 0 {
		delete(w.slots, w.earliest)
	} else {
		w.used.add(ids, 1)
	}
	return w.earliest < current
}

func (w *wheel) dropAfter(limit time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.slotOf(limit)
	for slot, ids := range w.slots {
		if slot > last {
			delete(w.slots, slot)
			w.used.add(ids, -1)
		}
	}
}

func (w *wheel) each(visit func(id string, at time.Time)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for slot, ids := range w.slots {
		copied := *ids
		copied.take(ids.count, func(id string) { visit(id, w.startOf(slot)) })
	}
}
