package reads

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// relation is one use of a table, a view, a subquery or a CTE.
type relation struct {
	alias   string
	table   Name     // if it is a table
	columns []string // if it is a query, or the catalog has given them
	selects []*scope // if it is a query: one for each part of a union
	dropped bool     // it is a table that the server left out when it spelled the query out
}

// column is a column of one relation. Its name is in lower case.
type column struct {
	of   *relation
	name string
}

// scope is the names that one SELECT sees.
type scope struct {
	outer     *scope
	relations []*relation
	ctes      map[string]*cte
}

type cte struct {
	columns         []string
	body            tokens
	mayRecurse      bool
	open, recursive bool
}

// parser follows a query's tables, and the equalities between their columns.
type parser struct {
	database string
	view     ViewFunc
	catalog  Catalog // in place of those two, if the query is not spelled out
	err      error

	tables []*relation
	// decides has an edge from a to b if only rows in which b equals a bear on the result.
	decides map[column][]column
	written map[column]string // names, in the server's own case
	timed   bool

	views, functions []Name
	mentions         map[mention]bool
	natural          bool // a join compares columns that it does not name

	// These describe the columns of queries.
	sources  map[column][]column // the columns that one is selected from
	computed map[column]bool     // it is selected from an expression
	ranked   map[column]bool     // by a LIMIT or a window, a row with one value in it bears on rows with others
}

func (p *parser) column(of *relation, name string) column {
	c := column{of, strings.ToLower(name)}
	p.written[c] = name
	return c
}

func (p *parser) link(from, to column) { p.decides[from] = append(p.decides[from], to) }

// query reads a SELECT or a union as a relation. names, if given, replace those of its columns.
func (p *parser) query(ts tokens, outer *scope, names []string) *relation {
	r := &relation{columns: names}
	p.union(ts, outer, r, true)
	return r
}

func (p *parser) union(ts tokens, outer *scope, into *relation, alone bool) {
	if ts.At(0).Is("with") {
		outer = &scope{outer: outer, ctes: map[string]*cte{}}
		ts = readCTEs(ts, outer.ctes)
	}
	parts := ts.Split("union", "intersect", "except")
	alone = alone && len(parts) == 1
	for _, part := range parts {
		if part.At(0).Is("all", "distinct") {
			part = part[1:]
		}
		if part.At(0).Kind == sqltext.Group {
			p.union(part[0].Inner, outer, into, alone)
		} else {
			p.oneSelect(part, outer, into, alone)
		}
	}
	p.limited(ts, into)
}

// readCTEs reads a WITH clause, and returns what follows it.
func readCTEs(ts tokens, into map[string]*cte) tokens {
	mayRecurse := ts.At(1).Is("recursive")
	for ts.At(0).Is("with", ",") {
		as := ts.Find("as")
		if ts.At(as+1).Kind != sqltext.Group {
			break
		}
		label := ts.At(as - 1) // which MariaDB does not quote
		if label.Kind == sqltext.Group {
			label = ts.At(as - 2)
		}
		into[label.Unquoted()] = &cte{columns: quotedNames(ts[as-1].Inner), body: ts[as+1].Inner, mayRecurse: mayRecurse}
		ts = ts[as+2:]
	}
	return ts
}

var (
	// The words that may stand before a select list, and those that start a clause after FROM.
	beforeList = []string{
		"select", "distinct", "straight_join", "high_priority",
		"sql_no_cache", "sql_cache", "sql_small_result", "sql_big_result", "sql_buffer_result",
	}
	clauses = []string{"where", "group", "having", "window", "order", "limit"}
)

func (p *parser) oneSelect(ts tokens, outer *scope, into *relation, alone bool) {
	s := &scope{outer: outer}
	into.selects = append(into.selects, s)
	end := ts.Find(clauses...)
	list, from, rest := ts[:end], tokens(nil), ts[end:]
	if i := list.Find("from"); i < end {
		list, from = ts[:i], ts[i+1:end]
	}
	p.from(from, s)
	if rest.At(0).Is("where") {
		p.condition(rest[1:][:rest[1:].Find(clauses...)], s, s.relations)
	}
	p.expression(list, s)
	p.expression(rest, s)

	list = list.Skip(beforeList...)
	windows := windowsOf(list)
	if list.At(0).Is("on") { // DISTINCT ON keeps one row of each partition
		windows, list = append(windows, slices.Concat(partitionBy, list.At(1).Inner)), list[2:]
	}
	items := list.Split(",")
	if p.catalog != nil {
		items = p.labelled(items, s)
	}
	for i, item := range items {
		label := strconv.Itoa(i) // a subquery's columns have no names
		if last := len(item) - 1; item.At(last - 1).Is("as") {
			label, item = item[last].Unquoted(), item[:last-1]
		}
		if i == len(into.columns) {
			into.columns = append(into.columns, label)
		}
		output := p.column(into, into.columns[i])
		source, ok := p.selected(output, item, s, windows)
		if !ok {
			continue
		}
		p.link(output, source)
		if alone {
			p.link(source, output)
		}
	}
}

