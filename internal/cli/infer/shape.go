package infer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// longestList is how many of an array's rows are looked at.
const longestList = 20

// findShape works out how rows become values.
func (d *draft) findShape() error {
	specimens := withRows(d.specimens)
	if len(specimens) == 0 {
		d.selected = each(d.columnNames(), d.sql.quote)
		d.unsure("query", "the sample has no value of an existing row, so the columns and the format are defaults. Run init again once the app has cached some")
		return nil
	}
	hashes := only(specimens, func(s *specimen) bool { return s.hash })
	if 2*len(hashes) > len(specimens) {
		return d.findHash(hashes)
	}
	texts := only(specimens, (*specimen).isString)
	if 2*len(texts) <= len(specimens) {
		return d.nameEntries(specimens)
	}
	if d.findValueColumn(texts) {
		return nil
	}
	if d.outer = d.commonestClass(each(texts, func(s *specimen) gjson.Result { return s.value })); d.outer != "" {
		for _, s := range texts {
			s.value, _ = cutClass(s.value)
		}
	}
	if d.findJSONColumn(texts) {
		return nil
	}

	objects := only(texts, func(s *specimen) bool { return s.value.IsObject() })
	single := only(objects, func(s *specimen) bool { return len(s.rows) == 1 })
	arrays := only(texts, func(s *specimen) bool { return s.value.IsArray() && s.value.Get("0").IsObject() })
	isMost := func(n int) bool { return 2*n > len(texts) }
	switch {
	case isMost(len(objects) - len(single)):
		return inputErrorf("each entry is one object, and its id has several rows in %s; name a unique column with --id-column, or several in --key", names(d.parts()))
	case isMost(len(single)):
		return d.findRows(each(single, func(s *specimen) []pair { return []pair{newPair(s.value, s.rows[0])} }))
	case isMost(len(arrays)):
		d.shape = keyspace.Rows
		return d.findRows(each(arrays, d.pairUp))
	}
	return d.nameEntries(specimens)
}

func (s *specimen) isEncodedTwice() bool {
	return s.value.Raw != "" && gjson.Parse(s.value.Str).Type == gjson.JSON && isJSON(s.value.Str)
}

const unknownKind = "neither a row as JSON nor one of the table's columns"

// commonestKind says what most of the entries are, in words that can follow "the value is", and how many are that.
func commonestKind(specimens []*specimen) (kind string, n int) {
	seen := votes[string]{}
	for _, s := range specimens {
		what := cmp.Or(s.unread, codec.Encoding(s.raw), unknownKind)
		switch {
		case s.hash:
			what = "a hash"
		case s.isEncodedTwice():
			what = strings.TrimPrefix(codec.EncodedTwice, "it is ")
		case what == "JSON":
			what = unknownKind
		}
		seen[what]++
	}
	return seen.winner(), seen[seen.winner()]
}

// nameEntries is the error for entries that are neither rows nor a column.
func (d *draft) nameEntries(specimens []*specimen) error {
	kind, n := commonestKind(specimens)
	if kind == unknownKind {
		return unrelated(d.unwritable(n, kind))
	}
	return d.unwritable(n, kind)
}

// findRows drafts objects that have a member for each column, given as a list of them for each entry.
func (d *draft) findRows(lists [][]pair) error {
	pairs := slices.Concat(lists...)
	fields := d.findMembers(pairs)
	if len(fields) == 0 {
		// Their names are not shown, since those of a map are data.
		return unrelated(d.unwritable(len(lists), "JSON whose members are neither the table's columns nor an envelope with a time in it"))
	}
	built := d.outer != "" || d.alteredPart(fields) != ""
	switch {
	case built && d.shape == keyspace.Rows:
		return d.unwritable(len(lists), "a list that has a Java class, or lacks the key's id")
	case built && d.placement.format != "":
		return d.unwritable(len(lists), "a row that has a Java class, or lacks its binary id")
	case built:
		d.selectBuilt(d.round(d.outer, d.round("{"+hole+"}", d.objectSQL(fields))))
		return nil
	case d.shape == keyspace.Rows:
		d.orderBy = d.findOrder(lists, fields)
	}
	d.selectFields(fields)
	return nil
}

