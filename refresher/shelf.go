package refresher

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	shelfLimit = 50_000
	shelfTime  = time.Minute
)

// shelf holds back, for a while, entries whose id or row gives nothing to write. They stay overdue,
// so every sweep would otherwise have them locked and loaded again.
type shelf struct {
	mu     sync.Mutex
	until  map[string]time.Time
	pruned time.Time
}

// put shelves a key for less than its TTL, so that an entry written in its place is not held back.
func (s *shelf) put(key string, now time.Time, ttl time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until == nil {
		s.until = map[string]time.Time{}
	}
	if len(s.until) < shelfLimit {
		s.until[key] = now.Add(min(ttl/2, shelfTime))
	}
}

// without returns the keys that are not on the shelf.
func (s *shelf) without(keys []string, now time.Time) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.pruned) > shelfTime {
		maps.DeleteFunc(s.until, func(_ string, until time.Time) bool { return !until.After(now) })
		s.pruned = now
	}
	if len(s.until) == 0 {
		return keys
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return s.until[key].After(now) })
}
