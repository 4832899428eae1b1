package members

import (
	"sync"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// missedBytes bounds the ids that wait for a scan, at some 250,000 short ones.
const missedBytes = 4 << 20

type idSets map[*keyspace.Keyspace]*set

// missed is the ids that changed while an index may have lacked their keys. It is safe for concurrent use.
type missed struct {
	mu    sync.Mutex
	ids   idSets
	bytes int
}

func (m *missed) add(ks *keyspace.Keyspace, id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes >= missedBytes {
		return
	}
	if m.ids == nil {
		m.ids = idSets{}
	}
	if m.ids[ks] == nil {
		m.ids[ks] = &set{}
	}
	if !m.ids[ks].has(id) {
		m.ids[ks].add(id)
		m.bytes += len(id) + filedOverhead
	}
}

// take removes all the ids.
func (m *missed) take() (ids idSets) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ids, m.ids, m.bytes = m.ids, nil, 0
	return ids
}

// putBack undoes a take.
func (m *missed) putBack(taken idSets) {
	for ks, ids := range taken {
		for id := range ids.all() {
			m.add(ks, id)
		}
	}
}
