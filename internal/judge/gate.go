package judge

import (
	"cmp"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

// Gate allows or refuses every write of an entry. docs/guarantees.md has its rules as a table.
type Gate struct {
	Judge
	Evidence Evidence
}

// Case is a key that some reason has brought to the gate.
type Case struct {
	ID    string
	Why   intent.Reason
	Entry entries.Entry
	Row   source.Row // zero if it could not be loaded

	Transitions []source.Transition // of the changes that named the key
	Ours        bool                // the entry is known to hold just what Stoker wrote
	// Rewritten says that the app has cached something new since the key was given its row, or found absent.
	Rewritten bool
	// Recached says that Stoker has lately deleted the key for differing from this very row, so the app has written it since.
	Recached bool
	Hot      bool
	// Member says that a change covers the key, and that the keyspace cannot make its value.
	Member bool
	// Unnamed says that the key only spells the id of a changed row in another way.
	Unnamed bool
	// NoMarker says that the row may be back at once, as when its whole table is empty.
	NoMarker bool
	// ManyOrphans says that many keys in the batch have no row, so that the ids may just be spelt in another way.
	ManyOrphans bool
	// Unwritable says that the value cannot be stored now, as when Redis is full.
	Unwritable bool
}

// Action is what to do to a key.
type Action uint8

// The actions.
const (
	Leave   Action = iota
	Store          // the row's value
	Mark           // store the null marker
	Wrap           // the entry's own value, in an envelope
	Delete         // at once
	Shorten        // have it expire soon; it may be old, and deleting all such would be an avalanche
)

// ShortenTo is the time within which Shorten has an entry expire.
const ShortenTo = 5 * time.Minute

// Decision is the gate's answer.
type Decision struct {
	Action Action
	Spare  []string // Store: the fields of a hash that stay as they are
	NoTTL  bool     // Store: the new key gets none, as the app's have none
	// Unproven says that the value is stored although the app may not have shown its kind: it is forced, or needed.
	Unproven bool
	// Outcome is how to count the key, unless the Action is Store or Wrap.
	Outcome outcome.Kind
	// Refusal, if it exists, is why the key is not given its row. It quotes no value.
	Refusal problem.Problem
	// Expected says that the Refusal is no fault: evidence is still being gathered, or the entry is the app's own
	// null marker.
	Expected bool
	// Old says that the entry is left although its row has changed.
	Old bool
}

// KeepsNumber reports whether a number is left only because it may be a counter.
func (d Decision) KeepsNumber() bool { return d.Refusal == mayBeCounter }

func leave(kind outcome.Kind) Decision { return Decision{Outcome: kind} }

func refuse(kind outcome.Kind, refusal problem.Problem) Decision {
	return Decision{Outcome: kind, Refusal: refusal}
}

// Causes of refusals.
var (
	mayBeCounter = problem.New("it holds a number that differs from its row's, and that the app may be counting on; " +
		`name such columns with counters = ["…"], or set counters = [] if all are copies`)
	wouldExpire = problem.New("the app keeps such keys with no TTL, so it may count on them, and a count would be lost if one expired; " +
		`name such columns with counters = ["…"], or set counters = [] if all are copies`)
	holdsCounter = problem.New("its row is gone, and it holds a counter; delete the key once the app needs that no longer")
	unlikeOthers = problem.New("its id has no row, and it is unlike the entries whose ids have; if it is the app's key for something else, narrow the key pattern")
	notSampled   = problem.New("the cache has not been compared with its source yet")
)

// Closed returns why the gate would refuse every key that comes for some reason, or nil. That saves their queries.
func (v Evidence) Closed(why intent.Reason) error {
	held := v.Hold()
	policy := why.Policy()
	switch {
	case held == nil, policy.Stale, slices.Contains([]intent.Reason{intent.Withdraw, intent.Restored, intent.Demote, intent.Retire}, why):
		return nil
	case !policy.Refreshes || v.State == Contradicted:
		return held
	}
	return nil
}

// Decide says what may be done to a key.
func (g *Gate) Decide(c Case) Decision {
	if c.Why == intent.Audited || c.Why == intent.Written {
		if d, decided := g.repair(c); decided {
			return d
		}
	}
	switch {
	case c.Member:
		return g.member(c.Entry)
	case c.Why.Policy().Stale && g.ks.DeletesChanged():
		return g.invalidate(c)
	case c.Entry.Form == codec.Missing:
		return g.create(c)
	case c.Why == intent.Promote:
		return g.wrap(c)
	case c.Why == intent.Withdraw:
		return g.withdraw(c)
	case !g.mayTouch(c):
		return g.leaveStranger(c)
	}
	d := g.replace(c)
	if d.Action != Leave || !d.Refusal.Exists() {
		return d
	}
	return g.insteadOfReplacing(c, d)
}

// create decides for a key that is absent.
func (g *Gate) create(c Case) Decision {
	v := g.Evidence
	switch {
	case !c.Why.Policy().Fills:
		return leave(outcome.NotDue)
	case c.Row.Outcome == source.Foreign: // which is no problem unless it is cached, since anyone can ask for one
		return leave(outcome.ForeignID)
	case c.Row.Outcome == source.Absent:
		// Nothing shows what an absent key is for, so an id in words may be the name of one of the app's flags.
		kind := KindOf(g.ks, c.ID)
		bogus := c.Hot && kind.isGenerated() && (v.knowsIDs(kind) || g.ks.Keys.Single())
		if c.Why.Marks(bogus) && g.marks(c) && v.Hold() == nil {
			return Decision{Action: Mark, Outcome: outcome.Nulled}
		}
		return leave(outcome.NoRow)
	case c.Row.Outcome != source.Found:
		return unfit(c.Row)
	case v.Forced:
		return Decision{Action: Store, Unproven: true}
	case !v.Writable():
		return refuse(outcome.Held, v.Hold().Problem())
	case !v.Sampled:
		return refuse(outcome.Held, notSampled)
	case v.State == Proven && !v.Plain:
		return refuse(outcome.Held, problem.New(`the app's entries are all envelopes, and a new one would be plain; set mode = "logical"`))
	}
	if refusal := g.unproven(c.Row.Value, nil); refusal.Exists() {
		return refuse(outcome.Held, refusal)
	}
	if v.Untimed && g.ks.MayHaveCounters() {
		return refuse(outcome.Held, wouldExpire)
	}
	return Decision{Action: Store, NoTTL: v.Untimed && len(g.ks.Counters) > 0}
}

// marks reports whether a missing row gets the null marker.
func (g *Gate) marks(c Case) bool {
	f := &g.ks.Format
	return !f.NoNullMarker && !c.NoMarker && (!f.MarkerUnstated || g.Evidence.Markers)
}

// unproven says which column of a value is of a kind that no entry of the app's has shown, unless the format is stated.
func (g *Gate) unproven(value string, spared []string) (refusal problem.Problem) {
	if g.Evidence.State == Stated || g.Evidence.Forced {
		return refusal
	}
	g.eachKind(value, func(member string, kind ValueKinds) {
		if g.Evidence.Kinds[member]&kind != kind && !refusal.Exists() && !slices.Contains(spared, member) {
			refusal = problem.New("no entry of the app's has shown how it caches a row whose %q is %s; "+
				"that ends when it caches one. If it hides such rows, leave them out with WHERE, and otherwise you may %s", member, kind, StateIt)
		}
	})
	return refusal
}

// IsNewKind reports whether a value has a kind that the app has yet to show, in a format that is proven.
func (g *Gate) IsNewKind(value string) bool {
	return g.Evidence.State == Proven && g.unproven(value, nil).Exists()
}

// unfit decides for a key whose row gives nothing to write.
func unfit(row source.Row) Decision {
	switch row.Outcome {
	case source.Foreign:
		return refuse(outcome.ForeignID, cmp.Or(row.Problem, problem.New("its id is not written as the row's is")))
	case 0:
		return refuse(outcome.Failed, problem.New("its source fails"))
	default:
		return refuse(outcome.Unfit, cmp.Or(row.Problem, problem.New("its row is past a limit, or cannot be written in the keyspace's format")))
	}
}

// replace decides whether an entry may be given its row, or the lack of one.
func (g *Gate) replace(c Case) Decision {
	e, v := c.Entry, g.Evidence
	gone := c.Row.Outcome == source.Absent
	declared, possible := g.counters(c)
	if v.Forced {
		possible = nil
	}
	spare := slices.Concat(declared, possible)
	whole := gone || slices.Contains(spare, bare) // no part of it can be spared
	misfit := g.Misfit(e, c.Row)
	unreadable := e.Form == codec.Unreadable || e.Form == codec.Oversize

	switch {
	case gone && g.saysAbsent(e) && (c.Why.Policy().Stale || unreadable):
		return leave(outcome.NotDue)
	case len(declared) > 0 && gone:
		return refuse(outcome.Held, holdsCounter)
	case len(declared) > 0 && whole:
		return leave(outcome.Present)
	case unreadable:
		return refuse(outcome.Unreadable, misfit)
	case !gone && c.Row.Outcome != source.Found:
		return unfit(c.Row)
	case len(possible) > 0 && whole:
		return refuse(outcome.Held, mayBeCounter)
	case misfit.Exists() && (!v.Forced || e.TimedFields != 0):
		return refuse(outcome.Held, misfit)
	case c.Why.Policy().Stale && !gone && v.State != Contradicted && g.isCurrent(c, spare):
		return keeping(Decision{Outcome: outcome.NotDue}, possible)
	case c.Why.Policy().Reforms && len(possible) > 0 && g.isCurrent(c, spare):
		return refuse(outcome.Held, mayBeCounter)
	}

	// While the format is unknown, an envelope would otherwise be served stale for good, and an operator knows best.
	needed := c.Why == intent.Due && e.Form == codec.Envelope || c.Why == intent.Asked || c.Ours
	if held := v.Hold(); held != nil && (v.State == Contradicted || !needed) {
		return refuse(outcome.Held, held.Problem())
	}
	if gone {
		// Until some cached id has had a row, the ids may be spelt in another way than the rows', and a marker would hide one.
		if g.marks(c) && !c.Unwritable && (e.Form == codec.Marker || g.ks.Keys.Single() || v.knowsIDs(KindOf(g.ks, c.ID))) {
			return Decision{Action: Mark, Outcome: outcome.Nulled}
		}
		return Decision{Action: Delete, Outcome: outcome.Nulled}
	}
	unproven := g.unproven(c.Row.Value, spare)
	if unproven.Exists() && !needed {
		return Decision{Outcome: outcome.Held, Refusal: unproven, Expected: true}
	}
	// A slow reader may have set an old row, or the query may be wrong for this one. To write over the entry would hide which.
	if c.Rewritten && v.State == Proven && g.mayDelete(c) && g.Compare(e, c.Row).Verdict == Stale {
		return Decision{Outcome: outcome.Held, Refusal: problem.New("the app has just cached another value"), Expected: true}
	}
	if c.Unwritable {
		return refuse(outcome.Failed, problem.New("Redis refuses its new value"))
	}
	return keeping(Decision{Action: Store, Spare: spare, Unproven: unproven.Exists() || v.Forced}, possible)
}

// keeping adds to a decision that some numbers of a hash are left, although they differ from the row's.
func keeping(d Decision, possible []string) Decision {
	if len(possible) > 0 {
		d.Refusal = mayBeCounter
	}
	return d
}

// isCurrent reports whether an entry holds its row, but for some fields.
func (g *Gate) isCurrent(c Case, spare []string) bool {
	if c.Entry.Form == codec.Marker {
		return false
	}
	cached, _ := codec.SplitFields(c.Entry.Value, spare)
	loaded, _ := codec.SplitFields(c.Row.Value, spare)
	// Where it could be written, other bytes with the same meaning are, so that later checks need no query.
	return cached == loaded || g.Evidence.Hold() != nil && g.Compare(c.Entry, c.Row).Verdict == Matching
}

// insteadOfReplacing sees that an entry which cannot be replaced does not stay old, if there is any way.
func (g *Gate) insteadOfReplacing(c Case, refused Decision) Decision {
	if refused.Outcome == outcome.NotDue || !c.Why.Policy().Stale && !c.Why.Policy().Reforms && !c.Ours {
		return refused
	}
	f := g.Compare(c.Entry, c.Row)
	isOld := c.Why == intent.Committed || c.Ours || f.Verdict == Orphaned || f.Verdict == Stale && len(g.shared(f.Members)) > 0 ||
		c.Why == intent.Resync && (c.Row.Outcome == source.Absent || g.saysAbsent(c.Entry))
	if !isOld && c.Why != intent.Resync {
		return refused
	}
	expected := refused.Expected || g.Evidence.Hold() != nil || g.saysAbsent(c.Entry) || c.Unnamed && c.Row.Outcome == source.Foreign
	switch {
	case g.mayDelete(c) && isOld:
		return Decision{Action: Delete, Outcome: outcome.Deleted, Refusal: refused.Refusal, Expected: expected}
	case g.mayDelete(c):
		return Decision{Action: Shorten, Outcome: outcome.Shortened, Refusal: refused.Refusal, Expected: expected}
	}
	if spare, ok := g.ownFieldsOnly(c); ok && isOld {
		return Decision{Action: Store, Spare: spare, Refusal: refused.Refusal}
	}
	refused.Old = isOld
	return refused
}

// mayDelete reports whether the app can cope with an entry's going, as it must with any that expires, and loses
// nothing that its row does not have.
func (g *Gate) mayDelete(c Case) bool {
	e := c.Entry
	declared, possible := g.counters(c)
	mayCount := slices.Contains([]string{"hash", "zset", entries.UnknownType}, e.Type) || e.Form == codec.Oversize && g.ks.Shape == keyspace.Hash
	switch {
	case e.Form == codec.Envelope && !c.Ours, mayCount, len(declared)+len(possible) > 0:
		return false
	default:
		return e.Expires() || c.Ours || g.saysAbsent(e)
	}
}

// ownFieldsOnly returns the fields to spare so that a hash gets its row and loses nothing. It reports false unless
// the app is known to write the other fields as Stoker does.
func (g *Gate) ownFieldsOnly(c Case) ([]string, bool) {
	e := c.Entry
	isHash := g.ks.Shape == keyspace.Hash && e.Form == codec.Plain && e.TimedFields == 0 && g.hasColumns(e)
	if !isHash || c.Row.Outcome != source.Found || c.Unwritable || g.Evidence.Basis == ByValues {
		return nil, false
	}
	declared, possible := g.counters(c)
	spare := slices.Concat(declared, possible, g.extraMembers(e))
	return spare, !g.isCurrent(c, spare) && !g.unproven(c.Row.Value, spare).Exists()
}

// wrap decides for a hot key. An entry that no refresh could renew has to keep its TTL.
func (g *Gate) wrap(c Case) Decision {
	e, v := c.Entry, g.Evidence
	switch {
	case c.Row.Outcome == source.Absent: // as for product:top10 beside integer ids
		return leave(outcome.NoRow)
	case c.Row.Outcome == source.Foreign:
		return leave(outcome.ForeignID)
	case c.Row.Outcome != source.Found:
		return unfit(c.Row)
	case v.Hold() != nil:
		return refuse(outcome.Held, v.Hold().Problem())
	case e.Form != codec.Plain || !e.Expires() || !g.ks.Format.CanPromote(e.Value) || !v.Wraps(g.ks):
		return leave(outcome.NotDue)
	}
	if refusal := cmp.Or(g.Misfit(e, c.Row), g.unproven(c.Row.Value, nil)); refusal.Exists() {
		return refuse(outcome.Held, refusal)
	}
	return Decision{Action: Wrap}
}

// withdraw decides for an entry that Stoker may have written in a format that is now contradicted.
func (g *Gate) withdraw(c Case) Decision {
	if c.Row.Outcome == source.Found && c.Entry.Value == c.Row.Value && g.mayDelete(c) {
		return Decision{Action: Delete, Outcome: outcome.Deleted}
	}
	return leave(outcome.NotDue)
}
