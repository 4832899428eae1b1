package judge

import (
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

// IsWrong reports whether a reader of the entry gets something else than its source has.
func (f Finding) IsWrong() bool { return f.Verdict == Stale || f.Verdict == Orphaned }

// WasProven reports whether the app's own entries have ever borne the format out.
func (v Evidence) WasProven() bool { return v.Plain || v.Envelopes }

// CanJudgeValues reports whether the source makes the values that the app caches, so that an entry which differs is wrong. A
// proof that has lapsed still counts, since only deleting the entries that differ shows whether they were old.
func (g Gate) CanJudgeValues() bool {
	v := g.Evidence
	switch {
	case !g.ks.Loads() || g.ks.AppWrites() || !v.Sampled || v.State == Contradicted:
		return false
	case g.ks.DeletesChanged(): // whose query may be there only to list the ids
		return v.WasProven()
	default:
		return v.Writable() || v.WasProven()
	}
}

// Blame is Compare for a caller that acts on the verdict unasked. It calls an entry wrong only for what a change to its
// row could have done, and never a key that may be the app's for something else.
func (g Gate) Blame(c Case) Finding {
	g.nullIsAbsent = true
	f := g.Compare(c.Entry, c.Row)
	switch {
	case f.Verdict == Unreadable, f.Verdict == Orphaned && !g.mayTouch(c):
		return Finding{Verdict: Skipped}
	case f.Verdict == WrongForm, f.Verdict == Stale && len(g.shared(f.Members)) == 0:
		return Finding{Verdict: Matching}
	}
	return f
}

// BlameSpelling is Blame for a key that spells the id of a row otherwise. Its value may do so too.
func (g Gate) BlameSpelling(c Case, row source.Row) Finding {
	if row.Outcome != source.Found || g.saysAbsent(c.Entry) || !g.isOtherSpelling(c) {
		return Finding{Verdict: Skipped}
	}
	c.Row = row
	f := g.Blame(c)
	f.Members = slices.DeleteFunc(f.Members, func(member string) bool {
		return slices.ContainsFunc(g.ks.IDColumns(), func(id string) bool { return strings.EqualFold(id, g.columnOf(member)) })
	})
	if f.Verdict == Stale && len(f.Members) == 0 {
		f.Verdict = Matching
	}
	return f
}

// Steady returns the part of an entry that makes it wrong. While that stays the same, nobody has written the mistake anew.
// An app writes a hash field by field, so there it is only the fields that differ, less those that it may be counting on.
func (j Judge) Steady(e entries.Entry, f Finding) string {
	if j.ks.Shape != keyspace.Hash {
		return e.Value
	}
	wrong := slices.DeleteFunc(slices.Clone(f.Members), func(member string) bool { return j.mayBeCounter(e, member) })
	if len(wrong) == 0 {
		wrong = f.Members
	}
	_, fields := codec.SplitFields(e.Value, wrong)
	return strings.Join(wrong, ",") + fields
}

// repair decides for an entry that may differ from its row although no change names it. It leaves an entry that has to be
// replaced to the usual rules.
func (g *Gate) repair(c Case) (d Decision, decided bool) {
	declared, possible := g.counters(c)
	// Only the audit has the row of another spelling, so its word is taken. Such a key is never given a value.
	spelt := c.Why == intent.Audited && c.Row.Outcome == source.Foreign && g.ks.HasSpellings() && g.isOtherSpelling(c)
	switch {
	case !g.CanJudgeValues() || !spelt && !g.Blame(c).IsWrong():
		return leave(outcome.NotDue), true
	case c.Why == intent.Audited && c.Recached: // it is evidence against the query, and has to last to be weighed
		return leave(outcome.Held), true
	case g.ks.DeletesChanged() && len(declared)+len(possible) > 0: // which only a change to its row may delete
		return Decision{Outcome: outcome.Held, Refusal: mayBeCounter, Old: true}, true
	case g.ks.DeletesChanged(), g.mayDelete(c) && !g.saysAbsent(c.Entry):
		// The query may be at fault, as after a deploy. To write over the entry would hide that, and what the app caches next shows it.
		return Decision{Action: Delete, Outcome: outcome.Deleted, Refusal: problem.New("it differs from its row for no known reason"), Expected: true}, true
	case c.Why == intent.Written && c.Entry.Form == codec.Plain: // its app may write through, and have yet to commit this value
		return leave(outcome.NotDue), true
	}
	return Decision{}, false
}
