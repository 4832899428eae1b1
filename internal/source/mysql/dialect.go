package mysql

import (
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// dialect is the sqldb.Dialect of both MySQL and MariaDB. Its other methods are in types.go, errors.go and explain.go.
type dialect struct{}

// selectMerged starts every statement. Without the hint, Oracle MySQL computes all the rows of a query that
// has a subquery in its select list before it applies ORDER BY and LIMIT.
const selectMerged = "SELECT /*+ MERGE(stoker_source) */ "

var spelling = sqldb.Spelling{
	Name:    "mysql",
	Select:  selectMerged,
	Same:    "<=>",
	Digit:   "%s",
	AsBytes: "CAST(%s AS BINARY)",
	AsText:  "CAST(%s AS CHAR)",
	AsClock: "CAST(%s AS DATETIME)",
	Length:  "LENGTH(%s)",
	Late:    errLate,

	Identity:    "CONCAT_WS(' ', @@hostname, @@port, @@server_id)",
	CreateIndex: "CREATE INDEX %s ON %s (%s);",
	Instants:    instants,
}

// Spelling implements sqldb.Dialect.
func (dialect) Spelling() *sqldb.Spelling { return &spelling }

// Placeholder implements sqldb.Dialect.
func (dialect) Placeholder(int) string { return "?" }

// Quote implements sqldb.Dialect.
func (dialect) Quote(name string) string { return Quote(name) }

// Quote writes a name for SQL.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// SortBy implements sqldb.Dialect. Long columns count by their start, to fit the server's sort buffer, and
// checksums settle what that and the collation leave equal.
func (dialect) SortBy(column string, t sqldb.Type) (term, tieBreak string) {
	term = column
	if t.Long {
		term = "LEFT(CAST(" + column + " AS BINARY), 64)"
	}
	if t.Long || t.Kind == sqldb.Text || t.Kind == sqldb.JSON {
		tieBreak = "CRC32(CAST(" + column + " AS BINARY))"
	}
	return term, tieBreak
}

// ColumnsOf implements sqldb.Dialect. Any word may name a table or its database. One that does not matches nothing.
func (dialect) ColumnsOf(words []string) (query string, args []any) {
	for _, word := range words {
		args = append(args, word)
	}
	list := "?" + strings.Repeat(", ?", len(args)-1)
	return "SELECT column_name FROM information_schema.columns " +
		"WHERE table_schema IN (DATABASE(), " + list + ") AND table_name IN (" + list + ") ORDER BY 1", slices.Concat(args, args)
}
