package follow

import (
	"context"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
)

// checkSpellings checks the keys that spell the ids of some checks otherwise, as "acct:u5" does the row "U5". They are
// found anew each time, as a family's members are. A check is not settled unless they are.
func (t *track) checkSpellings(ctx context.Context, checks []outcome.Check) error {
	if !t.ks.HasSpellings() {
		return nil
	}
	var others []outcome.Check
	var owners []*outcome.Check // of each of the others
	var seen map[string]bool
	spellings := t.session.opts.Spellings(t.ks)
	for i, id := range t.idsOf(checks) {
		for _, key := range spellings(id) {
			if seen == nil {
				seen = map[string]bool{}
				for _, c := range checks {
					seen[c.Key] = true
				}
			}
			if !seen[key] {
				seen[key], others, owners = true, append(others, outcome.Check{Key: key, Turn: checks[i].Turn}), append(owners, &checks[i])
			}
		}
	}
	if others == nil {
		return nil
	}
	_, err := t.session.opts.Cache.Submit(ctx, intent.Work{Keyspace: t.ks, Why: intent.Committed, Checks: others, Unnamed: true})
	for i, c := range others {
		if !c.Settled() && owners[i].Settled() {
			owners[i].Kind = c.Kind
		}
	}
	return err
}
