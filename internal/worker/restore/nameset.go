package restore

import (
	"hash/maphash"
	"sync"
)

// A nameSet is a chain of Bloom filters, each four times the size of the last. It is wrong about some 2 names in
// 100,000 up to 5 million names and 22 MB. Then it stops growing, and is wrong more often.
const (
	firstFilterNames = 1 << 16
	mostFilters      = 4
	bitsPerName      = 32
	hashesPerName    = 8
)

// nameSet remembers names in bounded memory. It never forgets one, but may claim one that it was not given.
// The zero nameSet is empty, and it is safe for concurrent use.
type nameSet struct {
	mu      sync.Mutex
	filters [][]uint64
	room    int // how many more names the last filter is meant for
}

var nameSeed = maphash.MakeSeed()

func (s *nameSet) add(name string) {
	hash := maphash.String(nameSeed, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(hash) {
		return
	}
	if s.room <= 0 && len(s.filters) < mostFilters {
		s.room = firstFilterNames << (2 * len(s.filters))
		s.filters = append(s.filters, make([]uint64, s.room*bitsPerName/64))
	}
	s.room = max(s.room-1, 0)
	for n := range hashesPerName {
		word, bit := locate(s.filters[len(s.filters)-1], hash, n)
		*word |= bit
	}
}

func (s *nameSet) has(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(maphash.String(nameSeed, name))
}

func (s *nameSet) find(hash uint64) bool {
	for _, filter := range s.filters {
		found := true
		for n := 0; n < hashesPerName && found; n++ {
			word, bit := locate(filter, hash, n)
			found = *word&bit != 0
		}
		if found {
			return true
		}
	}
	return false
}

// locate returns the nth bit that stands for a hash in a filter.
func locate(filter []uint64, hash uint64, n int) (word *uint64, bit uint64) {
	at := (hash + uint64(n)*(hash>>32|1)) % uint64(len(filter)*64)
	return &filter[at/64], 1 << (at % 64)
}
