package daemon

import (
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// apps is what this instance knows of the Go clients of one keyspace.
type apps struct {
	busy atomic.Bool
}

func (s *shift) nullTTL(ks *keyspace.Keyspace) time.Duration {
	if s.apps[ks].busy.Load() {
		return ks.Busy.NullTTL
	}
	return ks.Timing.NullTTL
}
