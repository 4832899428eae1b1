// Package judge decides what Stoker may do to a cache. It does no I/O.
//
// A Judge compares one entry with its row. Weigh turns a sample of such comparisons into Evidence of the
// keyspace's format. The Gate allows or refuses each write, from the two. The daemon and every command decide here,
// so they cannot disagree.
package judge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
)

// Verdict is how an entry compares with its row. The names appear in --json, and so are kept.
type Verdict string

// The verdicts.
const (
	Matching   Verdict = "matching"
	NoRow      Verdict = "no row"     // and the entry says so
	Stale      Verdict = "stale"      // unlike its row, or a null marker for a row that exists
	Orphaned   Verdict = "orphaned"   // its row does not exist
	Unreadable Verdict = "unreadable" // not in the keyspace's format, or too long
	WrongForm  Verdict = "wrong_form" // its value is right, but the app reads only the other form
	Skipped    Verdict = "skipped"    // it is not cached, or its source gives nothing to compare it with
)

// Finding is the verdict on one key. It holds no value.
type Finding struct {
	Key     string   `json:"key"`
	Verdict Verdict  `json:"verdict"`
	Members []string `json:"members,omitempty"` // that differ
	Cause   string   `json:"cause,omitempty"`
}

// Judge compares the entries of one keyspace with their rows.
type Judge struct {
	ks     *keyspace.Keyspace
	schema source.Schema
	types  map[string]source.Type // by member

	discreet     bool // causes name no member that the configuration does not
	nullIsAbsent bool // a member that is null equals one that is left out
}

// New returns the Judge of a keyspace whose source has a schema.
func New(ks *keyspace.Keyspace, schema source.Schema) Judge {
	j := Judge{ks: ks, schema: schema, types: make(map[string]source.Type, len(schema.Columns))}
	for _, column := range schema.Columns {
		j.types[column.Member] = column.Type
	}
	return j
}

// Compare judges an entry by its row. The columns that the keyspace names as counters are not compared.
func (j Judge) Compare(e entries.Entry, row source.Row) Finding {
	switch {
	case e.Form == codec.Missing || row.Outcome == source.Foreign:
		return Finding{Verdict: Skipped}
	case e.Form == codec.Unreadable && !j.ks.Format.IsUnstatedMarker(e.Entry):
		return Finding{Verdict: Unreadable, Cause: e.Cause}
	case e.Form == codec.Oversize:
		return Finding{Verdict: Unreadable, Cause: tooLong}
	case row.Outcome == source.Absent && j.saysAbsent(e):
		return Finding{Verdict: NoRow}
	case row.Outcome == source.Absent:
		return Finding{Verdict: Orphaned}
	case row.Outcome != source.Found:
		return Finding{Verdict: Skipped}
	case j.saysAbsent(e) && e.Value != row.Value && e.Value != "[]":
		return Finding{Verdict: Stale, Members: []string{nullMarker}}
	}
	members := slices.DeleteFunc(j.differences(e.Value, row.Value), func(member string) bool { return j.isDeclaredCounter(e, member) })
	switch {
	case len(members) > 0:
		return Finding{Verdict: Stale, Members: members}
	case j.ks.Reads(e.Form):
		return Finding{Verdict: Matching}
	case e.Form == codec.Envelope:
		return Finding{Verdict: WrongForm, Cause: `it is an envelope, and new entries would be plain; if the app reads plain values, --repair rewrites it, and otherwise set mode = "logical"`}
	default:
		return Finding{Verdict: WrongForm, Cause: `it is plain, and new entries would be envelopes; if the app reads envelopes, --repair rewrites it, and otherwise set mode = "ttl"`}
	}
}

var tooLong = fmt.Sprintf("it is longer than %d MiB", codec.MaxValueBytes>>20)

// SaysNoRow reports whether a stale entry is one that stands for a missing row.
func (f Finding) SaysNoRow() bool { return slices.Equal(f.Members, []string{nullMarker}) }

