package audit

import (
	"slices"

	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
)

// Where values cannot be compared, as in a keyspace that only deletes, an audit asks only whether each key's row exists.
// Having none does not make an entry wrong: it may be how the app caches "not found", or a draft that is yet to be saved.
// So an entry is an orphan only if the pass before saw its key with a row.

// The verdicts of such an audit. It may also call an entry Orphaned.
const (
	Uncompared judge.Verdict = "uncompared" // its row exists
	Rowless    judge.Verdict = "rowless"    // it has no row, and is not known to have had one
)

// mostWithRows bounds the keys that one pass over a shard remembers, at four bytes each.
const mostWithRows = 4 << 20

// withRows is the hashes of the keys that have been seen with rows. One that two keys share costs at most one needless delete.
type withRows struct {
	lastPass, thisPass []uint32 // the first is sorted
}

// judge returns the verdict on a key, and remembers it if it has a row. A nil withRows remembers nothing.
func (w *withRows) judge(key string, row source.Row) judge.Verdict {
	hash := uint32(hashOf(key))
	switch row.Outcome {
	case source.Found:
		if w != nil && len(w.thisPass) < mostWithRows {
			w.thisPass = append(w.thisPass, hash)
		}
		return Uncompared
	case source.Absent:
		if w != nil {
			if _, hadRow := slices.BinarySearch(w.lastPass, hash); hadRow {
				return judge.Orphaned
			}
		}
		return Rowless
	default:
		return judge.Skipped
	}
}

func (w *withRows) endPass() {
	slices.Sort(w.thisPass)
	w.lastPass, w.thisPass = slices.Clone(slices.Compact(w.thisPass)), nil
}
