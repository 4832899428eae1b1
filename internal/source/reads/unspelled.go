package reads

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Catalog says what the names in a query stand for. A Name with no Schema is as the query has it.
type Catalog interface {
	// Relation returns a table or, with its definition, a view.
	Relation(written Name) (found Name, columns []string, definition string, err error)
	// Function returns a function's name if it is a stored one that may read tables, and whether its result can change by itself.
	Function(written Name) (stored Name, timed bool, err error)
}

// AnalyzeUnspelled is Analyze for a valid query of PostgreSQL's, as its user wrote it. Its errors are the catalog's.
func AnalyzeUnspelled(query string, idColumns []string, catalog Catalog) (Result, error) {
	p := newParser()
	p.catalog = catalog
	return p.result(p.unspelled(query, nil), idColumns)
}

func (p *parser) unspelled(query string, columns []string) *relation {
	ts := quoteNames(sqltext.Nest(query, sqltext.Postgres))
	p.noteMentions(ts)
	return p.query(ts, nil, slices.Clone(columns))
}

func word(text string) sqltext.Token { return sqltext.Token{Text: text} }

func quoted(name string) sqltext.Token {
	return sqltext.Token{Kind: sqltext.Name, Text: `"` + strings.ReplaceAll(name, `"`, `""`) + `"`}
}

var partitionBy = tokens{word("partition"), word("by")}

// quoteNames puts every name in quotes, and leaves the keywords that the parser goes by, with no others that it could take for them.
func quoteNames(ts tokens) (out tokens) {
	for i, t := range ts {
		before, after, text := ts.At(i-1), ts.At(i+1), strings.ToLower(t.Text)
		switch {
		case t.Kind == sqltext.Group:
			t.Inner = quoteNames(t.Inner)
		case t.Is(";"):
			continue
		case t.Kind != sqltext.Word || unicode.IsDigit(rune(text[0])):
		case before.Is("."):
			t = quoted(text)
		case t.Is("inner", "outer", "cross", "only"), t.Is("group") && before.Is("within"), t.Is("from") && before.Is("distinct"),
			t.Is("materialized") && after.Kind == sqltext.Group, t.Is("not") && after.Is("materialized"):
			continue
		case t.Is("offset", "fetch"):
			t = word("limit")
		case t.Is("table"):
			out, t = append(out, word("select"), sqltext.Token{Kind: sqltext.Sign, Text: Star}), word("from")
		case t.Is("partition") && after.Is("by"), t.Is("by") && before.Is("partition"), t.Is("over") && before.Kind == sqltext.Group,
			t.Is("recursive") && before.Is("with"), t.Is("values") && i == 0 && after.Kind == sqltext.Group:
		case !sqltext.Reserved(text), before.Is("as") && after.Kind != sqltext.Group:
			t = quoted(text)
		}
		out = append(out, t)
	}
	return out
}

func nameOf(path []string) Name {
	if len(path) == 1 {
		return Name{Table: path[0]}
	}
	return Name{Schema: path[len(path)-2], Table: path[len(path)-1]}
}

// lookUp returns a new use of a table, a view or a CTE.
func (p *parser) lookUp(path []string, s *scope) (r *relation) {
	written := nameOf(path)
	defer func() { r.alias = written.Table }()
	for at := s; at != nil && written.Schema == ""; at = at.outer {
		if c := at.ctes[written.Table]; c != nil && (!c.open || c.mayRecurse) { // or else it reads the table of its own name
			return p.useCTE(written.Table, at)
		}
	}
	found, columns, definition, err := p.catalog.Relation(written)
	p.err = cmp.Or(p.err, err)
	if definition != "" {
		p.views = append(p.views, found)
		return p.unspelled(definition, columns)
	}
	r = &relation{table: found, columns: columns}
	p.tables = append(p.tables, r)
	return r
}

