package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// Observation is one sampled entry, with its row.
type Observation struct {
	Key   string
	Entry entries.Entry
	Row   source.Row
	// Ours says that Stoker may have written the entry, which then proves nothing. Promoted says that its envelope is Stoker's.
	Ours, Promoted bool
	// Fresh says that the app wrote the entry after its row last changed.
	Fresh bool
}

// Tally is what a sample shows.
type Tally struct {
	// Of the entries that have rows:
	Ours     int
	Matching int
	Odd      Group // unlike anything that Stoker would write
	Wider    Group // those of the Odd that are rows, with a member that the query lacks
	Wrong    Group // unlike their rows, although they are newer
	Old      Group // unlike their rows, which may have changed since

	// Counters are the keys of those that differ only in numbers that the app may be counting on.
	Counters Group
	// Orphans are those that have no row, by the kind of their ids.
	Orphans map[IDKind]*Group
	// Strangers have no row and are not in the keyspace's format. They are likely the app's keys for something else.
	Strangers []string

	// IgnoredMark is a column that marks rows as deleted, and that the query ignores. The app never caches the rows that
	// it hides, so no entry could show that the query has too many.
	IgnoredMark string

	plain, envelopes int // of those that fit

	known                              []Likeness
	kinds                              map[string]ValueKinds
	appPlain, appEnvelopes, appMarkers bool
}

// Group is some entries that are alike in what is wrong with them.
type Group struct {
	Keys   []string
	causes map[string][]string // the keys, by cause
}

func (g *Group) add(key, cause string) {
	if g.causes == nil {
		g.causes = map[string][]string{}
	}
	g.Keys, g.causes[cause] = append(g.Keys, key), append(g.causes[cause], key)
}

// Example names a key with the commonest cause, as in "product:7: it is a Python pickle; …".
func (g *Group) Example() string {
	cause := slices.MaxFunc(slices.Sorted(maps.Keys(g.causes)), func(a, b string) int { return cmp.Compare(len(g.causes[a]), len(g.causes[b])) })
	return display.Word(slices.Min(g.causes[cause])) + ": " + cause
}

// Compared returns how many of the app's entries were compared with their rows.
func (t *Tally) Compared() int {
	return t.Matching + len(t.Odd.Keys) + len(t.Wrong.Keys) + len(t.Old.Keys)
}

// Count judges each entry of a sample.
func (j Judge) Count(sample []Observation) *Tally {
	t := &Tally{Orphans: map[IDKind]*Group{}, kinds: map[string]ValueKinds{}}
	var withRows []Observation
	for _, o := range sample {
		if o.Entry.Form == codec.Missing || o.Entry.Form == codec.Oversize {
			continue
		}
		t.appMarkers = t.appMarkers || o.Entry.Form == codec.Marker && !o.Ours
		switch loaderFails := j.ks.Loader != nil && o.Row.Outcome != source.Found; {
		case o.Row.Outcome == 0:
		case o.Row.Outcome == source.Absent || o.Row.Outcome == source.Foreign || loaderFails:
			j.countOrphan(t, o)
		default:
			withRows = append(withRows, o)
			if o.Row.Outcome == source.Found {
				j.countEntry(t, o)
			}
		}
	}
	t.known = j.Typical(withRows)
	return t
}

const cureIDs = "see that the DSN, the query and id_column give the ids as the keys have them, and set id_format for a binary column"

func (j Judge) countOrphan(t *Tally, o Observation) {
	if j.saysAbsent(o.Entry) {
		return
	}
	if j.Misfit(o.Entry, o.Row) != "" {
		t.Strangers = append(t.Strangers, o.Key)
		if o.Row.Outcome == source.Foreign { // no row could have its id, so it says nothing of the query
			return
		}
	}
	kind, cause := KindOf(j.ks, o.Row.ID), "it has no row; "+cureIDs
	if j.ks.Loader != nil {
		cause = cmp.Or(o.Row.Cause, "the loader answers 404; check loader.url")
	}
	if t.Orphans[kind] == nil {
		t.Orphans[kind] = &Group{}
	}
	t.Orphans[kind].add(o.Key, cause)
}

