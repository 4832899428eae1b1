package bloomsync

import (
	"slices"
	"time"
)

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

// longestRest bounds how long new rows stay refused after a spell in which MySQL was slow for everyone.
const longestRest = 30 * time.Second

// rest keeps the tail to a twentieth of one connection's time. With no index to follow, or a WHERE that
// few of the newest rows match, its query scans the table.
type rest struct {
	took   [3]time.Duration // by the last queries; one slow answer is chance
	until  time.Time
	warned bool
}

func (r *rest) over(now time.Time) bool { return !now.Before(r.until) }

// after notes a query, and returns the time from its start to the next one's.
func (r *rest) after(began, ended time.Time) time.Duration {
	r.took = [...]time.Duration{r.took[1], r.took[2], ended.Sub(began)}
	pause := min(20*slices.Min(r.took[:]), longestRest)
	r.until = began.Add(pause)
	return pause
}
