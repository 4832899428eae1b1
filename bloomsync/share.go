package bloomsync

import (
	"math/rand/v2"
	"slices"
	"time"
)

// longestRest bounds the time that the polls take to notice the end of a spell in which the database was slow.
const longestRest = 30 * time.Second

// share is what one filter's polls may take of the budget.
type share struct {
	least  time.Duration // the time from one query to the next
	factor time.Duration // the same, as a multiple of the time that a query takes
}

// share gives a filter's polls a twentieth of one connection's time, and those of all filters a quarter
// of the budget.
func (f *Filter) share() share {
	b, parts := f.opts.Lister.Budget().State(), 4*max(f.opts.Filters, 1)
	s := share{factor: time.Duration(max(20, parts/b.Connections))}
	if b.QueriesPerSecond > 0 {
		s.least = time.Duration(float64(parts) / b.QueriesPerSecond * float64(time.Second))
	}
	return s
}

// rest keeps a repeated query to its share. With no index to follow, or a WHERE that few of the newest
// rows match, the query scans the table.
type rest struct {
	took  [3]time.Duration // by the last queries; one slow answer is chance
	pause time.Duration    // from the start of the last one to the start of the next
	until time.Time
}

func (r *rest) over(now time.Time) bool { return !now.Before(r.until) }

// stagger spreads the first queries of many filters over the time between two.
func (r *rest) stagger(now time.Time, s share) {
	if r.until.IsZero() && s.least > time.Second {
		r.pause, r.until = s.least, now.Add(rand.N(s.least))
	}
}

// after notes a query.
func (r *rest) after(began, ended time.Time, s share) {
	r.took = [...]time.Duration{r.took[1], r.took[2], ended.Sub(began)}
	longest := max(longestRest, longestRest*s.factor/100) // many slow filters need longer than one does
	r.pause = max(min(s.factor*slices.Min(r.took[:]), longest), s.least)
	r.until = began.Add(r.pause)
}
