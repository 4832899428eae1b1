package mysql

import (
	"context"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

var families = map[kind]source.Type{
	integerKind: source.Integer, booleanKind: source.Integer,
	decimalKind: source.Decimal, floatKind: source.Float, jsonKind: source.JSON,
	dateKind: source.Date, dateTimeKind: source.DateTime, instantKind: source.DateTime,
}

// valueColumns returns the columns that values are made of.
func (l *layout) valueColumns() []source.Column {
	if l.ks.Loader != nil {
		return nil
	}
	if l.ks.Shape == keyspace.Value {
		c := l.columns[l.value]
		return []source.Column{{Name: c.name, Type: families[c.kind], Timestamp: c.timestamp}}
	}
	columns := make([]source.Column, len(l.columns))
	for i, c := range l.columns {
		columns[i] = source.Column{Name: c.name, Member: l.members[i], Type: families[c.kind], Timestamp: c.timestamp}
	}
	return columns
}

// Declaration is what a table says of one of its columns.
type Declaration struct {
	Name     string `db:"Field"`
	Nullable string `db:"Null"` // "YES" or "NO"
	Key      string `db:"Key"`  // "PRI" in the primary key, and "" if no index starts with it
}

// OldTimeFormat is true, in information_schema.columns, of a time with fractions of a second that MariaDB stores as it did
// before 10.1.2. The binlog gives no width for such a column.
const OldTimeFormat = "COALESCE(datetime_precision, 0) > 0 AND column_type LIKE '%mariadb-5.3%'"

// UnreadableColumn keeps the rows of its table from being read from the binlog.
type UnreadableColumn struct {
	Name    string `db:"name"`
	OldTime bool   `db:"old_time"` // otherwise it is COMPRESSED
}

// UnreadableColumns returns those of a table. Only MariaDB has any.
func (s *Server) UnreadableColumns(ctx context.Context, t *budget.Ticket, schema, table string) (columns []UnreadableColumn, err error) {
	err = s.Select(ctx, t, &columns, "SELECT column_name AS name, "+OldTimeFormat+" AS old_time FROM information_schema.columns "+
		"WHERE table_schema = ? AND table_name = ? AND data_type NOT IN ('enum', 'set') AND (column_type LIKE '%COMPRESSED%' OR "+OldTimeFormat+") "+
		"ORDER BY ordinal_position", schema, table)
	return columns, err
}

// Quote writes a column's name for SQL.
func Quote(name string) string { return quote(name) }

// QuoteTable writes "table" or "database.table" for SQL. Either part may be in backticks already.
func QuoteTable(name string) string {
	parts := strings.SplitN(name, ".", 2)
	for i, part := range parts {
		parts[i] = quote(strings.Trim(part, "`"))
	}
	return strings.Join(parts, ".")
}
