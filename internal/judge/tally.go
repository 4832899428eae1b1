package judge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

// Observation is one sampled entry, with its row.
type Observation struct {
	Key   string
	Entry entries.Entry
	Row   source.Row
	// MayBeOurs says that the entry expires when one of Stoker's would. Ours says that it also has the bytes that Stoker
	// would write, and so proves nothing. Promoted says that its envelope is Stoker's.
	MayBeOurs, Ours, Promoted bool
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
	Hidden   Group // those of the Wrong and the Old that say that there is no row

	// Lasting is how many entries, of the sample or of those that are watched, go on differing from their rows.
	Lasting int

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
	textOrphans      textOrphans
	restyled         Group // those of the Wrong and the Old that write some member in another way

	known                              []Likeness
	matched                            []string // keys
	kinds                              map[string]ValueKinds
	appPlain, appEnvelopes, appMarkers bool
	numbers, untimed                   int // entries that the app could count on, and those of them that have no TTL
}

// textOrphans tells entries whose ids are misspelt from an app's keys such as user:online and user:settings.
type textOrphans struct {
	fitting  int         // those that are in the keyspace's format
	byLength map[int]int // how many ids have each length, of those that are too long for a word
}

func (o *textOrphans) add(id string, fits bool) {
	const longWord = 16
	if fits {
		o.fitting++
	}
	if len(id) >= longWord {
		if o.byLength == nil {
			o.byLength = map[int]int{}
		}
		o.byLength[len(id)]++
	}
}

// areEntries reports whether many are entries. Where other ids have rows, that takes ids that a machine has made.
func (o *textOrphans) areEntries(othersHaveRows bool) bool {
	many := func(n int) bool { return n >= keyspace.ManyEntries }
	return slices.ContainsFunc(slices.Collect(maps.Values(o.byLength)), many) || !othersHaveRows && many(o.fitting)
}

// Group is some entries that are alike in what is wrong with them.
type Group struct {
	Keys   []string
	causes map[problem.Problem][]string // the keys, by cause
}

func (g *Group) add(key string, cause problem.Problem) {
	if g.causes == nil {
		g.causes = map[problem.Problem][]string{}
	}
	g.Keys, g.causes[cause] = append(g.Keys, key), append(g.causes[cause], key)
}

// Example names a key with the commonest cause, as in "product:7: it is a Python pickle; …".
func (g *Group) Example() problem.Problem {
	cause := slices.MinFunc(slices.Collect(maps.Keys(g.causes)), func(a, b problem.Problem) int {
		return cmp.Or(cmp.Compare(len(g.causes[b]), len(g.causes[a])), cmp.Compare(a.Error(), b.Error()))
	})
	return problem.New("%s: %v", display.Word(slices.Min(g.causes[cause])), cause)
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

var noRow = problem.New("it has no row; see that the DSN, the query and id_column give the ids as the keys have them, and set id_format for a binary column")

func (j Judge) countOrphan(t *Tally, o Observation) {
	if j.saysAbsent(o.Entry) {
		return
	}
	kind, cause := KindOf(j.ks, o.Row.ID), noRow
	fits := !j.Misfit(o.Entry, o.Row).Exists()
	switch {
	case !fits:
		t.Strangers = append(t.Strangers, o.Key)
		if o.Row.Outcome == source.Foreign { // no row could have its id, so it says nothing of the query
			return
		}
	case kind.isGenerated() && o.Entry.Form == codec.Plain:
		t.plain++
	}
	if kind == textID {
		t.textOrphans.add(o.Row.ID, fits)
	}
	if j.ks.Loader != nil {
		cause = cmp.Or(o.Row.Problem, source.NotServed)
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
		misfit = problem.Problem{}
	case misfit.Exists():
	case !j.ks.Reads(e.Form):
		misfit = wrongForm(j.ks)
	case e.Form == codec.Envelope:
		t.envelopes++
	default:
		t.plain++
	}
	if o.Ours && !misfit.Exists() {
		t.Ours++
		return
	}

	j.nullIsAbsent = j.ks.Stated // any reader of JSON takes the two alike, so that alone disproves no statement
	f := j.Compare(e, o.Row)
	if f.Verdict == Unreadable && !misfit.Exists() {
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
	if !misfit.Exists() && j.hasWholeNumber(e) {
		t.numbers++
		if !e.Expires() {
			t.untimed++
		}
	}
	if len(counted) > 0 {
		t.Counters.add(o.Key, mayBeCounter)
	}

	differs := "it differs from its row in " + strings.Join(differing, ", ")
	switch {
	case f.SaysNoRow() && !misfit.Exists():
		differs = "the app says that it has no row, and the query gives one"
		t.Hidden.add(o.Key, problem.New("%s; give the query the app's WHERE", differs))
	case j.ks.Format.Text && strings.HasPrefix(e.Value, "{"):
		differs += " as text, since json is not set"
	case !misfit.Exists() && len(differing) > 0 && !o.MayBeOurs:
		if cause := j.restyled(e.Value, o.Row.Value, differing); cause.Exists() {
			t.restyled.add(o.Key, cause)
		}
	}
	switch {
	case misfit.Exists():
		t.Odd.add(o.Key, misfit)
		if j.extraMembers(e) != nil && j.hasColumns(e) {
			t.Wider.add(o.Key, misfit)
		}
	case len(differing) > 0 && o.Fresh && j.ks.Loader == nil: // whose values may differ at each request
		t.Wrong.add(o.Key, problem.New("%s; make the query and the format give what the app writes", differs))
	case len(differing) > 0:
		t.Old.add(o.Key, problem.Problem{Cause: differs})
	case !slices.Contains(counted, wholeValue):
		t.Matching, t.matched = t.Matching+1, append(t.matched, o.Key)
		wrapped := e.Form == codec.Envelope && !o.Promoted
		t.appEnvelopes, t.appPlain = t.appEnvelopes || wrapped, t.appPlain || !wrapped
	}
}

func wrongForm(ks *keyspace.Keyspace) problem.Problem {
	const reform = "set mode to the form that the app reads; if mode is right, rewrite them with `stoker audit --all --repair --force`"
	if ks.Logical {
		return problem.New(`it is a plain value, and mode is "logical"; %s`, reform)
	}
	return problem.New(`it is an envelope, and mode is "ttl"; %s`, reform)
}
