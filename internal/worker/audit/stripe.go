package audit

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/cache-stoker/stoker/internal/entries"
)

const (
	// allKeys is one more than the highest hash of a key.
	allKeys = 1 << 32
	// room bounds the bytes of the entries that wait for their rows, over all keyspaces and shards.
	room = 12 << 20
	// cachedBytes is about what such an entry takes besides its key and its value.
	cachedBytes = 250
)

// stripe is the entries of one keyspace that one sweep hands to the audit: those whose keys hash into a range.
//
// A sweep never waits for the audit, so it may pass more entries than can be compared meanwhile. The stripe then keeps
// only the first half of its range, and leaves the rest to later sweeps. So memory is bounded, and a pass still ends
// only when every key has had its turn.
type stripe struct {
	shared *usage
	open   atomic.Bool // sweeps fill it
	// finishing says that its sweep has ended, and the audit has yet to say whether it wants the next.
	finishing atomic.Bool
	ready     chan struct{} // signals entries, and the end of the sweep

	mu       sync.Mutex
	wanted   bool // no sweep has begun since it was opened
	broken   bool // its sweep failed
	from, to uint64
	waiting  []cached
	bytes    int64
}

// usage is what all stripes hold.
type usage struct{ bytes, stripes atomic.Int64 }

func hashOf(key string) uint64 { return xxhash.Sum64String(key) % allKeys }

func (c cached) bytes() int64 { return int64(cachedBytes + len(c.key) + len(c.entry.Raw)) }

// want has the stripe filled with the keys from some hash on, until the end of the next sweep. It takes the rest of one that
// is under way too, since that may last for hours.
func (s *stripe) want(from, width uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keep(nil)
	s.open.Store(width > 0)
	s.wanted, s.broken, s.from, s.to = width > 0, false, from, min(from+width, allKeys)
}

func (s *stripe) sweepBegins() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = false
}

func (s *stripe) sweepEnded(whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.wanted && s.open.Swap(false) {
		s.broken = !whole
		s.finishing.Store(true)
		s.signal()
	}
}

func (s *stripe) offer(key string, e entries.Entry) {
	if !s.open.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := hashOf(key); h < s.from || h >= s.to {
		return
	}
	c := cached{key, e}
	s.waiting, s.bytes = append(s.waiting, c), s.bytes+c.bytes()
	overShare := s.shared.bytes.Add(c.bytes()) > room && s.bytes > room/max(s.shared.stripes.Load(), 1)
	if overShare && len(s.waiting) > 1 {
		s.to -= (s.to - s.from) / 2
		s.keep(slices.DeleteFunc(s.waiting, func(c cached) bool { return hashOf(c.key) >= s.to }))
	}
	s.signal()
}

// keep replaces the entries that wait.
func (s *stripe) keep(waiting []cached) {
	var bytes int64
	for _, c := range waiting {
		bytes += c.bytes()
	}
	s.shared.bytes.Add(bytes - s.bytes)
	s.waiting, s.bytes = waiting, bytes
}

func (s *stripe) signal() {
	select {
	case s.ready <- struct{}{}:
	default:
	}
}

// take removes up to n entries.
func (s *stripe) take(n int) []cached {
	s.mu.Lock()
	defer s.mu.Unlock()
	n = min(n, len(s.waiting))
	taken := slices.Clone(s.waiting[:n])
	for _, c := range taken {
		s.bytes -= c.bytes()
		s.shared.bytes.Add(-c.bytes())
	}
	clear(s.waiting[:n])
	s.waiting = s.waiting[n:]
	return taken
}

// putBack undoes a take.
func (s *stripe) putBack(taken []cached) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keep(append(taken, s.waiting...))
}

// state returns how many entries wait. Once its sweep is over, it also returns the hash up to which the stripe has had every key.
func (s *stripe) state() (waiting int, over bool, upTo uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	upTo = s.to
	if s.broken {
		upTo = s.from
	}
	return len(s.waiting), !s.open.Load(), upTo
}
