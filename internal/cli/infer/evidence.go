package infer

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/source"
)

// Ids prove little, since nearly every table has a row 7. Evidence is cells that the values repeat. Each
// different one weighs as many bytes as it has, and twice that under its column's own name.
const (
	heaviestCell = 8
	enoughWeight = 6
	// shortestText is the least that is looked for inside a value which cannot be taken apart.
	shortestText = 4
	// These bound how much of one value is compared.
	maxLeaves, maxDepth = 500, 6
)

// leaf is the whole of a value, or one of its members at any depth.
type leaf struct {
	member string
	value  gjson.Result
	listed bool // it is within an array
}

// isItem reports whether the leaf is an item of a value that is a list of bare ids or the like.
func (l leaf) isItem() bool { return l.listed && l.member == "" && l.value.Type != gjson.JSON }

// addLeaves takes a value apart. It sees through Java's classes, fastjson's marks and JSON that was encoded twice.
func (s *specimen) addLeaves(l leaf, depth int) {
	l.value, _ = cutClass(l.value)
	if len(s.leaves) == maxLeaves || depth > maxDepth || l.value.Type == gjson.Null {
		return
	}
	s.leaves = append(s.leaves, l)
	if inner := codec.WithoutMarks(l.value.Str); isJSON(inner) && (s.hash || gjson.Parse(inner).Type == gjson.JSON) {
		s.addLeaves(leaf{l.member, gjson.Parse(inner), l.listed}, depth+1)
	}
	switch {
	case l.value.IsArray():
		items := l.value.Array()
		if !l.listed {
			s.longest = max(s.longest, len(items))
		}
		for _, item := range head(items, longestList) {
			s.addLeaves(leaf{l.member, item, true}, depth+1)
		}
	case l.value.IsObject():
		for name, member := range l.value.All() {
			s.addLeaves(leaf{name.Str, member, l.listed}, depth+1)
		}
	}
}

func (s *specimen) isStructured() bool { return s.hash || len(s.leaves) > 1 }

func (s *specimen) isIDList() bool { return slices.ContainsFunc(s.leaves, leaf.isItem) }

// isListOf reports whether a value is mostly a list of a table's rows, with or without an object round it.
func (s *specimen) isListOf(t *table) bool {
	return most(only(s.leaves, func(l leaf) bool { return t.column(l.member) != nil }), func(l leaf) bool { return l.listed })
}

// byColumn returns the leaves that are named after each column. The items of a bare list count as those of the given one.
func (t *table) byColumn(s *specimen, items *column) map[*column][]leaf {
	own := map[*column][]leaf{}
	for _, l := range s.leaves {
		if l.isItem() {
			own[items] = append(own[items], l)
		} else if l.member != "" {
			own[t.column(l.member)] = append(own[t.column(l.member)], l)
		}
	}
	return own
}

// isCell reports whether a leaf equals the column in some row.
func (c *column) isCell(l leaf, rows []object) bool {
	return slices.ContainsFunc(rows, func(row object) bool { return row[c.Name].Type != gjson.Null && c.same(l.value, row[c.Name]) })
}

// evidence is how far some entries agree with their rows under one placement.
type evidence struct {
	found, of    int      // sampled keys that have rows, and that were looked up
	agreed       []string // the columns that agree in at least two thirds of the entries that have rows
	weight       int
	hasText      bool // one of those columns is text, which agrees by chance less often than numbers and times
	contradicted bool // most entries say themselves that they are of other rows
}

// trial is the rows that each specimen has in a table, and how to compare them.
type trial struct {
	specimens []*specimen
	rows      [][]object
	key       []string // the columns that the rows were found by, whose agreement proves nothing
	items     *column  // what the items of a bare list would be
	// vouched says that something else leads to these rows. So a column counts even if it is the same in all.
	vouched bool
}

// weigh compares specimens with their rows.
func (t *table) weigh(tr trial) evidence {
	e := evidence{of: len(tr.specimens)}
	agreeing, weights := votes[string]{}, map[string]map[string]int{}
	contradicting := 0
	for i, s := range tr.specimens {
		if len(tr.rows[i]) == 0 {
			continue
		}
		e.found++
		own := t.byColumn(s, tr.items)
		if t.contradicts(own, tr.rows[i], tr) {
			contradicting++
			continue
		}
		for at := range t.columns {
			c := &t.columns[at]
			if repeated := c.repeated(s, own[c], tr.rows[i], tr.specimens); len(repeated) > 0 {
				agreeing[c.Name]++
				maps.Copy(repeated, weights[c.Name])
				weights[c.Name] = repeated
			}
		}
	}
	e.contradicted = 2*contradicting > e.found
	for _, c := range t.columns {
		// A column that is the same in every row, such as a status, would agree with any table's.
		varies := len(weights[c.Name]) > 1 || len(tr.specimens) == 1 || tr.vouched
		if agreeing[c.Name] == 0 || 3*agreeing[c.Name] < 2*e.found || !varies || slices.Contains(tr.key, c.Name) {
			continue
		}
		e.agreed, e.hasText = append(e.agreed, c.Name), e.hasText || c.Type == source.Text
		for _, weight := range weights[c.Name] {
			e.weight += weight
		}
	}
	return e
}

// contradicts reports whether an entry has another id than its key's, or lists a row that is not among the key's rows.
func (t *table) contradicts(own map[*column][]leaf, rows []object, tr trial) bool {
	for c, leaves := range own {
		if c == nil || tr.key == nil {
			continue
		}
		leaves = only(leaves, func(l leaf) bool { return l.value.Type != gjson.JSON })
		single, listed := only(leaves, func(l leaf) bool { return !l.listed }), only(leaves, func(l leaf) bool { return l.listed })
		isCell := func(l leaf) bool { return c.isCell(l, rows) }
		isKey := slices.Contains(tr.key, c.Name)
		switch {
		case slices.ContainsFunc(single, isCell):
		case isKey && len(single) > 0:
			return true
		case (isKey || c == tr.items || t.isPrimary(c.Name)) && len(only(listed, isCell)) < len(listed):
			return true
		}
	}
	return false
}

// repeated returns the weight of each of the column's cells that a specimen has.
func (c *column) repeated(s *specimen, own []leaf, rows []object, all []*specimen) map[string]int {
	weights := map[string]int{}
	for _, l := range own {
		if text := l.value.String(); text != "" && (text != s.id || l.isItem()) && c.isCell(l, rows) {
			weights[text] = 2 * min(len(text), heaviestCell)
		}
	}
	if len(weights) > 0 {
		return weights
	}
	for _, row := range head(rows, longestList) {
		cell := row[c.Name]
		text := cell.String()
		isMember := slices.ContainsFunc(s.leaves, func(l leaf) bool { return !l.listed && c.same(l.value, cell) })
		isWithin := c.Type == source.Text && len(text) >= shortestText && !codec.IsNumber(text) && strings.Contains(s.raw, text)
		// What most entries have within them may be the name of a field.
		isWithin = isWithin && !most(all, func(other *specimen) bool { return strings.Contains(other.raw, text) })
		if text != "" && text != s.id && (isMember || isWithin) {
			weights[text] = min(len(text), heaviestCell)
		}
	}
	return weights
}
