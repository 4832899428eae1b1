package reads

import (
	"strings"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Star stands for all of a table's columns.
const Star = "*"

// PlainColumns returns what a query selects, if it is no more than "SELECT a, b AS c FROM t". A keyword, such as NULL or
// DISTINCT, passes for a column's name, so the caller has to find each name in the table.
func PlainColumns(query string) (columns []string) {
	ts := sqltext.Nest(query, sqltext.FromUser)
	from := ts.Find("from")
	if !ts.At(0).Is("select") || from == len(ts) {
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
		case path == nil, !isAlias(rest), strings.HasPrefix(item[0].Text, `"`): // which is a string in most modes
			return nil
		default:
			columns = append(columns, path[len(path)-1])
		}
	}
	return columns
}

// isAlias is also true of no tokens.
func isAlias(ts tokens) bool {
	ts = ts.Skip("as")
	return len(ts) == 0 || len(ts) == 1 && (ts[0].Kind == sqltext.Name || ts[0].Kind == sqltext.Word)
}