func (j Judge) countEntry(t *Tally, o Observation) {
	e, misfit := o.Entry, j.Misfit(o.Entry, o.Row)
	switch {
	case j.saysAbsent(e):
		misfit = ""
	case misfit != "":
	case !j.ks.Reads(e.Form):
		misfit = wrongForm(j.ks)
	case e.Form == codec.Envelope:
		t.envelopes++
	default:
		t.plain++
	}
	if o.Ours && misfit == "" {
		t.Ours++
		return
	}

	j.nullIsAbsent = j.ks.Stated // any reader of JSON takes the two alike, so that alone disproves no statement
	f := j.Compare(e, o.Row)
	if f.Verdict == Unreadable && misfit == "" {
		f.Members = []string{nullMarker}
	}
	counted := slices.DeleteFunc(j.shared(f.Members), func(member string) bool { return !j.mayBeCounter(e, member) })
	differing := slices.DeleteFunc(j.shared(f.Members), func(member string) bool { return slices.Contains(counted, member) })
	if f.Verdict != Unreadable && len(differing) == 0 {
		j.eachKind(o.Row.Value, func(member string, kind ValueKinds) {
			if !slices.Contains(counted, member) {
				t.kinds[member] |= kind
			}
		})
	}
	if len(counted) > 0 {
		t.Counters.add(o.Key, mayBeCounter)
	}

	differs := "it differs from its row in " + strings.Join(differing, ", ")
	switch {
	case misfit != "":
		t.Odd.add(o.Key, misfit)
		if j.extraMembers(e) != nil && j.hasColumns(e) {
			t.Wider.add(o.Key, misfit)
		}
	case len(differing) > 0 && o.Fresh && j.ks.Loader == nil: // whose values may differ at each request
		t.Wrong.add(o.Key, differs+"; make the query and the format give what the app writes")
	case len(differing) > 0:
		t.Old.add(o.Key, differs)
	case !slices.Contains(counted, wholeValue):
		t.Matching++
		wrapped := e.Form == codec.Envelope && !o.Promoted
		t.appEnvelopes, t.appPlain = t.appEnvelopes || wrapped, t.appPlain || !wrapped
	}
}

func wrongForm(ks *keyspace.Keyspace) string {
	const reform = "set mode to the form that the app reads; if mode is right, rewrite them with `stoker audit --all --repair --force`"
	if ks.Logical {
		return `it is a plain value, and mode is "logical"; ` + reform
	}
	return `it is an envelope, and mode is "ttl"; ` + reform
}

// Weigh returns the evidence once a sample has been added to it.
func (j Judge) Weigh(before Evidence, t *Tally, now time.Time) Evidence {
	v := before.WithKnown(t.known...)
	v.Sampled, v.Markers = true, v.Markers || t.appMarkers
	stated := j.ks.Stated || v.Client

	// A few entries may be old. If more differ, it is likelier that the query is wrong for some rows.
	differing := t.Compared() - t.Matching
	proves := t.Matching > 0 && 10*differing <= t.Compared()
	if 10*(len(t.Wrong.Keys)+len(t.Old.Keys)) <= t.Compared() {
		v = v.withKinds(t.kinds)
	}
	if proves {
		v.Plain, v.Envelopes = v.Plain || t.appPlain, v.Envelopes || t.appEnvelopes
	}

	basis, cause := j.contradiction(v, t, stated)
	switch {
	case basis != "":
		v.Format, v.Basis = Format{State: Contradicted, Evidence: cause}, basis
	case v.State == Contradicted && !t.ends(v.Basis, proves, stated), v.Writable():
	case j.ks.Stated:
		v.Format, v.Basis = NoEvidence(j.ks).Format, ""
	case v.Client:
		v.State, v.Basis = Unknown, ""
		v = v.WithClient(now)
	case t.IgnoredMark != "":
		v.Format, v.Basis = Format{State: Unknown, Evidence: fmt.Sprintf("the query ignores the column %q, which by its name marks deleted rows; "+
			"leave them out with WHERE or, if the app caches them too, %s", t.IgnoredMark, StateIt)}, ""
	case proves:
		v.Format, v.Basis = Format{State: Proven, Evidence: fmt.Sprintf("%d of %s equal what Stoker would write", t.Matching, t.ofSample())}, ""
	default:
		v.Format, v.Basis = Format{State: Unknown, Evidence: t.doubt(j.ks), Differing: differing}, ""
	}
	widened := v.State == Proven && (!maps.Equal(v.Kinds, before.Kinds) || v.Plain != before.Plain)
	if v.State != before.State || widened {
		v.Since = now
	}
	return v
}