func (p *parser) lookUpFunction(written Name) {
	stored, timed, err := p.catalog.Function(written)
	p.err, p.timed = cmp.Or(p.err, err), p.timed || timed
	if stored != (Name{}) {
		p.functions = append(p.functions, stored)
	}
}

// findColumn returns the column that an expression is, if it is no more than that or its text.
func (p *parser) findColumn(ts tokens, s *scope) (column, bool) {
	if last := len(ts) - 1; ts.At(last-1).Is("::") && ts[last].Is(`"text"`) {
		ts = bare(ts[:last-1])
	}
	path, rest := cutPath(ts)
	if path == nil || len(rest) > 0 {
		return column{}, false
	}
	name := nameOf(path)
	for ; s != nil; s = s.outer {
		if r := holding(s.relations, name.Schema, name.Table); r != nil {
			return p.column(r, name.Table), true
		}
	}
	return column{}, false
}

// holding returns the relation of an alias or, if that is "", the first that has a column.
func holding(relations []*relation, alias, column string) *relation {
	for _, r := range relations {
		if alias != "" && r.alias == alias || alias == "" && slices.Contains(r.columns, column) {
			return r
		}
	}
	return nil
}

// joinUsing links the columns that the two sides of a join share by name.
func (p *parser) joinUsing(names []string, left, right, restricted []*relation) {
	for _, name := range names {
		a, b := holding(left, "", name), holding(right, "", name)
		if a != nil && slices.Contains(restricted, b) {
			p.link(p.column(a, name), p.column(b, name))
		}
		if b != nil && slices.Contains(restricted, a) {
			p.link(p.column(b, name), p.column(a, name))
		}
	}
}

// labelled returns the items of a select list with their stars spelled out, and each with its AS.
func (p *parser) labelled(items []tokens, s *scope) (all []tokens) {
	for _, item := range items {
		last := len(item) - 1
		path, rest := cutPath(item)
		switch {
		case len(rest) == 1 && rest[0].Is(Star):
			all = append(all, p.starred(path, s)...)
		case item.At(last - 1).Is("as"):
			all = append(all, item)
		case last > 0 && item[last].Kind == sqltext.Name && item[last-1].Kind != sqltext.Sign:
			all = append(all, slices.Concat(item[:last], tokens{word("as")}, item[last:]))
		case path != nil && (len(rest) == 0 || rest[0].Is("::")):
			all = append(all, slices.Concat(item, tokens{word("as"), quoted(path[len(path)-1])}))
		default:
			all = append(all, item)
		}
	}
	return all
}

// starred returns an item for each column of the relation that a path names, or of all.
func (p *parser) starred(path []string, s *scope) (items []tokens) {
	for i, r := range s.relations {
		if path != nil && r.alias != path[len(path)-1] {
			continue
		}
		r.alias = cmp.Or(r.alias, strconv.Itoa(i)) // a subquery need have none
		p.mentionAll(r)
		for _, name := range r.columns {
			isTaken := func(item tokens) bool { return item[len(item)-1].Unquoted() == name } // as by JOIN … USING
			if !slices.ContainsFunc(items, isTaken) {
				items = append(items, tokens{quoted(r.alias), word("."), quoted(name), word("as"), quoted(name)})
			}
		}
	}
	return items
}

// noteWholeRows finds the relations whose rows some expressions take whole, as to_jsonb(p) and to_jsonb(p.*) do.
func (p *parser) noteWholeRows(ts tokens, s *scope) {
	for i, t := range ts {
		if t.Kind != sqltext.Name || ts.At(i+1).Is(".") && !ts.At(i+2).Is(Star) {
			continue
		}
		for at := s; at != nil; at = at.outer {
			if r := holding(at.relations, t.Unquoted(), ""); r != nil {
				p.mentionAll(r)
			}
		}
	}
}

func (p *parser) mentionAll(r *relation) {
	for _, name := range r.columns {
		p.mentions[mention{of: strings.ToLower(r.alias), name: strings.ToLower(name)}] = true
	}
}
