package sqldb

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
)

// field is one field of a hash.
type field struct {
	name     string
	column   int // -1 for a constant
	constant []byte
}

// orderFields lists the fields as a hash's value has them.
func (l *layout) orderFields() error {
	omitted := map[int]bool{}
	for _, name := range l.ks.Format.Rows.OmitFields {
		i := l.index(name)
		if i < 0 {
			return configErrorf("omit_fields names %q, which the query lacks; use some of %q", name, l.names())
		}
		omitted[i] = true
	}
	for _, m := range l.ks.Format.Rows.Members {
		if m.JSON != "null" {
			l.fields = append(l.fields, field{name: m.Name, column: -1, constant: []byte(gjson.Parse(m.JSON).String())})
		}
	}
	for i, name := range l.members {
		if !omitted[i] {
			l.fields = append(l.fields, field{name: name, column: i})
		}
	}
	if len(l.fields) == 0 {
		return configErrorf("omit_fields leaves the hash no field; select another column")
	}
	slices.SortFunc(l.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return nil
}

// appendHash writes a row as the value of a hash. A NULL has no field.
func (l *layout) appendHash(dst []byte, row []cell) []byte {
	var scratch [64]byte
	for _, f := range l.fields {
		text, written := f.constant, true
		if f.column >= 0 {
			text, written = l.fieldText(scratch[:0], l.columns[f.column].Kind, row[f.column])
		}
		if written {
			dst = codec.AppendField(dst, f.name, text)
		}
	}
	return dst
}

// fieldText returns text and bytes as they are, and any other cell as JSON has it, without quotes.
func (l *layout) fieldText(scratch []byte, k Kind, c cell) (text []byte, written bool) {
	if c.null || k == Text || k == Binary || k == JSON {
		return c.text, !c.null
	}
	text, written = l.appendJSON(scratch, k, c.text)
	if written && text[0] == '"' {
		text = text[1 : len(text)-1]
	}
	return text, written
}
