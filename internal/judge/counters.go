package judge

import (
	"maps"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// A counter is a number that the app changes in Redis, with INCR or its kin, so that the cache is ahead of the row.
// Nothing tells one from a copy of a row that has changed, except that a copy equals what the row had before.

// bare is the name of an entry that is one number, among the names of the fields of a hash.
const bare = ""

// numbers returns, by name, what Redis could count on in an entry. INCRBYFLOAT is rare and prices are common, so a
// fraction counts only where the entry has no TTL, as a copy would.
func (j Judge) numbers(e entries.Entry) map[string]string {
	countable := func(name, text string) bool {
		return !isTime(j.types[name]) && (keyspace.IsInteger(text) || e.TTL == entries.NoTTL && codec.IsNumber(text))
	}
	switch {
	case e.Form == codec.Plain && j.ks.Shape == keyspace.Hash:
		found := maps.Collect(codec.Fields(e.Value))
		maps.DeleteFunc(found, func(name, text string) bool { return !countable(name, text) && !j.declares(name) })
		return found
	case e.Form == codec.Marker, e.Form == codec.Envelope:
		return nil
	case countable(bare, e.Raw), j.declares(bare) && codec.IsNumber(e.Raw):
		return map[string]string{bare: e.Raw}
	}
	return nil
}

// declares reports whether the keyspace names a member's column among its counters.
func (j Judge) declares(member string) bool {
	if j.ks.Shape == keyspace.Value { // which has one column, or none if a loader gives it
		return member == bare && len(j.ks.Counters) > 0
	}
	column := j.columnOf(member)
	return slices.ContainsFunc(j.ks.Counters, func(name string) bool { return strings.EqualFold(name, column) })
}

// isDeclaredCounter reports whether a member, as a Finding names it, is a number that the keyspace lists as a counter.
func (j Judge) isDeclaredCounter(e entries.Entry, member string) bool {
	return len(j.ks.Counters) > 0 && j.isNumber(e, member) && j.declares(fieldOf(member))
}

// mayBeCounter reports whether such a member is a number, in a keyspace that does not say which are counters.
func (j Judge) mayBeCounter(e entries.Entry, member string) bool {
	return j.ks.Counters == nil && j.isNumber(e, member)
}

func (j Judge) isNumber(e entries.Entry, member string) bool {
	_, is := j.numbers(e)[fieldOf(member)]
	return is
}

func fieldOf(member string) string {
	if member == wholeValue {
		return bare
	}
	return member
}

// counters returns the names of the numbers in an entry that have to stay: those that the keyspace declares, and those
// that nothing shows to be copies of the row. The row may be zero.
func (j Judge) counters(c Case) (declared, possible []string) {
	numbers := j.numbers(c.Entry)
	if len(numbers) == 0 {
		return nil, nil
	}
	now := j.rowNumbers(c.Row)
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		isColumn := name == bare && j.ks.Shape == keyspace.Value || name != bare && j.isOurs(name)
		switch cached := plainNumber(numbers[name]); {
		case c.Ours:
		case j.declares(name):
			declared = append(declared, name)
		case isColumn && j.ks.Counters != nil, cached == plainNumber(now[name]), j.isFixed(name):
		case isColumn && j.wasInRow(c.Transitions, name, cached, plainNumber(now[name])):
		default:
			possible = append(possible, name)
		}
	}
	return declared, possible
}

// isFixed reports whether a field is a constant or a part of the key, which nobody counts on.
func (j Judge) isFixed(name string) bool {
	column := j.columnOf(name)
	isPart := func(part string) bool { return name != bare && strings.EqualFold(part, column) }
	return j.ks.Format.Rows.HasConstant(name) || slices.ContainsFunc(j.ks.IDColumns(), isPart)
}

// wasInRow reports whether a change replaced a cached number in its column. A query may rename the column, so one
// that went from that number to the present one is taken for it too.
func (j Judge) wasInRow(transitions []source.Transition, name, cached, now string) bool {
	return slices.ContainsFunc(transitions, func(t source.Transition) bool {
		return plainNumber(t.From) == cached && (strings.EqualFold(t.Column, j.columnOf(name)) || plainNumber(t.To) == now)
	})
}

// MayCountOn returns the columns that the app may be counting on, unless the configuration says which it does.
func (j Judge) MayCountOn() (columns []string) {
	for _, c := range j.schema.Columns {
		if j.ks.MayHaveCounters() && c.Type == source.Integer && j.isOurs(c.Member) && !j.isFixed(c.Member) {
			columns = append(columns, c.Name)
		}
	}
	return columns
}

// hasWholeNumber reports whether an entry has one that is no constant and no part of its key.
func (j Judge) hasWholeNumber(e entries.Entry) bool {
	for name, text := range j.numbers(e) {
		if keyspace.IsInteger(text) && !j.isFixed(name) {
			return true
		}
	}
	return false
}

// MayShowCopies returns those of a key's transitions that may yet show a number to be a copy. One whose new number is
// cached already does not: the cache was ahead of the row, and may count back. It also settles which member a
// transition is for where the query renames its column, which is known only while the row has not changed again.
func (j Judge) MayShowCopies(c Case) (kept []source.Transition) {
	if len(c.Transitions) == 0 {
		return nil
	}
	numbers, now := j.numbers(c.Entry), j.rowNumbers(c.Row)
	for _, t := range c.Transitions {
		isAhead := false
		for name, text := range numbers {
			cached, isColumn := plainNumber(text), strings.EqualFold(t.Column, j.columnOf(name))
			isAhead = isAhead || (isColumn || name == bare) && cached == plainNumber(t.To)
			if !isColumn && j.wasInRow([]source.Transition{t}, name, cached, plainNumber(now[name])) {
				kept = append(kept, source.Transition{Column: j.columnOf(name), From: t.From, To: t.To})
			}
		}
		if !isAhead && len(numbers) > 0 {
			kept = append(kept, t)
		}
	}
	return kept
}

// rowNumbers returns a row's values under the names that numbers gives.
func (j Judge) rowNumbers(row source.Row) map[string]string {
	if j.ks.Shape == keyspace.Hash {
		return maps.Collect(codec.Fields(row.Value))
	}
	return map[string]string{bare: row.Value}
}
