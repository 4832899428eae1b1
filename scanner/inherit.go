package scanner

import (
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Inherit copies the timers of the Scanner that this one replaces, for the keyspaces whose names it has
// too. Without them, entries would be late until the first sweep came round to them.
func (s *Scanner) Inherit(old *Scanner) {
	for was, w := range old.timers.wheels {
		i := slices.IndexFunc(s.opts.Keyspaces, func(ks *keyspace.Keyspace) bool { return ks.Label == was.Label })
		if i < 0 {
			continue
		}
		w.mu.Lock()
		for slot, keys := range w.slots {
			at := time.UnixMilli(slot * slotOf(was).Milliseconds()) // if that is early for a new TTL, the refresher sets another
			for key := range keys {
				s.timers.set(s.opts.Keyspaces[i], key, at)
			}
		}
		w.mu.Unlock()
	}
}
