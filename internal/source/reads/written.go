package reads

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Named returns the tables and views in the FROM clauses of a query as its user wrote it.
func Named(query, database string) (names []Name) {
	written := sqltext.Nest(query, sqltext.FromUser)
	ctes := map[string]bool{}
	var paths [][]string
	written.Walk(func(ts tokens) {
		for i, t := range ts {
			if t.Is("as") && ts.At(i+1).Kind == sqltext.Group {
				ctes[ts.At(i-1).Unquoted()], ctes[ts.At(i-2).Unquoted()] = true, true // it may have a list of columns
			}
		}
		if ts.Has("select") {
			paths = append(paths, pathsInFrom(ts, false)...)
		}
	})
	for _, path := range paths {
		switch {
		case len(path) > 1:
			names = append(names, Name{Schema: path[0], Table: path[1]})
		case !ctes[path[0]]:
			names = append(names, Name{Schema: database, Table: path[0]})
		}
	}
	return names
}

// pathsInFrom reads some SELECTs, less their subqueries, or joins in parentheses.
func pathsInFrom(ts tokens, inFrom bool) (paths [][]string) {
	for i := range ts {
		before := ts.At(i - 1)
		if ts.At(i-2).Is("for", ".") { // an index hint, or a column that is named like a keyword
			before = sqltext.Token{}
		}
		inFrom = before.Is("from") || inFrom && !before.Is("select") && !before.Is(clauses...)
		startsTable := inFrom && (i == 0 || before.Is("from", "join", "straight_join", ","))
		switch path, rest := ts[i:].CutPath(); {
		case !startsTable, ts[i].Is("dual", "lateral"):
		case ts[i].Kind == sqltext.Group && !isQuery(ts[i].Inner):
			paths = append(paths, pathsInFrom(ts[i].Inner, true)...)
		case path != nil && rest.At(0).Kind != sqltext.Group: // which would make it a call
			paths = append(paths, path)
		}
	}
	return paths
}

// addDropped adds what only the user's text has. MySQL leaves out the views that it has merged, and a condition that it
// has already evaluated.
func (p *parser) addDropped(query string) {
	written := sqltext.Nest(query, sqltext.FromUser)
	written.Walk(func(ts tokens) { p.timed = p.timed || callsClock(ts, true) })
	p.noteMentions(written)
	for _, name := range Named(query, p.database) {
		p.addIfNew(name)
	}
}

func (p *parser) addIfNew(name Name) {
	known := p.tables
	p.named([]string{name.Schema, name.Table}, nil)
	for _, r := range slices.Clone(p.tables[len(known):]) {
		same := func(k *relation) bool {
			return strings.EqualFold(k.table.Schema, r.table.Schema) && strings.EqualFold(k.table.Table, r.table.Table)
		}
		if !slices.ContainsFunc(known, same) {
			r.dropped = true
			known = append(known, r)
		}
	}
	p.tables = known
}

// mention is a name that may be a column's, and the name before its dot, if it has one. Both are in lower case.
type mention struct{ of, name string }

// noteMentions takes every name in some SQL for a column's. That errs only towards too many, whatever the syntax.
func (p *parser) noteMentions(sql tokens) {
	sql.Walk(func(ts tokens) {
		for i, t := range ts {
			p.natural = p.natural || t.Is("natural")
			isName := t.Kind == sqltext.Name || t.Kind == sqltext.Word
			if !isName || ts.At(i+1).Is(".") || ts.At(i-1).Is("as") {
				continue
			}
			m := mention{name: strings.ToLower(t.Unquoted())}
			if ts.At(i - 1).Is(".") {
				m.of = strings.ToLower(ts.At(i - 2).Unquoted())
			}
			p.mentions[m] = true
		}
	})
}

// mentioned returns the names that may be of a table's columns: all but those that are said to be another table's.
func (p *parser) mentioned(r *relation) (names []string) {
	for m := range p.mentions {
		goesBy := func(other *relation) bool { return strings.EqualFold(other.alias, m.of) }
		if goesBy(r) || strings.EqualFold(r.table.Table, m.of) || !slices.ContainsFunc(p.tables, goesBy) {
			names = append(names, m.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// noteCall records the stored function whose name some tokens end in.
func (p *parser) noteCall(ts tokens) {
	var schema string
	last := len(ts) - 1
	if ts.At(last - 1).Is(".") {
		schema = ts.At(last - 2).Unquoted()
	}
	if p.catalog != nil {
		p.lookUpFunction(Name{Schema: schema, Table: ts[last].Unquoted()})
		return
	}
	p.functions = append(p.functions, Name{Schema: cmp.Or(schema, p.database), Table: ts[last].Unquoted()})
}
