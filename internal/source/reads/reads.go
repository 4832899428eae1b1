// Package reads finds which tables a query reads, and how their rows lead to the query's ids. The server has accepted the
// query, and only its tables and equalities matter, so that takes far less than a parser of SQL. MySQL writes a query back with
// every name in quotes and every column after its table. PostgreSQL does not, so unspelled.go finds the names there.
package reads

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Name is a table's or a view's.
type Name struct{ Schema, Table string }

// Use is one mention of a table. A self-join has two.
type Use struct {
	Name
	// Parts has, for each part of the key, the columns that hold it: a row bears only on the ids with that value there.
	Parts [][]string
	Join  *Join // if it lacks a part, and is one join away from a table that has them all

	// Mentioned has, in lower case, the name of each column that the query reads there, among other words.
	Mentioned []string
	Unsure    bool // it may read other columns too
}

// IDColumns returns a column for each part of the key, or nil unless the table holds them all.
func (u Use) IDColumns() (columns []string) {
	for _, names := range u.Parts {
		if names == nil {
			return nil
		}
		columns = append(columns, names[0])
	}
	return columns
}

// HoldsID reports whether a row bears on one id alone.
func (u Use) HoldsID() bool { return u.IDColumns() != nil }

// FirstPart returns the index of the first part of the key that the table holds, or -1.
func (u Use) FirstPart() int {
	return slices.IndexFunc(u.Parts, func(names []string) bool { return names != nil })
}

// Join says that a row bears on the IDColumns of those rows of Table whose On equals its Column.
type Join struct {
	Column    string
	Table     Name
	On        string
	IDColumns []string
}

// Result is what a query reads.
type Result struct {
	Uses       []Use
	Views      []Name
	Functions  []Name // the stored ones
	Timed      bool   // it reads the clock, chance, a variable or a stored function
	Ranked     bool   // a LIMIT or a window function lets a row bear on other ids than its Use says
	ComputedID bool   // a part of its id is an expression, and so in no table
}

// ViewFunc returns the definition of a view as the server writes it, and "" for any other name.
type ViewFunc func(Name) (string, error)

// Query is a keyspace's query.
type Query struct {
	Written   string // by the user
	Rewritten string // by the server: a SELECT of all its columns, or a statement whose first CTE it is
	InCTE     bool
	Database  string // of the tables that name none
	IDColumns []string
}

// ErrUnreadable says that the server wrote the query in a way that this package does not know.
var ErrUnreadable = errors.New("the server did not spell the query out")

// Analyze returns what a query reads. Its other errors are those of view.
func Analyze(q Query, view ViewFunc) (Result, error) {
	ts := sqltext.Nest(q.Rewritten, sqltext.FromServer)
	if q.InCTE {
		ts = ts.At(ts.Find("as") + 1).Inner
	}
	if !isQuery(ts) {
		return Result{}, ErrUnreadable
	}
	p := newParser()
	p.database, p.view = q.Database, view
	query := p.query(ts, nil, nil)
	p.noteMentions(ts)
	p.addDropped(q.Written)
	return p.result(query, q.IDColumns)
}

func newParser() *parser {
	return &parser{
		decides: map[column][]column{}, written: map[column]string{},
		sources: map[column][]column{}, computed: map[column]bool{}, ranked: map[column]bool{}, mentions: map[mention]bool{},
	}
}

// result says what a query that has been read does with its tables.
func (p *parser) result(query *relation, idColumns []string) (Result, error) {
	ids := make([]column, len(idColumns))
	for i, name := range idColumns {
		ids[i] = p.column(query, name)
	}
	tied := make([][]column, len(ids))
	for i, id := range ids {
		tied[i] = p.reach(id)
	}
	result := Result{
		Views: p.views, Functions: p.functions, Timed: p.timed || p.functions != nil,
		Ranked: slices.ContainsFunc(tied, p.anyRanked), ComputedID: slices.ContainsFunc(ids, p.isComputed),
	}
	for _, r := range p.tables {
		use := p.use(r, tied)
		use.Mentioned, use.Unsure = p.mentioned(r), r.dropped || p.natural || p.functions != nil
		if len(ids) > 0 && !use.HoldsID() {
			var through []column
			use.Join, through = p.joinTo(r, tied)
			result.Ranked = result.Ranked || p.anyRanked(through)
		}
		result.Uses = append(result.Uses, use)
	}
	return result, p.err
}

// use describes a table by the columns that are tied to each part of the key.
func (p *parser) use(r *relation, tied [][]column) Use {
	use := Use{Name: r.table}
	for _, columns := range tied {
		use.Parts = append(use.Parts, p.namesIn(r, columns))
	}
	return use
}

// reach returns the columns that one decides, nearest first.
func (p *parser) reach(from column) []column {
	found, seen := []column{from}, map[column]bool{from: true}
	for i := 0; i < len(found); i++ {
		for _, next := range p.decides[found[i]] {
			if !seen[next] {
				found, seen[next] = append(found, next), true
			}
		}
	}
	return found
}

func (p *parser) namesIn(r *relation, columns []column) (names []string) {
	for _, c := range columns {
		if c.of == r {
			names = append(names, p.written[c])
		}
	}
	return names
}

// joinTo finds an equality between a table and another that holds the id, and the columns that it decides.
func (p *parser) joinTo(r *relation, tied [][]column) (*Join, []column) {
	joined := slices.SortedFunc(maps.Keys(p.decides), func(a, b column) int { return cmp.Compare(a.name, b.name) })
	// The key's own columns come last, in reverse: a join on the tenant and a category leads to fewer keys by the category.
	slices.SortStableFunc(joined, func(a, b column) int { return cmp.Compare(partRank(tied, a), partRank(tied, b)) })
	for _, id := range tied[0] {
		main := p.use(id.of, tied)
		if main.Name == (Name{}) || !main.HoldsID() {
			continue
		}
		for _, on := range joined {
			if on.of != id.of {
				continue
			}
			through := p.reach(on)
			if names := p.namesIn(r, through); names != nil {
				return &Join{Column: names[0], Table: main.Name, On: p.written[on], IDColumns: main.IDColumns()}, through
			}
		}
	}
	return nil, nil
}

// partRank counts the part that a column holds from the key's end, and is 0 if it holds none.
func partRank(tied [][]column, c column) int {
	i := slices.IndexFunc(tied, func(columns []column) bool { return slices.Contains(columns, c) })
	if i < 0 {
		return 0
	}
	return len(tied) - i
}

// callsClock reports whether some expressions, outside their parentheses, can change while no table does.
// variables says that @ marks one.
func callsClock(ts tokens, variables bool) bool {
	for i, t := range ts {
		arguments := ts.At(i + 1)
		called := arguments.Kind == sqltext.Group
		switch {
		case ts.At(i - 1).Is("."):
		case t.Is("@") && variables, t.Is("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp", "utc_date", "utc_time", "utc_timestamp"),
			called && t.Is("now", "curdate", "curtime", "sysdate", "rand", "random_bytes", "uuid", "uuid_short", "sys_guid", "connection_id"),
			called && t.Is("unix_timestamp") && len(arguments.Inner) == 0:
			return true
		}
	}
	return false
}
