package follow

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/problem"
)

// The server's settings and the tables are inspected this often, and this soon after an event that named no keys.
const (
	inspectEvery = time.Minute
	inspectSoon  = 5 * time.Second
)

// inspect reports what is amiss with the server's settings or the keyspaces' tables, for as long as it is.
func (s *session) inspect(ctx context.Context) error {
	reported := map[*track][]problem.Problem{}
	defer func() {
		for t, problems := range reported {
			t.report(problems, nil)
		}
	}()
	state := s.state
	var troubled time.Time // when a problem last appeared
	for {
		wait := inspectEvery
		for ks, t := range s.tracks {
			c := state.Coverage[ks]
			if settingsOf(ks, c) != t.snapshot().Settings {
				return errStartAgain
			}
			t.update(func(r *Record) { r.Complete, r.IDs = c.Complete, cmp.Or(c.IDs, r.IDs) })
			problems := slices.Concat(state.Faults, c.Gaps)
			if ks.Keys.Family() && !t.isFamily {
				problems = append(problems, StarIsText)
			}
			if len(problems) > len(reported[t]) {
				troubled = time.Now()
			}
			if len(problems) > 0 { // a new one, such as a table that is gone, often ends soon
				wait = min(max(time.Since(troubled)/2, inspectSoon), inspectEvery)
			}
			t.report(reported[t], problems)
			reported[t] = problems
		}
		for range wait / inspectSoon {
			if loop.Sleep(ctx, inspectSoon) != nil {
				return nil
			}
			if s.amiss.Swap(false) {
				break
			}
		}
		var err error
		state, err = s.opts.Changes.Inspect(ctx)
		if err != nil {
			return err
		}
	}
}

// report replaces some problems with others.
func (t *track) report(old, problems []problem.Problem) {
	for _, p := range old {
		if !slices.Contains(problems, p) {
			health.Resolve(t.log, p.Error())
		}
	}
	for _, p := range problems {
		health.Warn(t.log, 2*inspectEvery, p.Error())
	}
}
