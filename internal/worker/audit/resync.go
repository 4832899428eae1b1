package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
)

// resyncTries is how often a resync tries a key whose write is refused.
const resyncTries = 5

var errNotWritten = errors.New("some changed keys could not be written")

// Resync is a pass at full pace over a followed keyspace whose log could not say which keys changed. Since a change is
// known to have happened, an entry that differs needs no second comparison.
type Resync struct {
	Options
	Gate   func() judge.Gate
	Submit intent.Submit
	// Admits reports whether a change could name an id. A key that none could, as user:1:cart beside user:1, is not the keyspace's.
	Admits func(id string) bool
	// Saved is told of each step that has been done.
	Saved func(Progress)
}

// Progress is how far a resync has come. It is stored in Redis.
type Progress struct {
	Place  Place          `json:"place"`
	Counts outcome.Counts `json:"counts"`
}

// Run goes on from some progress, which may be zero.
func (r *Resync) Run(ctx context.Context, p Progress) (outcome.Counts, error) {
	var keys []string
	err := scanFrom(ctx, r.Store, &p.Place, matchOf(r.Keyspace), r.MaxDuty, func(page []string, endsShard bool) error {
		if r.Keyspace.Keys.HasField() { // they are checked as they come, since one hash may have millions
			err := scanFields(ctx, r.Store, r.Keyspace, page, r.MaxDuty, func(names []string) error {
				counts, err := r.submit(ctx, r.covered(names))
				p.Counts.Add(counts)
				return err
			})
			if err != nil {
				return err
			}
		}
		keys = append(keys, r.covered(page)...)
		if len(keys) < source.MaxBatch/2 && !endsShard {
			return nil
		}
		counts, err := r.check(ctx, slices.Compact(slices.Sorted(slices.Values(keys))))
		if keys = nil; err == nil {
			p.Counts.Add(counts)
			r.Saved(p)
		}
		return err
	})
	return p.Counts, err
}

// covered keeps the keys that a change could concern.
func (r *Resync) covered(keys []string) []string {
	return slices.DeleteFunc(keys, func(key string) bool {
		if r.Keyspace.Keys.Family() { // whose members' ids may be read in several ways
			return !r.Keyspace.Covers(key)
		}
		id, ours := r.Keyspace.ID(key)
		return !ours || !r.Admits(id)
	})
}

// check hands the refresher the keys that do not match their rows, or all if nothing can tell.
func (r *Resync) check(ctx context.Context, keys []string) (counts outcome.Counts, err error) {
	if !r.Gate().CanJudgeValues() {
		return r.submit(ctx, keys)
	}
	var wrong, unsure []string
	err = r.compare(ctx, unread(keys), func(s sighting) {
		switch {
		case s.Verdict == judge.Matching || s.Verdict == judge.NoRow:
			counts[outcome.NotDue]++
		case s.IsWrong() && r.Keyspace.DeletesChanged():
			wrong = append(wrong, s.Key)
		default:
			unsure = append(unsure, s.Key)
		}
	})
	if err != nil && ctx.Err() == nil { // as when the table is empty, or gone; the refresher knows what can still be done
		return r.submit(ctx, keys)
	}
	checks := outcome.ChecksOf(wrong)
	_, deleteErr := r.Submit(ctx, intent.Work{Keyspace: r.Keyspace, Why: intent.Audited, Checks: checks})
	for _, c := range checks {
		if c.Kind == outcome.Deleted {
			counts[c.Kind]++
		} else {
			unsure = append(unsure, c.Key)
		}
	}
	others, othersErr := r.submit(ctx, unsure)
	counts.Add(others)
	return counts, cmp.Or(err, deleteErr, othersErr)
}

func (r *Resync) submit(ctx context.Context, keys []string) (counts outcome.Counts, err error) {
	checks := outcome.ChecksOf(keys)
	for try := 1; len(checks) > 0; try++ {
		_, err := r.Submit(ctx, intent.Work{Keyspace: r.Keyspace, Why: intent.Resync, Checks: checks})
		checks = slices.DeleteFunc(checks, func(c outcome.Check) bool {
			// A key that is refused every time is being written by its app, with rows newer than the resync.
			done := c.Settled() || c.Kind == outcome.Changed && try == resyncTries
			if done {
				counts[c.Kind]++
			}
			return done
		})
		if err != nil || len(checks) > 0 && try == resyncTries {
			return counts, cmp.Or(err, errNotWritten)
		}
	}
	return counts, nil
}
