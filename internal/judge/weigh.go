package judge

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

// Weigh returns the evidence once a sample has been added to it.
func (j Judge) Weigh(before Evidence, t *Tally, now time.Time) Evidence {
	v := before.WithKnown(t.known...)
	v.Sampled, v.Markers = true, v.Markers || t.appMarkers
	stated := j.ks.Stated || v.Client
	if t.numbers >= keyspace.ManyEntries || t.numbers > 0 && !stated && !v.Untimed {
		v.Untimed = 2*t.untimed > t.numbers
	}

	// A few entries may be old. If more differ, it is likelier that the query is wrong for some rows.
	differing := t.Compared() - t.Matching
	fewDiffer := t.Matching > 0 && 10*differing <= t.Compared()
	// Unless the format is stated, some differences are too telling to be put down to age, however few they are.
	telling := !stated && (len(t.Wrong.Keys) > 0 || len(t.Hidden.Keys) > 1)
	proves := fewDiffer && !telling && (stated || v.Writable() || v.Doubt.isAnswered(t))
	if !telling && 10*(len(t.Wrong.Keys)+len(t.Old.Keys)) <= t.Compared() {
		v = v.withKinds(t.kinds)
	}
	if proves {
		v.Plain, v.Envelopes = v.Plain || t.appPlain, v.Envelopes || t.appEnvelopes
	}

	basis, cause := j.contradiction(v, t, stated)
	switch {
	case basis != "":
		v.Format, v.Basis = Format{State: Contradicted, Evidence: cause}, basis
	case v.State == Contradicted && !t.ends(v.Basis, proves, stated): // it stays so
	case v.State == Stated, v.State == Proven && t.IgnoredMark == "" && !telling && !j.outdatesProof(t): // it stays so
	case j.ks.Stated:
		v.Format, v.Basis = NoEvidence(j.ks).Format, ""
	case v.Client:
		v.State, v.Basis = Unknown, ""
		v = v.WithClient(now)
	case t.IgnoredMark != "":
		v.Format, v.Basis = Format{State: Unknown, Evidence: problem.New("the query ignores the column %q, which by its name marks deleted rows; "+
			"leave them out with WHERE or, if the app caches them too, %s", t.IgnoredMark, StateIt)}, ""
	case proves:
		v.Format, v.Basis = Format{State: Proven, Evidence: problem.New("%d of %s equal what Stoker would write", t.Matching, t.ofSample())}, ""
	case v.Doubt.Keys != nil && (differing == 0 || fewDiffer && !telling):
		v.Format, v.Basis = v.Doubt.format(), ""
	default:
		v.Format, v.Basis = Format{State: Unknown, Evidence: t.doubt(j.ks), Differing: differing}, ""
	}
	v.Doubt = v.Doubt.after(t, v.Writable() || stated)
	widened := v.State == Proven && (!maps.Equal(v.Kinds, before.Kinds) || v.Plain != before.Plain)
	if v.State != before.State || v.Untimed != before.Untimed || widened {
		v.Since = now
	}
	return v
}

// outdatesProof reports whether so many entries go on differing from their rows that the app may have changed its
// format. Where the log is followed, no change explains them. Elsewhere some entries are always old, Stoker's own too.
func (j Judge) outdatesProof(t *Tally) bool {
	old := len(t.Old.Keys)
	many := old > t.Matching && (j.ks.Follow != nil || 10*old > t.Compared()+t.Ours)
	return many && t.Lasting >= keyspace.ManyEntries
}

// WeighIDs is Weigh for a keyspace whose values come from a loader, and the ids of its filter from a query. The sample
// has that query's rows.
func (j Judge) WeighIDs(v Evidence, sample []Observation, now time.Time) Evidence {
	var orphans Group
	for _, o := range sample {
		if o.Row.Outcome == source.Absent || o.Row.Outcome == source.Foreign {
			orphans.add(o.Key, noRow)
		}
	}
	switch {
	case len(orphans.Keys) == len(sample) && len(sample) >= keyspace.ManyEntries:
		v.Format, v.Basis = Format{State: Contradicted, Evidence: problem.New(noIDMatches, orphans.Example())}, ByIDs
	case len(orphans.Keys) < len(sample) && v.Basis == ByIDs:
		v.Format, v.Basis, v.Since = NoEvidence(j.ks).Format, "", now
	}
	v.Sampled = v.Sampled || j.ks.AppWrites()
	return v
}

