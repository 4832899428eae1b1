package audit

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
)

// entries judges a sample of the entries in a stream of keys.
//
// One look would blame an app that does nothing wrong:
//  1. the app commits a new row;
//  2. we read that row, and the old entry;
//  3. the app deletes the entry.
//
// So an entry is blamed only if it is wrong at both looks, and has the same value at both.
func (a *audit) entries(ctx context.Context, stream func(visit func(string) error) error) (err error) {
	seed, seen := maphash.MakeSeed(), map[string]uint64{}
	first := func(keys []string) (suspects []string, err error) {
		err = a.look(ctx, keys, func(f judge.Finding, value string) {
			if a.suspects(f) {
				suspects, seen[f.Key] = append(suspects, f.Key), maphash.String(seed, value)
			} else {
				a.count(f)
			}
		})
		return suspects, err
	}
	second := func(keys []string) error {
		var wrong []string
		err := a.look(ctx, keys, func(f judge.Finding, value string) {
			switch {
			case !a.suspects(f):
			case seen[f.Key] == maphash.String(seed, value):
				wrong = append(wrong, f.Key)
			default:
				f.Verdict = judge.Skipped
			}
			delete(seen, f.Key)
			a.count(f)
		})
		if err != nil || a.Repair == nil || len(wrong) == 0 {
			return err
		}
		counts, err := a.Repair(ctx, wrong)
		// An entry that changed under the repair was replaced by its app.
		a.report.Repaired += counts[outcome.Refreshed] + counts[outcome.Nulled] + counts[outcome.Filled] + counts[outcome.NoRow] +
			counts[outcome.Deleted] + counts[outcome.Changed]
		return err
	}
	a.report.Cached, err = a.twice(ctx, stream, first, second)
	return err
}

// suspects reports whether a finding needs a second look: to blame an entry, or before it is rewritten.
func (a *audit) suspects(f judge.Finding) bool {
	return f.Verdict == judge.Stale || f.Verdict == judge.Orphaned || f.Verdict == judge.WrongForm && a.Repair != nil
}

func (a *audit) count(f judge.Finding) {
	switch f.Verdict {
	case judge.Matching:
		a.report.Matching++
	case judge.NoRow:
		a.report.Matching++
		a.report.markers++
	case judge.Skipped:
		a.report.Skipped++
	default:
		a.report.add(f)
	}
}

// look judges each key once, and hands on the value that it was judged by.
func (a *audit) look(ctx context.Context, keys []string, yield func(f judge.Finding, value string)) error {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		serialized := IsSerialized(a.Keyspace, key)
		if serialized {
			yield(judge.Finding{Key: key, Verdict: judge.Unreadable, Cause: SerializedKey}, "")
		}
		return serialized
	})
	cache := entries.New(a.Store.Client, a.Store.Now)
	return a.load(ctx, keys, func(keys []string, rows []source.Row, j judge.Judge) error {
		return cache.Read(ctx, &a.Keyspace.Format, keys, func(i int, e entries.Entry) bool {
			f := j.Compare(e, rows[i])
			expired := e.Form == codec.Envelope && e.Expiry.Before(a.Store.Now())
			if expired && a.Keyspace.StopAfterIdle > 0 && a.suspects(f) { // it was let go stale on purpose
				f = judge.Finding{Verdict: judge.Skipped}
			}
			f.Key = keys[i]
			yield(f, e.Value)
			return true
		})
	})
}
