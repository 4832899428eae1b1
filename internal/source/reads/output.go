package reads

import (
	"slices"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// selected records what one column of a SELECT is made of. windows are those of the whole SELECT.
func (p *parser) selected(output column, item tokens, s *scope, windows []tokens) (source column, ok bool) {
	source, ok = p.resolve(item, s)
	if ok {
		p.sources[output] = append(p.sources[output], source)
	} else {
		item.Walk(func(ts tokens) { p.computed[output] = p.computed[output] || quotedNames(ts) != nil }) // a constant has none
	}
	for _, window := range windows {
		p.ranked[output] = p.ranked[output] || !ok || !p.partitions(window, s, source)
	}
	return source, ok
}

// windowsOf returns what follows each OVER in some expressions, outside their subqueries. A named window is empty.
func windowsOf(ts tokens) (windows []tokens) {
	for i, t := range ts {
		if t.Is("over") {
			windows = append(windows, ts.At(i+1).Inner)
		}
		if t.Kind == sqltext.Group && !isQuery(t.Inner) {
			windows = append(windows, windowsOf(t.Inner)...)
		}
	}
	return windows
}

// partitions reports whether a window holds only rows that agree in a column.
func (p *parser) partitions(window tokens, s *scope, by column) bool {
	if !window.At(0).Is("partition") {
		return false
	}
	return slices.ContainsFunc(window[2:window.Find("order", "rows", "range")].Split(","), func(key tokens) bool {
		c, ok := p.resolve(key, s)
		return ok && c == by
	})
}

// limited records a query's LIMIT, unless it is the LIMIT 0 under which MySQL is asked to spell the query out.
func (p *parser) limited(ts tokens, query *relation) {
	clause := ts[ts.Find("limit"):]
	limitZero := len(clause) == 2 && clause[1].Is("0")
	if len(clause) >= 2 && !limitZero {
		for _, name := range query.columns {
			p.ranked[p.column(query, name)] = true
		}
	}
}

// isComputed reports whether a column of a query comes from an expression, rather than from a table's column.
func (p *parser) isComputed(c column) bool {
	return p.computed[c] || slices.ContainsFunc(p.sources[c], p.isComputed)
}

func (p *parser) anyRanked(columns []column) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return p.ranked[c] })
}