// WeighIDs is Weigh for a keyspace whose values come from a loader, and the ids of its filter from a query. The sample
// has that query's rows.
func (j Judge) WeighIDs(v Evidence, sample []Observation, now time.Time) Evidence {
	var orphans Group
	for _, o := range sample {
		if o.Row.Outcome == source.Absent || o.Row.Outcome == source.Foreign {
			orphans.add(o.Key, "it has no row; "+cureIDs)
		}
	}
	switch {
	case len(orphans.Keys) == len(sample) && len(sample) >= keyspace.ManyEntries:
		v.Format, v.Basis = Format{State: Contradicted, Evidence: noIDMatches + orphans.Example()}, ByIDs
	case len(orphans.Keys) < len(sample) && v.Basis == ByIDs:
		v.Format, v.Basis, v.Since = NoEvidence(j.ks).Format, "", now
	}
	v.Sampled = v.Sampled || j.ks.AppWrites()
	return v
}

const noIDMatches = "no cached id matches a row among those like that of "

// contradiction returns what in a sample speaks against the format, with the cure.
func (j Judge) contradiction(v Evidence, t *Tally, stated bool) (Basis, string) {
	for _, kind := range slices.Sorted(maps.Keys(t.Orphans)) {
		// Where other ids have rows, these are more likely the app's keys for something else. But a query may spell a
		// UUID with dashes where the app has none, and the keys that Stoker has filled then say nothing of the app's.
		foreign := !kind.IsOneWord() || len(v.Known) > 0 && (j.ks.Loader != nil || v.knowsIDs(integerID) && j.schema.IntegerID)
		if g := t.Orphans[kind]; len(g.Keys) >= keyspace.ManyEntries && !v.knowsIDs(kind) && !foreign {
			return ByIDs, noIDMatches + g.Example()
		}
	}
	odd, wrong := len(t.Odd.Keys), len(t.Wrong.Keys)
	switch {
	case odd >= keyspace.ManyEntries && 2*odd > t.Compared():
		return ByStructure, "most of the app's entries are not as configured, such as " + t.Odd.Example()
	// Stoker's entries would lack the member for other rows too, and nobody has said that this is right.
	case len(t.Wider.Keys) > 0 && !stated:
		return ByStructure, "some of the app's entries have more than the query gives, such as " + t.Wider.Example()
	case wrong >= keyspace.ManyEntries && (wrong > t.Matching || !stated):
		return ByValues, "the app writes other values than Stoker would for the same rows, as at " + t.Wrong.Example()
	// Only the preset says that the app reads envelopes, and the cache does not bear that out: a few may be Stoker's.
	case j.ks.Logical && !j.ks.Format.MixedFormsStated && t.envelopes < keyspace.ManyEntries && t.plain >= keyspace.ManyEntries:
		return ByStructure, `the entries are plain values, and mode is "logical"; set mode = "ttl", or format { mixed_forms = true } if the app reads envelopes too`
	}
	return "", ""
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

// doubt says why a sample proves nothing, with the cure.
func (t *Tally) doubt(ks *keyspace.Keyspace) string {
	differing := t.Compared() - t.Matching
	for _, g := range []*Group{&t.Odd, &t.Wrong} {
		if len(g.Keys) > 0 {
			return fmt.Sprintf("%d of %s differ from what Stoker would write, such as %s", differing, t.ofSample(), g.Example())
		}
	}
	switch {
	case differing > 0:
		return fmt.Sprintf("%d of %s differ from what Stoker would write, such as %s; correct the query or the format or, if those entries are only old, %s",
			differing, t.ofSample(), t.Old.Example(), StateIt)
	case len(t.Counters.Keys) > 0:
		return "no sampled entry equals its row, such as " + t.Counters.Example()
	case t.Ours > 0:
		return "the sampled entries may all be Stoker's own, which prove nothing; have the app cache one or, if the format is right, " + StateIt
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
