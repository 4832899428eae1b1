package mysql

import (
	"context"
	"database/sql"

	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
)

// Declarations implements catalog.Catalog.
func (s *Server) Declarations(ctx context.Context, t *budget.Ticket, table reads.Name) (columns []catalog.Declaration, err error) {
	var rows []struct {
		Name     string `db:"Field"`
		Type     string `db:"Type"`
		Nullable string `db:"Null"`
	}
	err = s.Select(ctx, t, &rows, "SHOW COLUMNS FROM "+catalog.QuoteTable(dialect{}, table))
	for _, row := range rows {
		columns = append(columns, catalog.Declaration{Name: row.Name, Type: row.Type, Nullable: row.Nullable == "YES"})
	}
	return columns, err
}

// Indexes implements catalog.Catalog.
func (s *Server) Indexes(ctx context.Context, t *budget.Ticket, table reads.Name) (indexes []catalog.Index, err error) {
	var rows []struct {
		Index    string         `db:"Key_name"`
		Repeats  bool           `db:"Non_unique"`
		Column   sql.NullString `db:"Column_name"`
		Kind     string         `db:"Index_type"`
		Position int            `db:"Seq_in_index"`
	}
	err = s.Select(ctx, t, &rows, "SHOW INDEX FROM "+catalog.QuoteTable(dialect{}, table))
	for _, row := range rows {
		if row.Kind == "FULLTEXT" || row.Kind == "SPATIAL" {
			continue
		}
		if row.Position == 1 {
			indexes = append(indexes, catalog.Index{Unique: !row.Repeats, Primary: row.Index == "PRIMARY"})
		}
		last := &indexes[len(indexes)-1]
		last.Columns = append(last.Columns, row.Column.String)
	}
	return indexes, err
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
