package judge

import (
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/source"
)

// A key pattern can fit keys that the app keeps for something else. These are the gate's rules for telling them from entries.

// mayTouch reports whether a key that exists is one of the keyspace's entries, and not the app's key for something else.
func (g *Gate) mayTouch(c Case) bool {
	switch {
	case c.Why == intent.Committed && !c.Unnamed, c.Ours, g.ks.Keys.Single(), g.saysAbsent(c.Entry):
		return true
	case c.Row.Outcome == source.Foreign:
		return (c.Unnamed || c.Why == intent.Resync) && g.isOtherSpelling(c)
	case c.Row.Outcome != source.Absent && c.Row.Outcome != 0:
		return true
	}
	like := g.LikenessOf(c.ID, c.Entry)
	switch {
	case g.Evidence.Knows(like):
		return true
	case c.Why == intent.Asked:
		return !g.Misfit(c.Entry, c.Row).Exists()
	case !like.ID.IsOneWord():
		return false
	// These are beyond doubt in the keyspace's format, so the question is only whether their rows are really gone.
	case like.Structure == rowStructure:
		return like.Expires || g.Evidence.knowsIDs(like.ID) && like.ID.isGenerated()
	case like.Structure == envelopeStructure:
		return g.Evidence.knowsIDs(like.ID) || !c.ManyOrphans && g.Evidence.Basis != ByIDs
	}
	return false
}

// isOtherSpelling reports whether a key whose id is not exactly a row's seems to hold the row that the database takes it for.
func (g *Gate) isOtherSpelling(c Case) bool {
	fitsFormat := c.Entry.Form != codec.Unreadable && !g.Misfit(c.Entry, source.Row{}).Exists()
	return fitsFormat && (c.Unnamed || g.Evidence.Knows(g.LikenessOf(g.ks.Keys.Fold(c.ID), c.Entry)))
}

// leaveStranger decides for a key that may be the app's for something else. That is no problem, unless someone
// expects it to be written.
func (g *Gate) leaveStranger(c Case) Decision {
	switch {
	case c.Why == intent.Resync, c.Unnamed:
		return leave(outcome.ForeignID)
	case c.Row.Outcome == source.Foreign:
		return unfit(c.Row)
	case !c.Entry.Comparable() || c.Entry.Form == codec.Unreadable:
		return refuse(outcome.Unreadable, unlikeOthers)
	default:
		return refuse(outcome.Held, unlikeOthers)
	}
}

// invalidate decides for a keyspace whose changed keys are deleted, whatever they hold. Its Row has no value.
func (g *Gate) invalidate(c Case) Decision {
	if c.Why == intent.Committed {
		return Decision{Action: Delete, Outcome: outcome.Deleted}
	}
	if c.Entry.Form == codec.Missing {
		return leave(outcome.NotDue)
	}
	like := g.LikenessOf(c.ID, c.Entry)
	hasRow := c.Row.Outcome != 0 && c.Row.Outcome != source.Absent && c.Row.Outcome != source.Foreign
	// With nothing to compare it with, a key is taken for an entry if it could hardly be anything else.
	plausible := like.ID.isGenerated() || (like.ID.IsOneWord() && like.Expires || g.ks.Keys.HasField()) && like.Structure != "number"
	isEntry := hasRow || g.ks.Keys.Single() || g.Evidence.Knows(like) || !g.Evidence.knowsEntries() && plausible || like.ID.isGenerated() && like.Expires
	switch {
	case !isEntry:
		return leave(outcome.ForeignID)
	case c.Row.Outcome == source.Absent, g.ks.Keys.HasField(): // which has no TTL to cut
		return Decision{Action: Delete, Outcome: outcome.Deleted}
	default:
		return Decision{Action: Shorten, Outcome: outcome.Shortened}
	}
}
