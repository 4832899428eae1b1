package audit

import (
	"context"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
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

// sighting is one read of a row, and then of its entry.
type sighting struct {
	Comparison
	cached string
}

// Compare judges the entry at one key. The two reads are not one step, so an entry is stale only if it
// is the same after the time that a write in flight needs, and so is its row. Otherwise:
//  1. we read the row, and then an entry that the app has written since, which is right;
//  2. later the app commits again, and we read the row before it deletes the entry.
//
// An entry that is wrong at a third look has outlasted that delete, however often its row changes.
func Compare(ctx context.Context, opts Options, key string) (Comparison, error) {
	const looks = 3
	a := begin(opts)
	var last sighting
	for look, unchanged := 1, 0; ; look++ {
		s, err := a.sight(ctx, key)
		if err != nil || s.Verdict != judge.Stale {
			return s.Comparison, err
		}
		if s.cached != last.cached {
			unchanged = 0
		}
		unchanged++
		switch {
		case unchanged == looks, unchanged > 1 && s.Row == last.Row:
			return s.Comparison, nil
		case look == looks:
			return Comparison{Verdict: Unknown, Cause: "the entry keeps changing, and differed from its source at each look", Row: s.Row}, nil
		}
		last = s
		err = loop.Sleep(ctx, grace)
		if err != nil {
			return Comparison{}, err
		}
	}
}

func (a *audit) sight(ctx context.Context, key string) (s sighting, err error) {
	cache := entries.New(a.Store.Client, a.Store.Now)
	err = a.load(ctx, []string{key}, func(_ []string, rows []source.Row, j judge.Judge) error {
		e, err := cache.ReadOne(ctx, &a.Keyspace.Format, key)
		s = sighting{Comparison: compare(j, e, rows[0]), cached: e.Value}
		return err
	})
	return s, err
}

func compare(j judge.Judge, e entries.Entry, row source.Row) Comparison {
	f := j.Compare(e, row)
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
		result.Members = j.WithoutData(f.Members)
	}
	return result
}
