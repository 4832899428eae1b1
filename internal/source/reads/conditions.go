package reads

import (
	"slices"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// expression reads the subqueries of some expressions, and notes the calls that depend on more than tables.
func (p *parser) expression(ts tokens, s *scope) {
	p.timed = p.timed || callsClock(ts, p.catalog == nil)
	if p.catalog != nil {
		p.noteWholeRows(ts, s)
	}
	for i, t := range ts {
		if t.Kind != sqltext.Group {
			continue
		}
		if ts.At(i-1).Kind == sqltext.Name { // MySQL puts only a stored function's name in quotes
			p.noteCall(ts[:i])
		}
		if isQuery(t.Inner) {
			p.membership(ts[:i], p.query(t.Inner, s, nil), s)
		} else {
			p.expression(t.Inner, s)
		}
	}
}

// membership links a column to a subquery's, if what stands before the subquery is "column IN".
func (p *parser) membership(before tokens, subquery *relation, s *scope) {
	last := len(before) - 1
	if !before.At(last).Is("in") || len(subquery.columns) != 1 {
		return
	}
	operands := before[:last].Split("where", "and", "or", ",")
	if c, ok := p.resolve(operands[len(operands)-1], s); ok {
		p.link(c, p.column(subquery, subquery.columns[0]))
	}
}

// condition links the columns that a condition makes equal. It removes rows only of the restricted relations.
func (p *parser) condition(ts tokens, s *scope, restricted []*relation) {
	ts = bare(ts)
	var sides []tokens
	switch {
	case ts.Has("or", "xor", "case") || isQuery(ts):
	case ts.Has("and"):
		for _, part := range ts.Split("and") {
			p.condition(part, s, restricted)
		}
	case ts.At(0).Is("multiple") && ts.At(1).Is("equal"):
		sides = ts.At(2).Inner.Split(",")
	default:
		sides = ts.Split("=", "<=>")
	}
	for _, left := range sides {
		for _, right := range sides {
			a, isColumn := p.resolve(left, s)
			b, alsoColumn := p.resolve(right, s)
			if isColumn && alsoColumn && a != b && within(restricted, func(r *relation) bool { return r == b.of }) != nil {
				p.link(a, b)
			}
		}
	}
}

// resolve returns the column that an expression is, if it is nothing more.
func (p *parser) resolve(ts tokens, s *scope) (column, bool) {
	ts = bare(ts)
	if p.catalog != nil {
		return p.findColumn(ts, s)
	}
	if inner := ts.At(1).Inner; len(ts) == 2 && ts[0].Is("convert") && inner.Has("using") { // between character sets
		ts = inner[:inner.Find("using")]
	}
	path, rest := cutPath(ts)
	if len(path) < 2 || len(rest) > 0 {
		return column{}, false
	}
	alias, name := path[len(path)-2], path[len(path)-1]
	for ; s != nil; s = s.outer {
		r := within(s.relations, func(r *relation) bool { return r.alias == alias && r.table.Schema == path[0] })
		if r == nil || len(path) == 2 {
			r = within(s.relations, func(r *relation) bool { return r.alias == alias })
		}
		if r != nil {
			return p.column(r, name), true
		}
	}
	return column{}, false
}

// within finds a relation among some, or else inside them: MariaDB writes a view's column as that of the view's table.
func within(relations []*relation, wanted func(*relation) bool) *relation {
	if i := slices.IndexFunc(relations, wanted); i >= 0 {
		return relations[i]
	}
	for _, r := range relations {
		for _, s := range r.selects {
			if found := within(s.relations, wanted); found != nil {
				return found
			}
		}
	}
	return nil
}
