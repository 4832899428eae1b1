package infer

import (
	"encoding/base64"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// field is a column that the app caches, and how the app writes it.
type field struct {
	*column
	wrapper wrapper // its Java class
	member  string
	alias   string // its name in the query

	asText   bool            // as a string, which its type is not by itself
	boolean  bool            // as true or false
	document bool            // it is text that holds JSON, and is written as that
	blank    bool            // and the app reads an empty one as null
	times    codec.TimeStyle // "" if no entry shows it
	instant  bool            // it is a TIMESTAMP, and is written by its instant rather than by the time that the server prints
	null     *string         // what stands for NULL, if that is not null or nothing

	milliseconds bool // it is a time of which the app keeps no more than those, as Django and JavaScript do
}

// findMembers chooses the query's columns and how they are written.
func (d *draft) findMembers(pairs []pair) []field {
	classes := d.openMembers(pairs)
	fields, strays := d.match(pairs)
	if len(fields) == 0 {
		return nil
	}
	d.findNaming(fields)
	d.findConstants(strays, len(pairs), classes)
	d.findStandIns(fields, pairs)
	fields = d.addUnseen(fields, pairs, d.findNulls(fields, pairs))
	slices.SortFunc(fields, func(a, b field) int { return slices.Index(d.columns, *a.column) - slices.Index(d.columns, *b.column) })
	for i := range fields {
		f := &fields[i]
		f.wrapper, f.alias = classes[f.member], f.member
		if d.memberName(f.Name) == f.member {
			f.alias = f.Name
		}
	}
	d.findTypes(fields, pairs)
	d.findTimes(fields, pairs)
	d.doubtClasses(fields, pairs)
	return fields
}

func (d *draft) memberName(column string) string {
	if d.format.Rows.CamelCase {
		return sqldb.CamelCase(column)
	}
	return column
}

func has(fields []field, c *column) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.column == c })
}

// match finds each member's column: by its name, or else by its values. Strays have none.
func (d *draft) match(pairs []pair) (fields []field, strays []*member) {
	var unnamed []*member
	for _, m := range membersOf(pairs) {
		if c := d.column(m.name); c != nil && !has(fields, c) {
			fields = append(fields, field{column: c, member: m.name})
		} else {
			unnamed = append(unnamed, m)
		}
	}
	for _, m := range unnamed {
		var equal []string
		for i := range d.columns {
			if c := &d.columns[i]; !has(fields, c) && follows(m, c, pairs) {
				equal = append(equal, c.Name)
			}
		}
		if len(equal) == 0 {
			strays = append(strays, m)
			continue
		}
		fields = append(fields, field{column: d.column(equal[0]), member: m.name})
		if len(equal) > 1 || len(pairs) == 1 || m.constant(len(pairs)) {
			d.unsure("query", "no column is named like the member %.64q; it equals %s, perhaps by chance", m.name, names(equal))
		}
	}
	return fields, strays
}

// findNaming keeps the preset's naming unless some member speaks against it.
func (d *draft) findNaming(fields []field) {
	for _, f := range fields {
		switch {
		case sqldb.CamelCase(f.member) != f.member: // no alias would survive it
			d.format.Rows.CamelCase = false
			return
		case f.member != f.Name && f.member == sqldb.CamelCase(f.Name):
			d.format.Rows.CamelCase = true
		}
	}
}

func (d *draft) findConstants(strays []*member, objects int, classes map[string]wrapper) {
	var guessed []string
	for _, s := range strays {
		switch {
		case !s.constant(objects) || classes[s.name] != "":
			d.lost = append(d.lost, s.name)
			continue
		case !s.typeTag():
			guessed = append(guessed, s.name)
		}
		constant := codec.Member{Name: s.name, JSON: s.values[0].Raw}
		if d.shape == keyspace.Hash {
			constant.JSON = jsonString(constant.JSON)
		}
		d.format.Rows.Members = append(d.format.Rows.Members, constant)
	}
	if len(d.lost) > 0 {
		d.unsure("query", "the table has no column for %s, which a refresh would drop; add to the query what the app puts there", names(d.lost))
	}
	if len(guessed) > 0 {
		d.unsure("row_members", "the table has no column for %s, alike in every sampled entry. What can vary belongs in the query", names(guessed))
	}
}

// standIns are what apps write for a NULL that their types or a hash cannot hold.
var standIns = []string{"", `""`, "0", "false", "None", `"0001-01-01T00:00:00Z"`, "0001-01-01T00:00:00Z"}

