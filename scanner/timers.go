package scanner

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// timerLimit bounds the timers of all keyspaces together, at some 60 bytes each.
const timerLimit = 1_000_000

// timers groups keys into slots of time, so that keys which are due together share a query and a key
// that two sweeps see is held once.
type timers struct {
	wheels map[*keyspace.Keyspace]*wheel
	count  atomic.Int64
}

type wheel struct {
	mu    sync.Mutex
	slots map[int64]map[string]struct{}
}

func newTimers(keyspaces keyspace.Set) *timers {
	t := &timers{wheels: map[*keyspace.Keyspace]*wheel{}}
	for _, ks := range keyspaces {
		t.wheels[ks] = &wheel{slots: map[int64]map[string]struct{}{}}
	}
	return t
}

// slotOf is how early a timer may fire.
func slotOf(ks *keyspace.Keyspace) time.Duration { return ks.Timing.Lead() / 3 }

// set reports false if there is no room.
func (t *timers) set(ks *keyspace.Keyspace, key string, at time.Time) bool {
	w, slot := t.wheels[ks], at.UnixMilli()/slotOf(ks).Milliseconds()
	w.mu.Lock()
	defer w.mu.Unlock()
	keys := w.slots[slot]
	if _, ok := keys[key]; ok {
		return true
	}
	if t.count.Load() >= timerLimit {
		return false
	}
	if keys == nil {
		keys = map[string]struct{}{}
		w.slots[slot] = keys
	}
	keys[key] = struct{}{}
	t.count.Add(1)
	return true
}

// fire removes and returns the keys whose time has come, earliest first.
func (t *timers) fire(ks *keyspace.Keyspace, now time.Time) (keys []string) {
	w, current := t.wheels[ks], now.UnixMilli()/slotOf(ks).Milliseconds()
	w.mu.Lock()
	defer w.mu.Unlock()
	var ripe []int64
	for slot := range w.slots {
		if slot <= current {
			ripe = append(ripe, slot)
		}
	}
	slices.Sort(ripe)
	for _, slot := range ripe {
		keys = slices.AppendSeq(keys, maps.Keys(w.slots[slot]))
		delete(w.slots, slot)
	}
	t.count.Add(-int64(len(keys)))
	return keys
}
