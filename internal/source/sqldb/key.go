package sqldb

import (
	"database/sql"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
)

// key turns the cells of a row into an id, and back. A key with one id has one part, and a single key has none.
//
// Some rows have no key: ("a:b", "c") would get the one that belongs to ("a", "b:c"). Such a row gets a stray id,
// which spells its cells out, as in :("a:b","c"). No other row has that id, so it can be listed, counted and
// used as a cursor like any other.
type key struct {
	keys  keyspace.Template
	parts []part
	order []int // of the parts, as ids are sorted
}

// part is the column that holds one part of a key.
type part struct {
	column int    // its index in a result
	name   string // quoted for SQL
	kind   IDKind
	holds  func(id string) bool // or nil
	format keyspace.IDFormat    // "" unless the column is binary
}

func newKey(ks *keyspace.Keyspace) key { return key{keys: ks.Keys} }

// add takes a column of a result as the next part. Its name is quoted.
func (k *key) add(column int, name string, kind IDKind, format keyspace.IDFormat) {
	if kind != BinaryID {
		format = ""
	}
	k.order = append(k.order, len(k.parts))
	k.parts = append(k.parts, part{column: column, name: name, kind: kind, format: format})
}

// leadingKey returns the key of a user's query whose first columns are the parts.
func (tb *Table) leadingKey(types []*sql.ColumnType, setting string) (key, error) {
	d, k, columns := tb.server.dialect, newKey(tb.ks), tb.ks.IDColumns()
	if len(types) < len(columns) {
		return k, configErrorf("%s has fewer columns than the key has parts; select %q first, in that order", setting, columns)
	}
	for i := range columns {
		k.add(i, d.Quote(types[i].Name()), d.Type(types[i]).ID, tb.ks.IDFormat)
	}
	return k, nil
}

// leading returns the same key for a result that has only the parts, in order.
func (k key) leading() key {
	k.parts = slices.Clone(k.parts)
	for i := range k.parts {
		k.parts[i].column = i
	}
	return k
}

func (k *key) single() bool { return len(k.parts) == 0 }

// bare reports whether the id is one column's text, as it is.
func (k *key) bare() bool { return len(k.parts) == 1 && k.parts[0].format == "" }

// integer reports whether the id is one integer.
func (k *key) integer() bool { return len(k.parts) == 1 && k.parts[0].kind == IntegerID }

// folds reports whether the server may take two ids for equal.
func (k *key) folds() bool {
	return slices.ContainsFunc(k.parts, func(p part) bool { return p.kind == TextID })
}

func (k *key) sameKinds(other *key) bool {
	return slices.EqualFunc(k.parts, other.parts, func(a, b part) bool { return a.kind == b.kind })
}

func (k *key) anyNull(row []cell) bool {
	return slices.ContainsFunc(k.parts, func(p part) bool { return row[p.column].null })
}

// read returns a row's id, which lasts as long as the row and buf do. If it is a stray, fault has the cause and the cure.
func (k *key) read(row []cell, buf *[]byte) (id []byte, fault problem.Problem) {
	if k.bare() {
		return k.parts[0].kind.canonical(row[k.parts[0].column].text), problem.Problem{}
	}
	*buf, fault = k.join((*buf)[:0], row)
	if fault.Exists() {
		*buf = k.spell((*buf)[:0], row)
	}
	return *buf, fault
}

func (k *key) join(id []byte, row []cell) (_ []byte, fault problem.Problem) {
	for i := range k.parts {
		p := &k.parts[i]
		text := p.kind.canonical(row[p.column].text)
		if len(text) == 0 {
			return id, problem.New("the column %s is NULL or empty, so the row has no key; correct the row, or leave it out of the query", p.name)
		}
		if p.format != "" {
			formatted, ok := p.format.Text(text)
			if !ok {
				return id, problem.New("the column %s does not hold the 16 bytes of a UUID; correct the row, or set id_format = \"hex\"", p.name)
			}
			text = []byte(formatted)
		}
		var ok bool
		id, ok = k.keys.AppendPart(id, i, text)
		if !ok {
			return id, problem.New("the column %s holds the text that follows it in the key, so the key would be another row's; "+
				"correct the row, or give the key another separator", p.name)
		}
	}
	return id, problem.Problem{}
}