// findStandIns notes the fields that have the same such text for every NULL, and takes that for null from here on.
func (d *draft) findStandIns(fields []field, pairs []pair) {
	for i := range fields {
		f := &fields[i]
		nulls := only(pairs, func(p pair) bool { return p.row[f.Name].Type == gjson.Null })
		if len(nulls) == 0 {
			continue
		}
		text := nulls[0].member[f.member].Raw
		differs := func(p pair) bool { return !p.member[f.member].Exists() || p.member[f.member].Raw != text }
		isStandIn := slices.Contains(standIns, text) || d.shape == keyspace.Hash && text == "null"
		if !isStandIn || slices.ContainsFunc(nulls, differs) {
			continue
		}
		f.null = &text
		for _, p := range nulls {
			p.member[f.member] = gjson.Result{}
		}
	}
}

// findNulls chooses between keeping NULLs and leaving them out, and reports whether some entry keeps one.
func (d *draft) findNulls(fields []field, pairs []pair) bool {
	var kept, omitted int
	for _, p := range pairs {
		for _, f := range fields {
			value, there := p.member[f.member]
			if there && value.Type == gjson.Null {
				kept++
			} else if !there && p.row[f.Name].Type == gjson.Null {
				omitted++
			}
		}
	}
	if d.shape == keyspace.Hash { // where a NULL has no field
		return kept > 0
	}
	if kept > 0 && omitted > 0 {
		d.unsure("nulls", "the entries keep %d NULLs and leave out %d", kept, omitted)
	}
	switch {
	case kept+omitted > 0:
		d.format.Rows.OmitNulls = omitted > kept
	case slices.ContainsFunc(fields, func(f field) bool { return f.nullable }):
		// An envelope shows whose preset it is, and that has its way with NULLs.
		d.guess(d.preset != "plain", "nulls", `no cached column is NULL in the sample, so the app may "keep" NULLs or "omit" them`)
	}
	return kept > 0
}

// addUnseen decides on the columns that no entry has.
func (d *draft) addUnseen(fields []field, pairs []pair, keepsNulls bool) []field {
	var open []string
	for i := range d.columns {
		c := &d.columns[i]
		hasCells := slices.ContainsFunc(pairs, func(p pair) bool { return p.row[c.Name].Type != gjson.Null })
		if has(fields, c) || keepsNulls || hasCells {
			continue
		}
		open = append(open, c.Name)
		if d.format.Rows.OmitNulls || d.shape == keyspace.Hash {
			fields = append(fields, field{column: c, member: d.memberName(c.Name)})
		}
	}
	if len(open) > 0 {
		d.unsure("query", "%s: NULL in every sampled row and in no entry, so the app may cache such a column or not", names(open))
	}
	return fields
}

// values returns what the entries have for a field, nulls aside.
func (f *field) values(pairs []pair) []gjson.Result {
	all := each(pairs, func(p pair) gjson.Result { return p.member[f.member] })
	return only(all, func(v gjson.Result) bool { return v.Type != gjson.Null })
}

// findTypes notes the columns that the app writes in another JSON type than Stoker would.
func (d *draft) findTypes(fields []field, pairs []pair) {
	var textDecimals, numberDecimals bool
	for i := range fields {
		f := &fields[i]
		values := f.values(pairs)
		mostly := func(types ...gjson.Type) bool {
			return most(values, func(v gjson.Result) bool { return slices.Contains(types, v.Type) })
		}
		switch {
		case f.isBinary() && !mostly(gjson.JSON):
			isText := func(p pair) bool {
				cached := p.member[f.member].Str
				return cached != "" && p.row[f.Name].Str == base64.StdEncoding.EncodeToString([]byte(cached))
			}
			f.asText = d.shape != keyspace.Hash && slices.ContainsFunc(pairs, isText)
		case f.Type == source.Integer && mostly(gjson.True, gjson.False):
			f.boolean = true
		case f.Type == source.Text:
			f.document = mostly(gjson.JSON)
			f.blank = f.document && slices.ContainsFunc(pairs, func(p pair) bool { return p.row[f.Name].Raw == `""` && p.member[f.member].Type == gjson.Null })
		case f.isTime():
		case d.shape == keyspace.Hash: // where everything is text
		default:
			f.asText = mostly(gjson.String)
			if f.Type == source.Decimal {
				textDecimals = textDecimals || f.asText
				numberDecimals = numberDecimals || mostly(gjson.Number)
			}
		}
	}
	d.format.Rows.TextDecimals = textDecimals && !numberDecimals
}
