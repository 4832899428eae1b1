package sqldb

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// layout is a result's columns, checked against a keyspace. It never changes once built.
type layout struct {
	dialect Dialect
	ks      *keyspace.Keyspace
	zone    *time.Location
	columns []column

	key key

	value     int      // shape "value": the index of that column
	members   []string // the other shapes: the columns' JSON names
	constants []byte   // and the constant members, each behind a comma
	fields    []field  // shape "hash"
}

type column struct {
	Type
	name   string
	prefix []byte            // ,"name":
	format keyspace.IDFormat // of a binary part of the key, which is written as text
	number int               // the index of the column that holds its Number, or -1 if the result lacks it
}

// newColumn describes the column at index i of a result.
func newColumn(d Dialect, types []*sql.ColumnType, i int) column {
	c := column{Type: d.Type(types[i]), name: types[i].Name(), number: -1}
	if c.Number != "" {
		c.number = slices.IndexFunc(types, func(t *sql.ColumnType) bool { return t.Name() == numberName(c.name) })
	}
	return c
}

func (tb *Table) newLayout(types []*sql.ColumnType) (*layout, error) {
	ks := tb.ks
	l := &layout{dialect: tb.server.dialect, ks: ks, zone: tb.zone(), key: newKey(ks)}
	for i := range ownColumns(types) {
		l.columns = append(l.columns, newColumn(l.dialect, types, i))
	}
	if err := l.findKey(types); err != nil {
		return nil, err
	}
	if ks.Loader != nil { // the query only lists ids
		return l, nil
	}
	if err := l.applyColumnStyles(); err != nil {
		return nil, err
	}
	if ks.Shape == keyspace.Value {
		return l, l.findValue()
	}
	return l, l.nameMembers()
}

// index finds a column by its name, in any case.
func (l *layout) index(name string) int {
	return slices.IndexFunc(l.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

func (l *layout) names() []string {
	names := make([]string, len(l.columns))
	for i, c := range l.columns {
		names[i] = c.name
	}
	return names
}

func (l *layout) findKey(types []*sql.ColumnType) error {
	for n, name := range l.ks.IDColumns() {
		i := l.index(name)
		switch part := l.ks.Keys.Parts()[n]; {
		case i < 0 && part == "id":
			return configErrorf("the query has no column %q; select it, or set id_column to one of %q", name, l.names())
		case i < 0:
			return configErrorf("the query has no column %q for the key's <%s>; select it, or name the part after one of %q", name, part, l.names())
		}
		t, kind := types[i], l.columns[i].ID
		quoted := l.dialect.Quote(t.Name())
		switch {
		case kind == NoID && l.ks.Follow != nil: // the log has only columns, so a cast would not do
			return configErrorf("the id column %q is %s, which a followed query cannot have as its id; select a text column, such as a stored generated one that copies it",
				t.Name(), t.DatabaseTypeName())
		case kind == NoID:
			return configErrorf("the id column %q is %s, which cannot be matched and paged exactly; use an integer, text, binary or DATE column, or select %s",
				t.Name(), t.DatabaseTypeName(), fmt.Sprintf(l.dialect.Spelling().AsText, quoted))
		case l.ks.Keys.Integers() && kind != IntegerID:
			return configErrorf("the id column %q is %s, not an integer; remove integer_ids", t.Name(), t.DatabaseTypeName())
		case kind == BinaryID && l.ks.IDFormat != "":
			l.columns[i].Kind, l.columns[i].format = Text, l.ks.IDFormat
		}
		l.key.add(i, quoted, kind, l.ks.IDFormat)
		l.key.parts[n].holds = l.columns[i].Holds
	}
	if l.ks.IDFormat != "" && !slices.ContainsFunc(l.key.parts, func(p part) bool { return p.format != "" }) {
		return configErrorf("id_format is for binary columns, and the key's %q has none; remove id_format, or select the binary column as it is", l.ks.IDColumns())
	}
	return nil
}

func (l *layout) applyColumnStyles() error {
	for i, c := range l.columns {
		if c.Instant && needsInstants(l.ks) {
			l.columns[i].Kind = utcTime
		}
	}
	for _, name := range l.ks.Format.Rows.Booleans {
		i := l.index(name)
		if i < 0 {
			return configErrorf("booleans names %q, which the query lacks; use some of %q", name, l.names())
		}
		c := &l.columns[i]
		whole := c.Kind == Decimal && c.Scale == 0 // as IFNULL makes of a BIT
		if c.Kind != Integer && c.Kind != Boolean && !whole {
			return configErrorf("booleans names %q, which is neither an integer nor a BIT; remove it", name)
		}
		c.Kind = Boolean
	}
	for _, name := range l.ks.Counters {
		if l.index(name) < 0 {
			return configErrorf("counters names %q, which the query lacks; use some of %q", name, l.names())
		}
	}
	for _, name := range l.ks.Format.Rows.JSONColumns {
		i := l.index(name)
		if i < 0 {
			return configErrorf("json_columns names %q, which the query lacks; use some of %q", name, l.names())
		}
		switch c := &l.columns[i]; c.Kind {
		case Text, Binary, JSON:
			c.Kind = JSON
		default:
			return configErrorf("json_columns names %q, which does not hold text; remove it", name)
		}
	}
	return nil
}

func (l *layout) findValue() error {
	ids := l.ks.IDColumns()
	if l.key.single() && len(l.columns) > 1 { // its query may have an id all the same
		ids = []string{l.ks.IDColumn}
	}
	var others []int
	for i, c := range l.columns {
		if !slices.ContainsFunc(ids, func(id string) bool { return strings.EqualFold(id, c.name) }) {
			others = append(others, i)
		}
	}
	if len(others) != 1 {
		return configErrorf(`shape "value" needs exactly one column besides the id, and the query has %q; change the query, or use shape "row"`, l.names())
	}
	l.value = others[0]
	return nil
}

func (l *layout) nameMembers() error {
	format := &l.ks.Format
	taken := map[string]bool{}
	for _, m := range format.Rows.Members {
		taken[m.Name] = true
		l.constants = append(appendPrefix(l.constants, m.Name), m.JSON...)
	}
	for i := range l.columns {
		c := &l.columns[i]
		member := c.name
		if format.Rows.CamelCase {
			member = CamelCase(member)
		}
		if taken[member] {
			return configErrorf("the column %q would be written as %q, like another column or a constant member; rename it with AS", c.name, member)
		}
		taken[member] = true
		l.members = append(l.members, member)
		c.prefix = appendPrefix(nil, member)
	}
	if l.ks.Shape == keyspace.Row && taken[format.ValueMember] && taken[format.ExpiryMember] {
		return configErrorf("a row with both %q and %q would look like an envelope; rename one with AS", format.ValueMember, format.ExpiryMember)
	}
	if l.ks.Shape == keyspace.Hash {
		return l.orderFields()
	}
	return nil
}

func appendPrefix(dst []byte, member string) []byte {
	return append(gjson.AppendJSONString(append(dst, ','), member), ':')
}

// CamelCase is member_names = "camel_case": it turns type_id and TYPE_ID into typeId, and leaves typeId as it is.
func CamelCase(name string) string {
	if name == strings.ToUpper(name) {
		name = strings.ToLower(name)
	}
	var out []rune
	for word := range strings.SplitSeq(name, "_") {
		letters := []rune(word)
		switch {
		case word == "":
		case len(out) == 0:
			letters[0] = unicode.ToLower(letters[0])
		default:
			letters[0] = unicode.ToUpper(letters[0])
		}
		out = append(out, letters...)
	}
	return string(out)
}
