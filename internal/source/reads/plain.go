package reads

import (
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Star stands for all of a table's columns.
const Star = "*"

// Plain is what a query selects, if it is no more than "SELECT a, b AS c FROM t". A keyword, such as NULL or DISTINCT, passes
// for a column's name until Places looks for it.
type Plain []string

// All reports whether the query is "SELECT * FROM t", so that the table names and orders its columns.
func (p Plain) All() bool { return len(p) == 1 && p[0] == Star }

// Places returns where each selected column is among a table's, or nil if one is not there.
func (p Plain) Places(columns []string) (places []int) {
	for _, name := range p {
		found := len(places)
		for i, column := range columns {
			if p.All() || strings.EqualFold(column, name) {
				places = append(places, i)
			}
		}
		if len(places) == found {
			return nil
		}
	}
	return places
}

// PlainColumns returns nil for any other query.
func PlainColumns(query string, syntax sqltext.Syntax) (columns Plain) {
	ts := sqltext.Nest(query, syntax)
	from := ts.Find("from")
	if !ts.At(0).Is("select") || from == len(ts) || syntax == sqltext.Postgres && slices.ContainsFunc(ts, isOtherKeyword) {
		return nil
	}
	if table, rest := ts[from+1:].CutPath(); table == nil || !isAlias(rest) {
		return nil
	}
	for _, item := range ts[1:from].Split(",") {
		path, rest := item.CutPath()
		switch {
		case len(rest) == 1 && rest[0].Is(Star):
			columns = append(columns, Star)
		case path == nil, !isAlias(rest):
			return nil
		case syntax != sqltext.Postgres && strings.HasPrefix(item[0].Text, `"`): // which is a string in most of MySQL's modes
			return nil
		default:
			columns = append(columns, path[len(path)-1])
		}
	}
	return columns
}

// isOtherKeyword is true of PostgreSQL's words that could pass for a name or an alias, as in "FROM ONLY t" and "a NOTNULL".
func isOtherKeyword(t sqltext.Token) bool {
	return t.Kind == sqltext.Word && !t.Is("select", "as", "from") && sqltext.Reserved(strings.ToLower(t.Text))
}

// isAlias is also true of no tokens.
func isAlias(ts tokens) bool {
	ts = ts.Skip("as")
	return len(ts) == 0 || len(ts) == 1 && (ts[0].Kind == sqltext.Name || ts[0].Kind == sqltext.Word)
}
