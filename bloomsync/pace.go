package bloomsync

import "time"

const (
	shortestGap = 2 * time.Second
	longestGap  = 5 * time.Minute
	// calmAfter is how long no rebuild must have been wanted for the next trouble to count as new.
	calmAfter = time.Minute
)

// pace spaces requests for a rebuild, by a gap that doubles for as long as rebuilds do not help.
type pace struct {
	gap   time.Duration
	until time.Time
}

func (p *pace) allows(now time.Time) bool { return !now.Before(p.until) }

func (p *pace) asked(now time.Time) {
	p.hold(now)
	p.gap = min(max(2*p.gap, shortestGap), longestGap)
	p.until = now.Add(p.gap)
}

// hold starts the gap anew, so that it counts from the end of a build, however long that is.
func (p *pace) hold(now time.Time) {
	if now.Sub(p.until) > calmAfter {
		p.gap = 0
	}
	p.until = now.Add(p.gap)
}
