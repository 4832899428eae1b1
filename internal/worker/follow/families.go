package follow

import (
	"cmp"
	"context"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// A family passes the steps as one key, under its name, as "product:7:*". Its members are found anew at each check,
// since a slow reader makes new ones.

// Families finds the members of families.
type Families interface {
	// Known returns those that cost nothing to find, and reports whether it expects no others.
	Known(ks *keyspace.Keyspace, ids []string) (keys []string, all bool)
	// Each passes visit all of them, a part at a time. That may take seconds.
	Each(ctx context.Context, ks *keyspace.Keyspace, ids []string, visit func(keys []string) error) error
	// Starting reports whether an error of Each says only that it cannot find them all yet.
	Starting(error) bool
	State(ks *keyspace.Keyspace) FamilyState
}

// FamilyState is how the members of a keyspace's families are found. It appears in --json.
type FamilyState struct {
	// By is "index", "scan", or "starting" while the index is being filled.
	By      string `json:"by"`
	Indexed int    `json:"indexed"` // how many names the index has
}

// StarIsText is the problem of a keyspace for which Record.KeepsStar holds.
var StarIsText = problem.New(`an earlier release, to which a * in a key was a plain star, followed a keyspace of this name, so the * is still taken for one; ` +
	`give the keyspace a new name to make it a family, or write \\* for the star`)

// KeepsStar reports whether a keyspace is a family only because this release reads its key so. Its operator has not
// said that it may delete more than it did. An earlier release refused a star in a key with no part.
func (r *Record) KeepsStar(ks *keyspace.Keyspace) bool {
	return r != nil && !r.KnowsFamilies && ks.Keys.Family() && !ks.Keys.Single()
}

// submit has the refresher check some keys, or the members of some families.
func (t *track) submit(ctx context.Context, checks []outcome.Check, fill bool) error {
	if !t.isFamily {
		_, err := t.session.opts.Cache.Submit(ctx, intent.Work{Keyspace: t.ks, Why: intent.Committed, Checks: checks, Restore: fill})
		return cmp.Or(err, t.checkSpellings(ctx, checks))
	}
	err := t.session.opts.Families.Each(ctx, t.ks, t.idsOf(checks), func(members []string) error {
		return t.deleteMembers(ctx, members, checks[0].Turn)
	})
	for i := range checks {
		checks[i].Kind, checks[i].Loaded = outcome.Deleted, true // so that a busy family is throttled as a busy row is
		if err != nil {
			checks[i].Kind = outcome.Failed
		}
	}
	return err
}

// deleteEarly deletes what it can of a batch at once, and reports whether that was all.
func (t *track) deleteEarly(ctx context.Context, b *batch) bool {
	if !t.isFamily {
		return t.submit(ctx, b.checks, leaveAbsent) == nil
	}
	calm := t.reloads.withoutBusy(b.checks)
	members, all := t.session.opts.Families.Known(t.ks, t.idsOf(calm))
	return t.deleteMembers(ctx, members, outcome.First) == nil && all && len(calm) == len(b.checks)
}

func (t *track) deleteMembers(ctx context.Context, members []string, turn outcome.Turn) error {
	checks := outcome.ChecksOf(members)
	for i := range checks {
		checks[i].Turn = turn
	}
	_, err := t.session.opts.Cache.Submit(ctx, intent.Work{Keyspace: t.ks, Why: intent.Committed, Checks: checks})
	return err
}

// idsOf returns the ids that some checks were made of.
func (t *track) idsOf(checks []outcome.Check) []string {
	names, ids := t.ks.Keys.Literal(), make([]string, len(checks))
	for i, c := range checks {
		ids[i], _ = names.ID(c.Key)
	}
	return ids
}
