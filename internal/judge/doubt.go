package judge

import (
	"slices"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/problem"
)

// Doubt remembers the entries that have kept a format from being proven. Without it, one entry that happens to match
// would be proof as soon as those had expired or been flushed.
type Doubt struct {
	Keys []string `json:"keys"` // some of them
	// Compared is how many entries that sample had, up to mostToAnswer.
	Compared int `json:"compared"`
}

const (
	mostDoubted  = 20
	mostToAnswer = 100
)

// isAnswered reports whether a sample in which few entries differ outweighs the doubt: it is as large as the one that
// raised it, or has the app's new entry for a key that differed.
func (d Doubt) isAnswered(t *Tally) bool {
	return t.Matching >= d.Compared || slices.ContainsFunc(t.matched, func(key string) bool { return slices.Contains(d.Keys, key) })
}

// after returns the doubt once a sample has been weighed.
func (d Doubt) after(t *Tally, settled bool) Doubt {
	differing := slices.Sorted(slices.Values(slices.Concat(t.Wrong.Keys, t.Old.Keys, t.Odd.Keys)))
	switch {
	case settled:
		return Doubt{}
	case len(differing) == 0 || min(t.Compared(), mostToAnswer) <= d.Compared:
		return d
	default:
		return Doubt{Keys: differing[:min(len(differing), mostDoubted)], Compared: min(t.Compared(), mostToAnswer)}
	}
}

func (d Doubt) format() Format {
	return Format{State: Unknown, Differing: len(d.Keys), Evidence: problem.New(
		"some of the app's earlier entries differed from what Stoker would write, such as %s; correct the query or the format. "+
			"If they were only old, this ends when the app caches that key again, or %d others", display.Word(d.Keys[0]), d.Compared)}
}
