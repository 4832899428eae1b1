package refresher

import (
	"slices"
	"sync"

	"github.com/cache-stoker/stoker/internal/entries"
)

// These slices would be a third of all that a batch allocates, so each batch borrows them.
var (
	spareWrites  spare[entries.Write]
	spareRulings spare[ruling]
)

// spare keeps slices that nobody is using.
type spare[T any] struct{ pool sync.Pool }

// borrow returns an empty slice with room for n items. Nothing may refer to it once giveBack has been called.
func (s *spare[T]) borrow(n int) (empty []T, giveBack func()) {
	kept, _ := s.pool.Get().(*[]T)
	if kept == nil {
		kept = new([]T)
	}
	*kept = slices.Grow(*kept, n)
	return (*kept)[:0:n], func() {
		clear((*kept)[:n]) // or it would keep the values in memory
		s.pool.Put(kept)
	}
}
