package refresher

import (
	"maps"
	"sync"
	"time"
)

const (
	cooldownLimit   = 50_000
	longestCooldown = time.Minute
)

// cooldown holds back, for a while, entries whose id or row gives nothing to write. They stay overdue,
// so every sweep would otherwise have them locked and loaded again.
type cooldown struct {
	mu     sync.Mutex
	until  map[string]time.Time
	pruned time.Time
}

// cooldownOf is less than the TTL, so that an entry written in a key's place is not held back.
func cooldownOf(ttl time.Duration) time.Duration { return min(ttl/2, longestCooldown) }

func (s *cooldown) put(key string, now time.Time, ttl time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until == nil {
		s.until = map[string]time.Time{}
	}
	if len(s.until) < cooldownLimit {
		s.until[key] = now.Add(cooldownOf(ttl))
	}
}

// split sets apart the keys that are held back.
func (s *cooldown) split(keys []string, now time.Time) (ready, waiting []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.pruned) > longestCooldown {
		maps.DeleteFunc(s.until, func(_ string, until time.Time) bool { return !until.After(now) })
		s.pruned = now
	}
	if len(s.until) == 0 {
		return keys, nil
	}
	for _, key := range keys {
		if s.until[key].After(now) {
			waiting = append(waiting, key)
		} else {
			ready = append(ready, key)
		}
	}
	return ready, waiting
}
