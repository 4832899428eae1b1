package infer

import (
	"encoding/base64"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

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

// doubtClasses names the fields that Jackson would write with a class, and for which no entry shows one.
func (d *draft) doubtClasses(fields []field, pairs []pair) {
	typed := d.outer != "" || d.format.Rows.HasConstant("@class") || slices.ContainsFunc(fields, func(f field) bool { return f.wrapper != "" })
	unseen := only(fields, func(f field) bool { return len(f.values(pairs)) == 0 && (f.Type == source.Decimal || f.isTime()) })
	if typed && len(unseen) > 0 {
		d.unsure("query", "no sampled entry has a value for %s, so whether the app writes it with a Java class is a guess", names(each(unseen, func(f field) string { return f.member })))
	}
}