// equalColumn returns the column that most specimens hold, by some reading of their values; nil if there is none.
func (d *draft) equalColumn(specimens []*specimen, read func(*specimen) gjson.Result) *column {
	matches := votes[string]{}
	for _, s := range specimens {
		value := read(s)
		for _, c := range d.columns {
			cell := s.rows[0][c.Name]
			if len(s.rows) == 1 && !d.isPart(c.Name) && value.Type != gjson.Null && cell.Type != gjson.Null && c.same(value, cell) {
				matches[c.Name]++
			}
		}
	}
	best := matches.winner()
	if 2*matches[best] <= len(specimens) {
		return nil
	}
	tied := only(matches.ranking(), func(name string) bool { return matches[name] == matches[best] })
	if len(tied) > 1 {
		d.unsure("query", "the entries equal each of the columns %s", names(tied))
	}
	return d.named(best)
}

// findValueColumn reports whether most entries are one column as it is.
func (d *draft) findValueColumn(specimens []*specimen) bool {
	c := d.equalColumn(specimens, func(s *specimen) gjson.Result {
		if !s.expiry.Exists() && s.value.Type == gjson.String {
			return gjson.Result{Type: gjson.String, Str: s.raw} // any quotes are part of it
		}
		return s.value
	})
	if c == nil {
		return false
	}
	d.shape = keyspace.Value
	d.json = most(specimens, func(s *specimen) bool {
		return s.value.Type == gjson.JSON || s.expiry.Exists() && s.value.Type != gjson.String
	})
	d.selected = append(d.quotedParts(), d.sql.quote(c.Name))
	if printed := d.asPrinted(c, codec.Spaced); printed != d.sql.quote(c.Name) {
		d.selected = append(d.quotedParts(), printed+" AS "+d.sql.quote(c.Name))
	}
	if c.Type == source.Integer && most(specimens, func(s *specimen) bool { return s.value.IsBool() }) {
		d.format.Rows.Booleans = []string{c.Name}
	}
	return true
}

// findJSONColumn reports whether most entries are one column that went through a JSON serializer, as "blue" has.
func (d *draft) findJSONColumn(specimens []*specimen) bool {
	c := d.equalColumn(specimens, func(s *specimen) gjson.Result {
		if s.value.Raw == "" || s.isEncodedTwice() {
			return gjson.Result{}
		}
		return s.value
	})
	if c == nil {
		return false
	}
	fields := []field{{column: c, wrapper: d.outer}}
	d.findTypes(fields, each(specimens, func(s *specimen) pair { return pair{member: object{"": s.value}, row: s.rows[0]} }))
	d.selectBuilt(d.jsonSQL(&fields[0]))
	return true
}

// pairUp gives each of an array's first objects the row that it has the most in common with.
func (d *draft) pairUp(s *specimen) (pairs []pair) {
	rows := s.rows
	for _, item := range only(head(s.value.Array(), longestList), gjson.Result.IsObject) {
		p, likeness := newPair(item, nil), make([]int, len(rows))
		for name, value := range p.member {
			for i, c := 0, d.column(name); c != nil && i < len(rows); i++ {
				if c.same(value, rows[i][c.Name]) {
					likeness[i]++
				}
			}
		}
		p.row = rows[slices.Index(likeness, slices.Max(likeness))]
		pairs = append(pairs, p)
	}
	return pairs
}

// findOrder looks for a column by which every array is sorted.
func (d *draft) findOrder(lists [][]pair, fields []field) string {
	var orders []string
	for _, f := range fields {
		var rises, falls bool
		for _, list := range lists {
			for i := 1; i < len(list); i++ {
				a, b := list[i-1].row[f.Name], list[i].row[f.Name]
				order := cmp.Or(cmp.Compare(a.Num, b.Num), cmp.Compare(strings.ToLower(a.String()), strings.ToLower(b.String())))
				rises, falls = rises || order < 0, falls || order > 0
			}
		}
		name := d.sql.quote(f.alias)
		if rises && !falls {
			orders = append(orders, name)
		} else if falls && !rises {
			orders = append(orders, name+" DESC")
		}
	}
	if len(orders) == 0 {
		d.unsure("order_by", "no one column explains the order of the cached rows; add the app's ORDER BY")
		return ""
	}
	if len(orders) > 1 {
		d.unsure("order_by", "the cached rows are in each of the orders %s", names(orders))
	}
	return orders[0]
}
