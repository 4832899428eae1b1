package engine

import (
	"sync"
	"time"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/source"
)

// space is all that an Engine keeps for one keyspace while it runs.
type space struct {
	source source.Source     // nil if its keys are only ever deleted
	filter *bloomsync.Filter // nil if it has none

	// A reload hands these two on to the next Engine.
	remembered *hotMemory
	clients    *clients

	// followedIDs is what rowsOf last found, for a keyspace with no query.
	followedIDs struct {
		sync.Mutex
		rows  source.Source
		found time.Time
	}

	logged sync.Map // the causes that have been warned of
}

// firstTime reports whether a warning that is logged only once has yet to be.
func (s *space) firstTime(cause string) bool {
	_, logged := s.logged.LoadOrStore(cause, true)
	return !logged
}