// strayStart is how a stray id begins. With several parts, the first is then empty, so the keyspace does not claim its key.
func (k *key) strayStart() string {
	separators, _ := k.keys.Join(make([]string, len(k.parts))...)
	return separators + "("
}

// spell writes a stray id.
func (k *key) spell(id []byte, row []cell) []byte {
	id = append(id, k.strayStart()...)
	for _, p := range k.parts {
		if c := row[p.column]; c.null {
			id = append(id, "NULL"...)
		} else {
			id = strconv.AppendQuote(id, string(p.kind.canonical(c.text)))
		}
		id = append(id, ',')
	}
	id[len(id)-1] = ')'
	return id
}

// cells undoes read: it returns a cell for each part, and a stray's fault. It returns nil if read never gives the id.
func (k *key) cells(id string) (row []cell, fault problem.Problem) {
	if k.bare() {
		return []cell{{text: []byte(id)}}, problem.Problem{}
	}
	if spelled, ok := strings.CutPrefix(id, k.strayStart()); ok {
		return k.strayCells(id, spelled)
	}
	texts, ok := k.keys.Split(id)
	if !ok {
		return nil, problem.Problem{}
	}
	row = make([]cell, len(texts))
	for i, text := range texts {
		row[i].text, ok = k.parts[i].format.Bytes(text)
		if !ok {
			return nil, problem.Problem{}
		}
	}
	return row, problem.Problem{}
}

// spells reports whether an id can stand in a statement. One that was read before its column's type changed may not.
func (k *key) spells(id string) bool {
	row, _ := k.cells(id)
	return row != nil
}

func (k *key) strayCells(id, spelled string) (row []cell, fault problem.Problem) {
	row = make([]cell, len(k.parts))
	for i := range row {
		spelled, row[i].null = strings.CutPrefix(spelled, "NULL")
		if !row[i].null {
			quoted, _ := strconv.QuotedPrefix(spelled) // what cannot be read is not written back alike
			text, _ := strconv.Unquote(quoted)
			row[i].text, spelled = []byte(text), spelled[len(quoted):]
		}
		spelled = strings.TrimPrefix(spelled, ",")
	}
	leading := k.leading()
	again, fault := leading.read(row, new([]byte))
	if string(again) != id {
		return nil, problem.Problem{}
	}
	return row, fault
}

// miswritten returns why no row can have the key of an id, if that is so.
func (k *key) miswritten(id string) (cause problem.Problem) {
	if k.bare() {
		return k.parts[0].miswritten(id)
	}
	texts, ok := k.keys.Split(id)
	if !ok {
		return causeMiswritten
	}
	for i, text := range texts {
		if cause := k.parts[i].miswritten(text); cause.Exists() {
			return cause
		}
	}
	return problem.Problem{}
}

var longInteger = regexp.MustCompile(`^-?[1-9]\d{18,64}$`)

func (p *part) canHold(text string) bool { return p.holds == nil || p.holds(text) }

func (p *part) miswritten(text string) (cause problem.Problem) {
	if p.format != "" {
		if _, ok := p.format.Bytes(text); !ok {
			return causeUnformatted
		}
	}
	switch {
	case p.kind.canWrite(text) && p.canHold(text):
		return problem.Problem{}
	case p.kind == IntegerID && longInteger.MatchString(text):
		return causeOverlong
	default:
		return causeMiswritten
	}
}

// IDPart is the value of one part of a key.
type IDPart struct {
	Text   string
	Binary bool // its column is
}

// IDOf returns the id that a query would list for a row with these parts.
func IDOf(ks *keyspace.Keyspace, parts []IDPart) string {
	if len(parts) == 1 && ks.IDFormat == "" {
		return parts[0].Text
	}
	k, row := newKey(ks), make([]cell, len(parts))
	for i, p := range parts {
		kind := TextID
		if p.Binary {
			kind = BinaryID
		}
		k.add(i, "", kind, ks.IDFormat)
		row[i].text = []byte(p.Text)
	}
	id, _ := k.read(row, new([]byte))
	return string(id)
}
