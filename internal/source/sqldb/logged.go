package sqldb

import "github.com/cache-stoker/stoker/internal/source"

// Cell is one column of a row, as a query gives it. RowOf takes those that a feed makes from its log, and ReadCells
// yields only their Text and Null.
type Cell struct {
	Name   string // in the query's result, if the table decides that
	Kind   Kind   // of its column's Type
	Text   string // an instant is in UTC
	Number string // what the Number of its Type would give, if that has one
	Null   bool
}

// RowOf encodes such a row just as a query's. It reports false unless that gives a value, and needs nothing from the server.
func (tb *Table) RowOf(cells []Cell) (source.Row, bool) {
	l := tb.known.Load()
	if l == nil || len(cells) != len(l.columns) {
		return source.Row{}, false
	}
	row := make([]cell, 2*len(cells)) // with room for the numbers
	for i, c := range l.columns {
		if !c.takes(cells[i]) {
			return source.Row{}, false
		}
		row[i] = cell{text: []byte(cells[i].Text), null: cells[i].Null}
		if c.number >= 0 {
			row[c.number].text = []byte(cells[i].Number)
		}
	}
	c := newCollector(1, admitAll)
	c.layout = l
	if err := c.add(row); err != nil || len(c.groups) == 0 {
		return source.Row{}, false
	}
	encoded := l.row(&c.groups[0])
	return encoded, encoded.Outcome == source.Found
}

// takes reports whether a column can encode a cell. It is as the last query found it, so the cell has to be like it. Otherwise:
//  1. a query finds an INT, which ALTER TABLE then makes a VARCHAR, or moves;
//  2. no key is loaded for a while, and the app caches a row that has NULL there;
//  3. an UPDATE sets some text, and we write it without quotes, or under another column's name.
func (c column) takes(v Cell) bool {
	onSessionClock := c.Instant && c.Kind != utcTime
	switch {
	case v.Name != "" && v.Name != c.name:
		return false
	case v.Null:
		return true
	case onSessionClock:
		return false
	case v.Number != "" && c.number < 0, v.Number == "" && (c.Number != "" || c.Mend != nil):
		return false
	case c.format != "":
		return v.Kind == Binary
	case c.Kind == Boolean:
		return v.Kind == Integer
	case c.Kind == JSON:
		return v.Kind == JSON || v.Kind == Text || v.Kind == Binary
	case c.Kind == utcTime:
		return v.Kind == DateTime
	default:
		return v.Kind == c.Kind
	}
}
