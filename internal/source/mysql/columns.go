package mysql

import (
	"context"

	"github.com/cache-stoker/stoker/internal/source/budget"
)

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
