package follow

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
)

const (
	// A key is reloaded at once for its first few changes in quick succession, and then once in reloadGap.
	freeReloads = 3
	reloadGap   = 250 * time.Millisecond

	// maxReloads bounds the keys that are remembered. Forgetting one costs only queries.
	maxReloads = 20_000
)

// reloads remembers the keys that first checks have lately loaded, so that a row which changes a thousand
// times a second costs a few queries a second.
type reloads struct {
	mu sync.Mutex
	by map[string]reload
}

type reload struct {
	at    time.Time // when the check began
	inRow int       // how many came with less than two gaps between them
}

// throttle sets apart the keys that have to wait.
func (r *reloads) throttle(checks []outcome.Check, now time.Time) (tooSoon, admitted []outcome.Check) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return split(checks, func(c outcome.Check) bool {
		last := r.by[c.Key]
		return last.inRow >= freeReloads && now.Sub(last.at) < reloadGap
	})
}

// withoutBusy returns the keys that have not been changing all the time.
func (r *reloads) withoutBusy(checks []outcome.Check) []outcome.Check {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(checks), func(c outcome.Check) bool {
		last := r.by[c.Key]
		return last.inRow >= freeReloads && time.Since(last.at) < 2*reloadGap
	})
}

func (r *reloads) note(keys []string, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.by == nil {
		r.by = map[string]reload{}
	}
	for _, key := range keys {
		last, known := r.by[key]
		switch {
		case at.Sub(last.at) < 2*reloadGap:
			r.by[key] = reload{at, last.inRow + 1}
		case known || len(r.by) < maxReloads:
			r.by[key] = reload{at, 1}
		}
	}
}

// withoutNewer leaves out the keys that have had another first check since. Its rechecks serve for both.
func (r *reloads) withoutNewer(checks []outcome.Check, since time.Time) []outcome.Check {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(checks, func(c outcome.Check) bool { return r.by[c.Key].at.After(since) })
}

// prune forgets the keys that have not changed again soon. A key that has keeps its place until no earlier
// change can have a recheck left.
func (r *reloads) prune(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.by, func(_ string, last reload) bool {
		return now.Sub(last.at) > 2*reloadGap && last.inRow == 1 || now.Sub(last.at) > ResyncDelay
	})
}
