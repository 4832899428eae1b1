package scanner

import (
	"slices"
	"sync"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// heard is the keyspaces in which a write by an app can call for a timer. Hearing of writes costs Redis something for
// each, so one whose configuration says nothing of envelopes is added only once a sweep has met one there.
type heard struct {
	mu        sync.Mutex
	keyspaces keyspace.Set
	grown     chan struct{} // closed and replaced when a keyspace is added
}

func newHeard(all keyspace.Set) *heard {
	stated := slices.DeleteFunc(slices.Clone(all), func(ks *keyspace.Keyspace) bool { return !ks.HasEnvelopes() || ks.Format.EnvelopesUnstated })
	return &heard{keyspaces: stated, grown: make(chan struct{})}
}

func (h *heard) now() (keyspaces keyspace.Set, grown <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.keyspaces, h.grown
}

// noteEnvelope says that a keyspace has one.
func (h *heard) noteEnvelope(ks *keyspace.Keyspace) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ks.Format.EnvelopesUnstated && !slices.Contains(h.keyspaces, ks) {
		h.keyspaces = append(slices.Clip(h.keyspaces), ks)
		close(h.grown)
		h.grown = make(chan struct{})
	}
}
