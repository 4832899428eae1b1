package sqldb

import "github.com/cache-stoker/stoker/internal/source"

// Cell is one column of a row that a log of changes holds, as the keyspace's query would give it.
type Cell struct {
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
		onSessionClock := c.Instant && c.Kind != utcTime
		if !cells[i].Null && (onSessionClock || c.selectedTwice() && c.number < 0) {
			return source.Row{}, false
		}
		row[i] = cell{text: []byte(cells[i].Text), null: cells[i].Null}
		if c.number >= 0 {
			row[c.number].text = []byte(cells[i].Number)
		}
	}
	c := newCollector(1, func([]byte) (bool, error) { return true, nil })
	c.layout = l
	if err := c.add(row); err != nil || len(c.groups) == 0 {
		return source.Row{}, false
	}
	encoded := l.row(&c.groups[0])
	return encoded, encoded.Outcome == source.Found
}
