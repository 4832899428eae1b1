package sqldb

import (
	"bytes"
	"math"
	"slices"
	"strings"
)

// condition is a WHERE clause in the making. Unless the dialect ComparesRows, it compares one column at a time: over a
// derived table, some servers answer (a, b) > (?, ?), or even (a, b) IN (…), by reading every row.
type condition struct {
	strings.Builder
	dialect Dialect
	args    []any
}

// value adds the placeholder of a part's cell.
func (w *condition) value(p part, c cell) {
	arg := p.kind.Arg(string(c.text))
	if _, huge := arg.(uint64); huge && !p.canHold(string(c.text)) { // the end of a range, beyond any value
		arg = int64(math.MaxInt64)
	}
	w.args = append(w.args, arg)
	w.WriteString(w.dialect.Placeholder(len(w.args)))
}

// compare adds "column op ?".
func (w *condition) compare(p part, op string, c cell) {
	w.WriteString(p.name + " " + op + " ")
	w.value(p, c)
}

func (w *condition) equal(p part, c cell) {
	if c.null {
		w.WriteString(p.name + " IS NULL")
	} else {
		w.compare(p, "=", c)
	}
}

// among selects the rows with one of the ids. Neighbours that differ only in their last part share a list.
func (w *condition) among(k *key, ids []string) {
	last := len(k.parts) - 1
	var listing []cell // the first id of the list that is open
	for i, id := range ids {
		row, _ := k.cells(id)
		if listing != nil && !row[last].null && slices.EqualFunc(listing[:last], row[:last], sameCell) {
			w.WriteString(",")
			w.value(k.parts[last], row[last])
			continue
		}
		if listing != nil {
			w.WriteString(")")
		}
		if i > 0 {
			w.WriteString(" OR ")
		}
		for j, p := range k.parts[:last] {
			w.equal(p, row[j])
			w.WriteString(" AND ")
		}
		if row[last].null {
			listing = nil
			w.equal(k.parts[last], row[last])
		} else {
			listing = row
			w.WriteString(k.parts[last].name + " IN (")
			w.value(k.parts[last], row[last])
		}
	}
	if listing != nil {
		w.WriteString(")")
	}
}

func sameCell(a, b cell) bool { return a.null == b.null && bytes.Equal(a.text, b.text) }

// matches is true of the rows that the server takes to have an id, and false of the others, even with a NULL.
func (w *condition) matches(k *key, id string) {
	row, _ := k.cells(id)
	for i, p := range k.parts {
		if i > 0 {
			w.WriteString(" AND ")
		}
		w.compare(p, w.dialect.Spelling().Same, row[i])
	}
}

// above selects the rows whose id sorts after one. NULL sorts first.
func (w *condition) above(k *key, id string) {
	if w.dialect.Spelling().ComparesRows {
		w.compareRows(k, ">", id)
		return
	}
	w.inOrder(k, id, func(p part, c cell, _ bool) {
		if c.null {
			w.WriteString(p.name + " IS NOT NULL")
		} else {
			w.compare(p, ">", c)
		}
	})
}

// atMost selects the rows that above leaves.
func (w *condition) atMost(k *key, id string) {
	if w.dialect.Spelling().ComparesRows {
		w.compareRows(k, "<=", id)
		return
	}
	w.inOrder(k, id, func(p part, c cell, last bool) {
		op := "<"
		if last {
			op = "<="
		}
		switch {
		case c.null && last:
			w.equal(p, c)
		case c.null:
			w.WriteString("FALSE")
		case len(k.parts) == 1: // a NULL is then no id at all
			w.compare(p, op, c)
		default:
			w.WriteString(p.name + " IS NULL OR ")
			w.compare(p, op, c)
		}
	})
}

// inOrder writes (a decides OR a = ? AND (b decides)), for any number of parts.
func (w *condition) inOrder(k *key, id string, decides func(p part, c cell, last bool)) {
	row, _ := k.cells(id)
	if len(k.parts) == 1 {
		decides(k.parts[0], row[0], true)
		return
	}
	for n, i := range k.order {
		last := n == len(k.order)-1
		w.WriteString("(")
		decides(k.parts[i], row[i], last)
		if !last {
			w.WriteString(" OR ")
			w.equal(k.parts[i], row[i])
			w.WriteString(" AND ")
		}
	}
	w.WriteString(strings.Repeat(")", len(k.order)))
}

// compareRows adds (a, b) op (?, ?).
func (w *condition) compareRows(k *key, op, id string) {
	row, _ := k.cells(id)
	names := make([]string, len(k.order))
	for n, i := range k.order {
		names[n] = k.parts[i].name
	}
	w.WriteString("(" + strings.Join(names, ", ") + ") " + op + " (")
	for n, i := range k.order {
		if n > 0 {
			w.WriteString(", ")
		}
		w.value(k.parts[i], row[i])
	}
	w.WriteString(")")
}
