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
}

func newHeard(all keyspace.Set) *heard {
	stated := all.Where(func(ks *keyspace.Keyspace) bool { return ks.HasEnvelopes() && !ks.Format.EnvelopesUnstated })
	return &heard{keyspaces: stated}
}

// Heard returns the keyspaces whose writes Listen has to hear. When they change, Listen has to be started again.
func (s *Scanner) Heard() keyspace.Set {
	if !s.opts.Adaptive { // sweeps never slow down, so they find every write soon enough
		return nil
	}
	s.heard.mu.Lock()
	defer s.heard.mu.Unlock()
	return s.heard.keyspaces
}

// noteEnvelope says that a keyspace has one.
func (h *heard) noteEnvelope(ks *keyspace.Keyspace) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ks.Format.EnvelopesUnstated && !slices.Contains(h.keyspaces, ks) {
		h.keyspaces = append(slices.Clip(h.keyspaces), ks)
	}
}
