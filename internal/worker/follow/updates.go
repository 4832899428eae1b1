package follow

import (
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
)

// A key that is given the value in the log needs no query for as long as it holds that. Unlike a query's, such a value is
// not the newest, so a key's changes must keep their order until they have had their first checks. Otherwise:
//  1. a row goes from A to B and back to A;
//  2. the second change is checked first, and finds A cached;
//  3. the first then swaps A for B, and its rechecks find the B that they expect.
//
// So every change passes the same two steps, and a check that has to wait any longer forgets its value.

// updatesLast is for how long after a change its value may be cached. The row is ever more likely to have changed again.
const updatesLast = 250 * time.Millisecond

// updatesOf returns a change's updates by their keys.
func (t *track) updatesOf(c source.Change) (byKey source.Updates) {
	for _, id := range c.IDs {
		if u, known := c.Updates[id]; known {
			if byKey == nil {
				byKey = source.Updates{}
			}
			byKey[t.ks.Key(id)] = u
		}
	}
	return byKey
}

// applyUpdates uses up a batch's updates, and reports whether that has left none of its keys with an old value.
func (t *track) applyUpdates(ctx context.Context, b *batch) bool {
	updates := b.updates
	b.updates = nil
	if len(updates) == 0 || time.Since(b.since) > updatesLast {
		return false
	}
	checks, others := split(b.checks, func(c outcome.Check) bool { _, known := updates[c.Key]; return known })
	for i := range checks {
		checks[i].Turn = outcome.First
	}
	_, _ = t.session.opts.Cache.Submit(ctx, intent.Work{Keyspace: t.ks, Why: intent.Committed, Checks: checks, Updates: updates})
	b.checks = slices.Concat(others, checks)
	t.noteChecked(checks)
	all := len(others) == 0
	for _, c := range checks {
		all = all && (c.Known != 0 || c.Kind == outcome.NotDue)
	}
	return all
}

// knownKeys returns the keys whose values are known.
func knownKeys(checks []outcome.Check) (keys []string) {
	for _, c := range checks {
		if c.Known != 0 {
			keys = append(keys, c.Key)
		}
	}
	return keys
}

// forget has the next checks of some keys load their rows.
func forget(checks []outcome.Check) []outcome.Check {
	for i := range checks {
		checks[i].Known = 0
	}
	return checks
}
