package bloomsync

import (
	"time"

	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	shortestGap = 2 * time.Second
	longestGap  = 5 * time.Minute
	// calmAfter is how long no rebuild must have been wanted for the next trouble to count as new.
	calmAfter = time.Minute
)

// pace spaces requests for a rebuild, by a gap that doubles for as long as rebuilds do not help.
type pace struct{ timing.Backoff }

func newPace() pace { return pace{timing.Backoff{First: shortestGap, Longest: longestGap}} }

func (p *pace) asked(now time.Time) {
	p.restart(now)
	p.Fail(now)
}

// restart starts the gap anew, so that it counts from the end of a build, however long that is.
func (p *pace) restart(now time.Time) {
	if p.Left(now) < -calmAfter {
		p.Reset()
	}
	p.Restart(now)
}
