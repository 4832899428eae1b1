package audit

import (
	"context"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
)

// The verdicts that only a Comparison has. It may also be Matching, Stale or WrongForm.
const (
	NotCached judge.Verdict = "not_cached"
	Unknown   judge.Verdict = "unknown"
)

// Comparison is how one entry compares with its source. Its JSON holds no value, and no name that the configuration does not give.
type Comparison struct {
	Verdict judge.Verdict `json:"verdict"`
	Members []string      `json:"members,omitempty"` // that differ
	Cause   string        `json:"cause,omitempty"`

	Row source.Row `json:"-"` // what the source has for the id; zero if it was not asked
}

// Compare judges the entry at one key. The two reads are not one step, so an entry is stale only if it
// is the same after the time that a write in flight needs, and so is its row. Otherwise:
//  1. we read the row, and then an entry that the app has written since, which is right;
//  2. later the app commits again, and we read the row before it deletes the entry.
//
// An entry that is wrong at a third comparison has outlasted that delete, however often its row changes.
func Compare(ctx context.Context, opts Options, key string) (Comparison, error) {
	const tries = 3
	var last sighting
	for try, unchanged := 1, 0; ; try++ {
		var s sighting
		err := opts.compare(ctx, unread([]string{key}), func(seen sighting) { s = seen })
		if err != nil {
			return Comparison{}, err
		}
		if s.entry.Value != last.entry.Value {
			unchanged = 0
		}
		unchanged++
		switch {
		case !s.IsWrong(), unchanged == tries, unchanged > 1 && s.row == last.row:
			return s.comparison(), nil
		case try == tries:
			return Comparison{Verdict: Unknown, Cause: "the entry keeps changing, and differed from its source each time", Row: s.row}, nil
		}
		last = s
		err = loop.Sleep(ctx, grace)
		if err != nil {
			return Comparison{}, err
		}
	}
}

func (s sighting) comparison() Comparison {
	f, e, row := s.Finding, s.entry, s.row
	result := Comparison{Verdict: f.Verdict, Cause: f.Cause, Row: row}
	switch {
	case e.Form == codec.Missing:
		result.Verdict = NotCached
		result.Cause = map[source.Outcome]string{source.Found: "its source has a row", source.Absent: "its source has no row either"}[row.Outcome]
	case f.Verdict == judge.Skipped:
		result.Verdict, result.Cause = Unknown, "its source gives no value that could be cached"
	case f.Verdict == judge.Unreadable:
		result.Verdict, result.Cause = Unknown, "the entry cannot be read"
	case f.Verdict == judge.NoRow:
		result.Verdict, result.Cause = judge.Matching, "it says that there is no row, and there is none"
	case f.Verdict == judge.Orphaned:
		result.Verdict, result.Cause = judge.Stale, "its row is gone"
	case f.SaysNoRow():
		result.Cause = "it says that there is no row, and there is one"
	default:
		result.Members = s.judge.WithoutData(f.Members)
	}
	return result
}
