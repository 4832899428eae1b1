package refresher

import (
	"context"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/source"
)

// apply is the protocol for keys whose old and new values the log holds: read, compare with the old, compare-and-set.
//
// An entry is written only if it equals the old value. Otherwise:
//  1. the row changes twice, and the app caches the second value;
//  2. we read of the first change, and write its value over the second.
//
// That also shows that the log's cells give what the query does. If the row has changed back to the old value, we do write the
// one between, and the next change, which is applied after this one, takes it out again.
//
// The value may be cached before queries see it, so a Known key still needs the follower's rechecks. Otherwise:
//  1. we write the new value, and a refresh reads that entry and then loads the old row;
//  2. the commit becomes visible, and the first check finds the new value;
//  3. the refresh swaps in the old row.
//
// An absent key is NotDue. The other keys that are not Known afterwards need a query.
func (r *Refresher) apply(ctx context.Context, j job) error {
	ks, gate := j.Keyspace, r.opts.Evidence.Gate(j.Keyspace)
	var old []*outcome.Check
	var read []entries.Write
	var rows []source.Row
	err := r.cache.Read(ctx, &ks.Format, j.keys(), func(i int, e entries.Entry) bool {
		c := j.checks[i]
		id, isEntry := ks.ID(c.Key)
		u := j.Updates[c.Key]
		before, after := source.Row{ID: id, Outcome: source.Found, Value: u.Before}, source.Row{ID: id, Outcome: source.Found, Value: u.After}
		switch {
		case e.Form == codec.Missing:
			c.Kind = outcome.NotDue
		case !isEntry, !ks.Reads(e.Form), e.Form != codec.Plain && e.Form != codec.Envelope:
		case e.Value == u.After:
			c.Kind, c.Known = outcome.NotDue, digestOfEntry(e)
		case gate.Misfit(e, after).Exists(): // perhaps only because the gate has yet to learn the columns, which a query tells it
		case e.Value == u.Before, gate.Compare(e, before).Verdict == judge.Matching:
			old, read, rows = append(old, c), append(read, entries.Write{Key: c.Key, Old: e}), append(rows, after)
		}
		return true
	})
	if err != nil {
		return err
	}
	_, err = r.run(ctx, j.of(old), func(b *batch, ctx context.Context, j job) error {
		return b.pass(ctx, b.cases(nil, read, rows, j.Why))
	})
	return err
}