// saysAbsent reports whether an entry stands for a missing row: as the keyspace's marker, or as one of those that
// apps commonly use. Where values are text, any of those could be a value.
func (j Judge) saysAbsent(e entries.Entry) bool {
	switch {
	case e.Form == codec.Marker:
		return true
	case e.Form == codec.Missing, e.Form == codec.Oversize, e.Type != "" && e.Type != "string":
		return false
	case e.Form == codec.Unreadable:
		return slices.Contains(codec.UsualMarkers, e.Raw)
	case j.ks.Format.Text || j.ks.Format.Storage != codec.String:
		return false
	case j.ks.Shape == keyspace.Value:
		return e.Value == "null"
	default:
		return slices.Contains(codec.UsualMarkers, e.Value)
	}
}

// Misfit says how an entry is unlike anything that the keyspace's source could give, if it is.
// No change to a row explains that, and Stoker would lose something of the entry by writing over it. The row may be zero.
func (j Judge) Misfit(e entries.Entry, row source.Row) problem.Problem {
	const narrow = "make the keyspace's settings match what the app writes, or narrow its key pattern"
	ks := j.ks
	switch {
	case e.Form == codec.Unreadable:
		return problem.New("%s; %s, or %s", e.Cause, narrow, codec.LeaveToApp)
	case e.Form == codec.Oversize:
		return problem.New("%s; %s", tooLong, codec.LeaveToApp)
	case e.Form == codec.Missing || j.saysAbsent(e):
		return problem.Problem{}
	case e.TimedFields < 0:
		return problem.New("Redis will not say whether its fields have TTLs of their own; grant the ACL user +hpttl")
	case e.TimedFields > 0:
		return problem.New("its fields have TTLs of their own, which Stoker does not write; %s", codec.LeaveToApp)
	case ks.Format.Storage == codec.Opaque:
		return unlikeResponse(e, row)
	case e.Form == codec.Envelope && row.Outcome == source.Found && e.Value == row.Value: // as for most that come due
		return problem.Problem{}
	}
	shapeless := ks.Shape == keyspace.Value
	value, extra := strings.TrimSpace(e.Value), j.extraMembers(e)
	misshapen := ks.Shape == keyspace.Row && !strings.HasPrefix(value, "{") || ks.Shape == keyspace.Rows && !strings.HasPrefix(value, "[")
	if e.Form == codec.Plain && ks.Shape != keyspace.Hash && (misshapen || extra != nil || shapeless && ks.Logical) {
		if preset := codec.WrappedBy(e.Raw); preset != "" {
			return problem.New("it is another format's envelope; set the preset that the app follows, such as format { preset = %q }", preset)
		}
	}
	switch {
	case misshapen && ks.Shape == keyspace.Row:
		return problem.New(`it is not a JSON object, as shape "row" writes; %s`, narrow)
	case misshapen:
		return problem.New(`it is not a JSON array, as shape "rows" writes; %s`, narrow)
	case extra == nil:
		return problem.Problem{}
	case !j.hasColumns(e):
		return problem.New("it has none of the query's columns as a member; %s", narrow)
	default:
		member := fmt.Sprintf("the member %.64q, which", extra[0])
		if j.discreet {
			member = "a member that"
		}
		return problem.New("it has %s the query lacks; select it under that name or, if the app needs it no longer, run `stoker audit --all --repair --force`", member)
	}
}

// unlikeResponse is Misfit for a loader's bytes.
func unlikeResponse(e entries.Entry, row source.Row) problem.Problem {
	if row.Outcome != source.Found || e.Value == row.Value {
		return problem.Problem{}
	}
	name := func(value string) string {
		if encoding := codec.Encoding(value); encoding != "" && !codec.IsNumber(value) {
			return encoding
		}
		return "in no known encoding"
	}
	if cached, loaded := name(e.Value), name(row.Value); cached != loaded {
		return problem.New(`it is %s, and the loader's response is %s; have the loader send the bytes that the app caches, or set writes = "app"`, cached, loaded)
	}
	return problem.Problem{}
}

