package audit

import (
	"fmt"
	"strings"

	"github.com/cache-stoker/stoker/internal/judge"
)

// Bounds on what a report names, since it is stored in Redis and printed.
const (
	maxExamples = 5 // of each verdict
	maxMembers  = 50
)

// Rejected is the verdict on a key that has a row, and that its filter calls absent.
const Rejected judge.Verdict = "rejected"

// Report is what one audit found. It holds keys and members' names, and no value.
type Report struct {
	Cached int `json:"cached"` // the keyspace's keys, from which the sample was drawn

	Matching   int `json:"matching"`
	Stale      int `json:"stale"`      // unlike its row, or a null marker for a row that exists
	Orphaned   int `json:"orphaned"`   // its row does not exist
	Unreadable int `json:"unreadable"` // not in the keyspace's format, or too long
	WrongForm  int `json:"wrong_form"` // its value is right, but new entries take another form and the app reads only one
	Skipped    int `json:"skipped"`    // gone or changing meanwhile, or with an id or a row that Stoker leaves alone

	// Where values cannot be compared, the entries that have rows and those that have none.
	Uncompared int `json:"uncompared"`
	Rowless    int `json:"rowless"`

	FilterTested int `json:"filter_tested"` // keys of rows that exist
	Rejected     int `json:"rejected"`      // of those, the ones that the filter calls absent

	Repaired int `json:"repaired"` // of the stale, the orphaned and those in the wrong form

	Members  map[string]int  `json:"members,omitempty"` // in how many stale entries each differs
	Causes   map[string]int  `json:"causes,omitempty"`  // of the unreadable entries, and of those that are skipped for their ids or rows
	Examples []judge.Finding `json:"examples,omitempty"`

	markers int // of the matching, those that stand for no row
}

// Judged returns the number of entries that were found right or wrong.
func (r Report) Judged() int { return r.Matching + r.Stale + r.Orphaned + r.Unreadable + r.WrongForm }

// Read returns the number of entries that the audit has come to, whatever it could say of them.
func (r Report) Read() int { return r.Judged() + r.Uncompared + r.Rowless + r.Skipped }

// Consistent returns the share of the judged entries that matched, and false if none was judged.
func (r Report) Consistent() (float64, bool) {
	return float64(r.Matching) / float64(max(r.Judged(), 1)), r.Judged() > 0
}

// Sound reports whether nothing wrong was found.
func (r Report) Sound() bool { return r.Judged() == r.Matching && r.Rejected == 0 }

// NoValueMatches reports whether there were wrong entries, and no right ones but null markers. The fault
// is then more likely the configuration's than the cache's.
func (r Report) NoValueMatches() bool {
	return r.Matching == r.markers && r.Judged() > r.Matching
}

// String gives the counts, as in "998 matching, 2 stale".
func (r Report) String() string {
	parts := []string{fmt.Sprintf("%d matching", r.Matching)}
	switch {
	case r.Cached == 0:
		parts[0] = "no entries"
	case r.Uncompared+r.Rowless > 0:
		parts[0] = fmt.Sprintf("%d with rows and %d with none (values cannot be compared)", r.Uncompared, r.Rowless)
	}
	add := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, what))
		}
	}
	add(r.Stale, "stale")
	add(r.Orphaned, "orphaned")
	add(r.Unreadable, "unreadable")
	add(r.WrongForm, "in the wrong form")
	add(r.Skipped, "skipped")
	add(r.Repaired, "repaired")
	if r.FilterTested > 0 {
		return fmt.Sprintf("%s; the filter rejects %d of %d real keys", strings.Join(parts, ", "), r.Rejected, r.FilterTested)
	}
	return strings.Join(parts, ", ")
}

func newReport() Report { return Report{Members: map[string]int{}, Causes: map[string]int{}} }

func (r *Report) count(f judge.Finding) {
	switch f.Verdict {
	case judge.Matching:
		r.Matching++
	case judge.NoRow:
		r.Matching++
		r.markers++
	case Uncompared:
		r.Uncompared++
	case Rowless:
		if r.Rowless++; r.Rowless <= maxExamples {
			r.Examples = append(r.Examples, f)
		}
	case judge.Skipped:
		r.Skipped++
	default:
		r.blame(f)
	}
}

func (r *Report) blame(f judge.Finding) {
	count := map[judge.Verdict]*int{judge.Stale: &r.Stale, judge.Orphaned: &r.Orphaned, judge.Unreadable: &r.Unreadable, judge.WrongForm: &r.WrongForm, Rejected: &r.Rejected}[f.Verdict]
	if *count++; *count <= maxExamples {
		r.Examples = append(r.Examples, f)
	}
	for _, name := range f.Members {
		if r.Members[name] > 0 || len(r.Members) < maxMembers {
			r.Members[name]++
		}
	}
	if f.Verdict == judge.Unreadable {
		r.Causes[f.Cause]++
	}
}