// from adds the relations of a FROM clause, or of a part of it in parentheses, to a scope.
func (p *parser) from(ts tokens, s *scope) {
	first, side := len(s.relations), ""
	for _, part := range ts.Split("join", "straight_join", ",") {
		var nextSide string
		for part.At(len(part)-1).Is("left", "right", "full", "anti", "semi", "natural") {
			nextSide, part = cmp.Or(nextSide, strings.ToLower(part[len(part)-1].Text)), part[:len(part)-1]
		}
		joined, on := len(s.relations), part.Find("on", "using")
		p.factor(part[:on], s)
		restricted := s.relations[first:] // an outer join's condition removes no row of the side that it keeps
		switch side {
		case "left", "anti":
			restricted = s.relations[joined:]
		case "right":
			restricted = s.relations[first:joined]
		case "full":
			restricted = nil
		}
		if part.At(on).Is("using") {
			p.joinUsing(quotedNames(part.At(on+1).Inner), s.relations[first:joined], s.relations[joined:], restricted)
		} else if on < len(part) {
			p.condition(part[on+1:], s, restricted)
			p.expression(part[on:], s)
		}
		side = nextSide
	}
}

// factor adds one table, subquery or nest of joins to a scope.
func (p *parser) factor(ts tokens, s *scope) {
	if ts.At(0).Is("lateral") {
		ts = ts[1:]
	}
	var r *relation
	path, rest := cutPath(ts)
	switch first := ts.At(0); {
	case path != nil && p.catalog != nil && rest.At(0).Kind == sqltext.Group: // a function that returns rows
		r = &relation{}
		p.expression(ts[:len(ts)-len(rest)+1], s)
	case path != nil && p.catalog != nil:
		r = p.lookUp(path, s)
	case path != nil:
		r = p.named(path, s)
	case first.Kind == sqltext.Group && isQuery(first.Inner):
		rest = ts[1:].Skip("as")
		r = p.query(first.Inner, s, quotedNames(rest.At(1).Inner))
	case first.Kind == sqltext.Group:
		p.from(first.Inner, s)
		return
	default: // JSON_TABLE, or DUAL
		r = &relation{}
		for _, t := range ts {
			p.expression(t.Inner[:t.Inner.Find("columns")], s)
		}
	}
	if aliases := quotedNames(rest); aliases != nil {
		r.alias = aliases[0]
	}
	s.relations = append(s.relations, r)
}

// named returns a new use of a table, a view or a CTE.
func (p *parser) named(path []string, s *scope) *relation {
	table := Name{Schema: p.database, Table: path[len(path)-1]}
	if len(path) > 1 {
		table.Schema = path[0]
	}
	if s != nil && len(path) == 1 { // the server writes a table with its schema
		r := p.useCTE(table.Table, s)
		r.alias = table.Table
		return r
	}
	r := &relation{table: table}
	definition, err := p.view(table)
	switch {
	case err != nil:
		p.err = err
	case definition != "":
		body := sqltext.Nest(definition, sqltext.FromServer)
		p.views = append(p.views, table)
		p.noteMentions(body)
		r = p.query(body, nil, nil)
	default:
		p.tables = append(p.tables, r)
	}
	r.alias = table.Table
	return r
}

func (p *parser) useCTE(label string, s *scope) *relation {
	for s != nil && s.ctes[label] == nil {
		s = s.outer
	}
	if s == nil {
		p.err = ErrUnreadable
		return &relation{}
	}
	c := s.ctes[label]
	if c.open {
		c.recursive = true
		return &relation{}
	}
	c.open = true
	r := p.query(c.body, s, slices.Clone(c.columns))
	c.open = false
	if c.recursive { // a row then bears on rows with other values
		return &relation{}
	}
	return r
}
