package audit

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/delay"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// cached is a key to compare with its row. If its entry has just been read and matches, it is not read again.
type cached struct {
	key   string
	entry entries.Entry
}

func unread(keys []string) []cached {
	all := make([]cached, len(keys))
	for i, key := range keys {
		all[i].key = key
	}
	return all
}

// sighting is a row, and the entry that was read after it.
type sighting struct {
	judge.Finding
	entry entries.Entry
	row   source.Row
	judge judge.Judge
}

// load passes yield the rows of some keys, in parts of bounded size. from is the index of a part's first key. It holds no
// ticket while yield runs.
func (o *Options) load(ctx context.Context, keys []cached, yield func(from int, rows []source.Row, j judge.Judge) error) error {
	ids := make([]string, len(keys))
	for i, c := range keys {
		ids[i], _ = o.Keyspace.ID(c.key)
	}
	if o.Source == nil { // nothing tells which ids have rows
		return yield(0, make([]source.Row, len(ids)), judge.New(o.Keyspace, source.Schema{}))
	}
	for from := 0; from < len(ids); {
		var rows []source.Row
		var schema source.Schema
		var took time.Duration
		err := o.Source.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
			began := time.Now()
			rows, err = o.Source.Load(ctx, t, ids[from:])
			took = time.Since(began)
			if errors.Is(err, source.ErrEmpty) && o.blameGate != nil { // which blames only entries like those that have had rows
				rows, err = source.AbsentRows(ids[from:]), nil
			}
			if err == nil {
				schema, err = o.Source.Describe(ctx, t)
			}
			return err
		})
		if o.loaded != nil {
			o.loaded(len(rows), took)
		}
		if err == nil {
			err = yield(from, rows, judge.New(o.Keyspace, schema))
		}
		if err != nil {
			return err
		}
		from += len(rows)
	}
	return nil
}

// compare judges each key once. Every kind of audit does it here.
func (o *Options) compare(ctx context.Context, keys []cached, yield func(sighting)) error {
	cache := entries.New(o.Store.Client, o.Store.Now)
	return o.load(ctx, keys, func(from int, rows []source.Row, j judge.Judge) error {
		if o.RowsOnly {
			for i, row := range rows {
				key := keys[from+i].key
				yield(sighting{Finding: judge.Finding{Key: key, Verdict: o.withRows.judge(key, row)}, judge: j})
			}
			return nil
		}
		spelled, err := o.spelledRows(ctx, rows)
		if err != nil {
			return err
		}
		var toRead []string
		var theirRows []source.Row
		for i, row := range rows {
			c := keys[from+i]
			if s := o.sight(j, c, row, spelled); c.entry.Raw != "" && s.Verdict == judge.Matching {
				yield(s)
			} else {
				toRead, theirRows = append(toRead, c.key), append(theirRows, row)
			}
		}
		return cache.Read(ctx, &o.Keyspace.Format, toRead, func(i int, e entries.Entry) bool {
			yield(o.sight(j, cached{toRead[i], e}, theirRows[i], spelled))
			return true
		})
	})
}

func (o *Options) sight(j judge.Judge, c cached, row source.Row, spelled map[string]source.Row) sighting {
	s := sighting{entry: c.entry, row: row, judge: j}
	if o.blameGate != nil {
		gate := o.blameGate()
		gate.Judge = j
		seen := judge.Case{ID: row.ID, Entry: c.entry, Row: row}
		if s.Finding = gate.Blame(seen); row.Outcome == source.Foreign {
			s.Finding = gate.BlameSpelling(seen, spelled[o.Keyspace.Keys.Fold(row.ID)])
		}
	} else {
		s.Finding = j.Compare(c.entry, row)
	}
	s.Key = c.key
	return s
}

// suspect is an entry that was wrong at its first comparison.
type suspect struct {
	key        string
	entry, row uint64 // digests
}

var digestSeed = maphash.MakeSeed()

func (s sighting) suspect() suspect {
	return suspect{s.Key, maphash.String(digestSeed, s.judge.Steady(s.entry, s.Finding)), maphash.String(digestSeed, s.row.Value)}
}

// first compares some keys, counts those that are right, and queues the others for a second comparison. One would
// blame an app that does nothing wrong:
//  1. the app commits a new row;
//  2. we read that row, and the old entry;
//  3. the app deletes the entry.
func (a *audit) first(ctx context.Context, keys []cached) error {
	keys = slices.DeleteFunc(keys, func(c cached) bool {
		serialized := IsSerialized(a.Keyspace, c.key)
		if serialized {
			a.report.count(judge.Finding{Key: c.key, Verdict: judge.Unreadable, Cause: SerializedKey})
		}
		return serialized
	})
	var found []suspect
	err := a.compare(ctx, keys, func(s sighting) {
		switch {
		case s.Verdict == judge.Skipped && s.row.Problem.Exists():
			a.report.Skipped++
			a.report.Causes[s.row.Problem.Cause]++
		case !a.needsSecond(s):
			a.report.count(s.Finding)
		case a.isIdle(s.entry):
			a.report.Skipped++
		default:
			found = append(found, s.suspect())
		}
	})
	a.suspects.Put(delay.Wait{Least: a.grace, Grid: a.grace / 8}, found...)
	return err
}

// second compares a batch of the suspects whose time has come, and counts them. It returns those that are still wrong,
// and have the value that they had.
func (a *audit) second(ctx context.Context) (wrong []string, err error) {
	var keys []cached
	before := map[string]suspect{}
	a.suspects.Take(time.Now(), func(s suspect) bool {
		if len(keys) == source.MaxBatch {
			return false
		}
		if _, repeated := before[s.key]; !repeated {
			keys, before[s.key] = append(keys, cached{key: s.key}), s
		}
		return true
	})
	err = a.compare(ctx, keys, func(s sighting) {
		was, is := before[s.Key], s.suspect()
		unsteady := was.row != is.row && a.mayBeVolatile
		switch {
		case !a.needsSecond(s):
		case was.entry != is.entry || unsteady:
			s.Verdict = judge.Skipped
		default:
			wrong = append(wrong, s.Key)
		}
		a.report.count(s.Finding)
		delete(before, s.Key)
	})
	if err != nil { // those that it did not get to
		a.suspects.Put(delay.Wait{}, slices.Collect(maps.Values(before))...)
	}
	return wrong, err
}

// needsSecond reports whether a finding has to be confirmed: to blame an entry, or before it is rewritten.
func (a *audit) needsSecond(s sighting) bool {
	return s.IsWrong() || s.Verdict == judge.WrongForm && a.Repair != nil
}

// isIdle reports whether an entry was let go stale on purpose. One that is followed is still kept right.
func (a *audit) isIdle(e entries.Entry) bool {
	return a.Keyspace.StopAfterIdle > 0 && a.Keyspace.Follow == nil && e.Form == codec.Envelope && e.Expiry.Before(a.Store.Now())
}