// eachMember passes on the fields of a hash, or the members of a row or of each of several. It does nothing for a
// value whose members are data, and not columns.
func (j Judge) eachMember(value string, yield func(name string, v gjson.Result)) {
	ofRow := func(row gjson.Result) {
		if row.IsObject() {
			for name, v := range row.All() {
				yield(name.Str, v)
			}
		}
	}
	switch j.ks.Shape {
	case keyspace.Hash:
		for name, text := range codec.Fields(value) {
			yield(name, gjson.Result{Type: gjson.String, Str: text})
		}
	case keyspace.Row:
		ofRow(gjson.Parse(value))
	case keyspace.Rows:
		for row := range gjson.Parse(value).Values() {
			ofRow(row)
		}
	case keyspace.Value:
	}
}

// isDocument reports whether a value is JSON that the query builds or selects whole.
func (j Judge) isDocument() bool {
	return j.ks.Shape == keyspace.Value && j.ks.Format.Storage == codec.String && !j.ks.Format.Text
}

// isNamedByQuery reports whether the query has a document's member in quotes, as JSON_OBJECT('name', name) has. Such
// a member is a column in all but name. The names of the others may be data.
func (j Judge) isNamedByQuery(member string) bool {
	return j.isDocument() && (strings.Contains(j.ks.Query, "'"+member+"'") || strings.Contains(j.ks.Query, `"`+member+`"`))
}

// eachColumn passes on the members of a value that come from the query: its columns or, at any depth of a document,
// those that it names.
func (j Judge) eachColumn(value string, yield func(name string, v gjson.Result)) {
	var walk func(gjson.Result)
	walk = func(parent gjson.Result) {
		for name, v := range parent.All() {
			if parent.IsObject() && j.isNamedByQuery(name.Str) {
				yield(name.Str, v)
			}
			if v.Type == gjson.JSON {
				walk(v)
			}
		}
	}
	if j.isDocument() {
		walk(gjson.Parse(value))
	}
	j.eachMember(value, func(name string, v gjson.Result) {
		if _, isColumn := j.types[name]; isColumn {
			yield(name, v)
		}
	})
}

// isOurs reports whether Stoker writes a member: as a column, or as a constant.
func (j Judge) isOurs(member string) bool {
	if _, isColumn := j.types[member]; !isColumn {
		return j.ks.Format.Rows.HasConstant(member)
	}
	return !slices.ContainsFunc(j.ks.Format.Rows.OmitFields, func(column string) bool { return strings.EqualFold(column, j.columnOf(member)) })
}

// columnOf returns the name of a member's column, or "".
func (j Judge) columnOf(member string) string {
	for _, column := range j.schema.Columns {
		if column.Member == member {
			return column.Name
		}
	}
	return ""
}

// extraMembers returns the members of an entry that Stoker would not write. One that is null counts too: the
// query lacks it, and it will not always be null.
func (j Judge) extraMembers(e entries.Entry) (extra []string) {
	isHash := j.ks.Shape == keyspace.Hash // its fields are distinct, and a write has to spare every one
	j.eachMember(e.Value, func(name string, _ gjson.Result) {
		if !j.isOurs(name) && (isHash || len(extra) < maxMembers && !slices.Contains(extra, name)) {
			extra = append(extra, name)
		}
	})
	return extra
}

// hasColumns reports whether an entry has any member that Stoker would write.
func (j Judge) hasColumns(e entries.Entry) (has bool) {
	j.eachMember(e.Value, func(name string, _ gjson.Result) { has = has || j.isOurs(name) })
	return has
}

// Discreet returns a Judge whose causes name no member that only the entry has, since an app may use data for names.
func (j Judge) Discreet() Judge {
	j.discreet = true
	return j
}

// WithoutData keeps the names in a Finding that come from the query or the format, and has one stand for all the
// others, for the same reason.
func (j Judge) WithoutData(names []string) []string {
	kept := j.shared(names)
	if len(kept) < len(names) {
		kept = append(kept, "(members that the query lacks)")
	}
	return kept
}

// shared returns those of the names in a Finding that are not the entry's alone.
func (j Judge) shared(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		isColumn := slices.ContainsFunc(j.schema.Columns, func(c source.Column) bool { return shorten(c.Member) == name && j.isOurs(c.Member) })
		return !isColumn && !j.isNamedByQuery(name) && !j.ks.Format.Rows.HasConstant(name) && !slices.Contains([]string{wholeValue, rowCount, rowOrder, nullMarker}, name)
	})
}
