// Package catalog finds, on any SQL database, how changes to tables lead to a keyspace's keys.
package catalog

import (
	"context"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Server is a SQL database with its catalog. It is safe for concurrent use.
type Server struct {
	*sqldb.Server
	Catalog
}

// New is sqldb.New with a catalog.
func New(c Catalog, dialect sqldb.Dialect, at sqldb.Endpoint, opts sqldb.Options, observe sqldb.Observer) *Server {
	s := &Server{Catalog: c}
	at.IDSources = s.idSources
	s.Server = sqldb.New(dialect, at, opts, observe)
	return s
}

// Catalog is what each kind of database says of its tables in its own way. A block's Schema is always set.
type Catalog interface {
	// Home returns the schema of the tables that name none, or "".
	Home(ctx context.Context, t *budget.Ticket) (string, error)
	// Analyze returns what a keyspace's query reads. With an error, Views may have what it seems to name.
	Analyze(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, home string) (reads.Result, error)
	// MatchingTables returns the tables and views that a block matches, of those that the user has some grant on.
	MatchingTables(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) ([]Table, error)
	// FollowedColumns describes a block's columns in each matching table that has them, table by table.
	FollowedColumns(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) ([]Column, error)

	// AllTables lists the tables that an app may use, views aside. It opens no table's data.
	AllTables(ctx context.Context, t *budget.Ticket) ([]TableNames, error)
	// Declarations and Indexes describe one table, whose Schema may be "".
	Declarations(ctx context.Context, t *budget.Ticket, table reads.Name) ([]Declaration, error)
	Indexes(ctx context.Context, t *budget.Ticket, table reads.Name) ([]Index, error)
}

// Table is one that a block matches.
type Table struct {
	Schema string `db:"table_schema"`
	Name   string `db:"table_name"`
	View   bool   `db:"is_view"`
	Engine string `db:"engine"` // MySQL's, in upper case
	// Partitioned is PostgreSQL's, whose partitions are tables too.
	Partitioned bool `db:"is_partitioned"`
}

// Column is one that a table block reads, in one of the tables that the block matches.
type Column struct {
	Schema   string `db:"table_schema"`
	Table    string `db:"table_name"`
	Name     string `db:"column_name"`
	DataType string `db:"data_type"`
	Primary  bool   `db:"is_primary"`

	ID     sqldb.IDKind // how its values are sent in a query
	IsTime bool
}

// Binary reports whether the column holds bytes, to which id_format applies.
func (c Column) Binary() bool { return c.ID == sqldb.BinaryID }

// Named returns the column of a name, in the same case if there is one. It is zero if there is none.
func Named(columns []Column, name string) (found Column) {
	for _, c := range columns {
		if c.Name == name || found.Name == "" && strings.EqualFold(c.Name, name) {
			found = c
		}
	}
	return found
}

// IDIn returns what the cells of a block's columns put in a source.Change: the key's id or, for an ids query, its value.
func IDIn(ks *keyspace.Keyspace, forQuery bool, cells []sqldb.IDPart) string {
	switch {
	case ks.Keys.Single():
		return ""
	case forQuery:
		return cells[0].Text
	default:
		return sqldb.IDOf(ks, cells)
	}
}

// Samples returns two values of the column's type, to try a query with. One alone would be looked up while planning.
func (c Column) Samples() []any {
	switch {
	case c.ID == sqldb.IntegerID:
		return []any{int64(1), int64(2)}
	case c.ID == sqldb.DateID || c.IsTime:
		return []any{"2000-01-01", "2000-01-02"}
	case c.ID == sqldb.UUID:
		return []any{"00000000-0000-1000-8000-000000000001", "00000000-0000-1000-8000-000000000002"}
	default:
		return []any{"1", "2"}
	}
}

// TableNames is what the catalog calls one table and its columns.
type TableNames struct {
	Schema, Name string
	Label        string // as a query or a table block has it
	Columns      []string
	Primary      string // the primary key, if that is one column
}

// Declaration is what a table says of one of its columns.
type Declaration struct {
	Name     string `db:"name"`
	Type     string `db:"type"` // as in "binary(16)"
	Nullable bool   `db:"nullable"`
}

// Index is one that finds equal values.
type Index struct {
	Unique, Primary bool
	Columns         []string // "" stands for an expression
}

// MaxSchemas is more schemas than one app has. On a server with more, they are its tenants or other apps.
const MaxSchemas = 32

// Like returns a LIKE pattern, with | as its escape, for a block's schema or name.
func Like(name string) string {
	prefix, sharded := strings.CutSuffix(name, "*")
	pattern := strings.NewReplacer("|", "||", "_", "|_", "%", "|%").Replace(prefix)
	if sharded {
		return pattern + "%"
	}
	return pattern
}

// NameOf reads "table" or "schema.table". Either part may be in quotes.
func NameOf(label string) reads.Name {
	unquote := func(part string) string { return strings.Trim(part, "`\"") }
	if schema, table, qualified := strings.Cut(label, "."); qualified {
		return reads.Name{Schema: unquote(schema), Table: unquote(table)}
	}
	return reads.Name{Table: unquote(label)}
}

// QuoteTable writes a table's name for SQL.
func QuoteTable(d sqldb.Dialect, name reads.Name) string {
	if name.Schema == "" {
		return d.Quote(name.Table)
	}
	return d.Quote(name.Schema) + "." + d.Quote(name.Table)
}