const noIDMatches = "no cached id matches a row among those like that of %v"

// contradiction returns what in a sample speaks against the format.
func (j Judge) contradiction(v Evidence, t *Tally, stated bool) (Basis, problem.Problem) {
	for _, kind := range slices.Sorted(maps.Keys(t.Orphans)) {
		// Where other ids have rows, these are more likely the app's keys for something else. But a query may spell a
		// UUID with dashes where the app has none, and the keys that Stoker has filled then say nothing of the app's.
		foreign := !kind.IsOneWord() || len(v.Known) > 0 && (j.ks.Loader != nil || v.knowsIDs(integerID) && j.schema.IntegerID)
		foreign = foreign || kind == textID && j.ks.Loader == nil && !t.textOrphans.areEntries(len(v.Known) > 0)
		if g := t.Orphans[kind]; len(g.Keys) >= keyspace.ManyEntries && !v.knowsIDs(kind) && !foreign {
			return ByIDs, problem.New(noIDMatches, g.Example())
		}
	}
	odd, wrong, restyled := len(t.Odd.Keys), len(t.Wrong.Keys), len(t.restyled.Keys)
	switch {
	case odd >= keyspace.ManyEntries && 2*odd > t.Compared():
		return ByStructure, problem.New("most of the app's entries are not as configured, such as %v", t.Odd.Example())
	case restyled >= keyspace.ManyEntries && 2*restyled > t.Compared() && !v.WasProven():
		return ByStructure, problem.New("most of the app's entries are written in another way, such as %v", t.restyled.Example())
	// Stoker's entries would lack the member for other rows too, and nobody has said that this is right.
	case len(t.Wider.Keys) > 0 && !stated:
		return ByStructure, problem.New("some of the app's entries have more than the query gives, such as %v", t.Wider.Example())
	case stated && wrong >= keyspace.ManyEntries && wrong > t.Matching, !stated && wrong > 1:
		return ByValues, problem.New("the app writes other values than Stoker would for the same rows, as at %v", t.Wrong.Example())
	// Only the preset says that the app reads envelopes, and the cache does not bear that out: a few may be Stoker's.
	case j.ks.Logical && !j.ks.Format.MixedFormsStated && t.envelopes < keyspace.ManyEntries && t.plain >= keyspace.ManyEntries:
		return ByStructure, problem.New(`the entries are plain values, and mode is "logical"; set mode = "ttl", or format { mixed_forms = true } if the app reads envelopes too`)
	}
	return "", problem.Problem{}
}

// ends reports whether a sample that contradicts nothing ends a contradiction. An empty cache does not.
func (t *Tally) ends(basis Basis, proves, stated bool) bool {
	odd := len(t.Odd.Keys)
	onlyOurs := stated && t.Ours > 0 && t.Compared() == 0 // as after a forced prewarm of a cache that no app writes
	switch basis {
	case ByIDs:
		return len(t.known) > 0
	case ByValues:
		return proves
	default:
		return t.Compared() > 2*odd || onlyOurs
	}
}

// doubt says why a sample proves nothing.
func (t *Tally) doubt(ks *keyspace.Keyspace) problem.Problem {
	differing := t.Compared() - t.Matching
	for _, g := range []*Group{&t.Odd, &t.restyled, &t.Wrong, &t.Hidden} {
		if len(g.Keys) > 0 {
			return problem.New("%d of %s differ from what Stoker would write, such as %s", differing, t.ofSample(), g.Example())
		}
	}
	switch {
	case differing > 0:
		return problem.New("%d of %s differ from what Stoker would write, such as %s; correct the query or the format. "+
			"If those entries are only old, delete them, and what the app caches next will show that", differing, t.ofSample(), t.Old.Example())
	case len(t.Counters.Keys) > 0:
		return problem.New("no sampled entry equals its row, such as %v", t.Counters.Example())
	case t.Ours > 0:
		return problem.New("the sampled entries may all be Stoker's own, which prove nothing; %s", awaitOrState)
	default:
		return NoEvidence(ks).Evidence
	}
}

func (t *Tally) ofSample() string {
	if t.Compared() == 1 {
		return "1 sampled entry"
	}
	return fmt.Sprint(t.Compared(), " sampled entries")
}
