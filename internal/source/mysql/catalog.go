package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// FollowedColumn is a column that a table block reads, in one of the tables that the block matches.
type FollowedColumn struct {
	Schema   string `db:"table_schema"`
	Table    string `db:"table_name"`
	Name     string `db:"column_name"`
	DataType string `db:"data_type"`
	Primary  bool   `db:"is_primary"`
	Indexed  bool   `db:"is_indexed"` // it is in the primary key, or some index starts with it
}

func (c FollowedColumn) isInteger() bool { return strings.HasSuffix(c.DataType, "int") }

// Binary reports whether the column holds bytes, to which id_format applies.
func (c FollowedColumn) Binary() bool { return IsBinary(c.DataType) }

// IsBinary reports whether a DATA_TYPE of information_schema holds bytes.
func IsBinary(dataType string) bool {
	return strings.HasSuffix(dataType, "binary") || strings.HasSuffix(dataType, "blob")
}

// InImage reports whether the column is in every logged row, under a value of binlog_row_image.
func (c FollowedColumn) InImage(rowImage string) bool {
	large := strings.HasSuffix(c.DataType, "blob") || strings.HasSuffix(c.DataType, "text")
	return c.Primary || rowImage != "MINIMAL" && (rowImage != "NOBLOB" || !large)
}

// Samples returns two values of the column's type, to try a query with. One alone would be looked up while planning.
func (c FollowedColumn) Samples() []any {
	switch {
	case c.isInteger():
		return []any{1, 2}
	case c.DataType == "date":
		return []any{"2000-01-01", "2000-01-02"}
	case c.DataType == "uuid":
		return []any{"00000000-0000-1000-8000-000000000001", "00000000-0000-1000-8000-000000000002"}
	default:
		return []any{"1", "2"}
	}
}

// FollowedColumns describes a block's columns in each matching table that has them. The block's Schema is set.
func (s *Server) FollowedColumns(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (columns []FollowedColumn, err error) {
	if len(block.Columns) == 0 {
		return nil, nil
	}
	args := []any{likePattern(block.Schema), likePattern(block.Name)}
	for _, name := range block.Columns {
		args = append(args, name)
	}
	err = s.Select(ctx, t, &columns, "SELECT table_schema AS table_schema, table_name AS table_name, column_name AS column_name, data_type AS data_type, "+
		"column_key = 'PRI' AS is_primary, column_key <> '' AS is_indexed FROM information_schema.columns"+
		whereTableLike+" AND LOWER(column_name) IN (LOWER(?)"+strings.Repeat(", LOWER(?)", len(block.Columns)-1)+") ORDER BY 1, 2, 3", args...)
	return slices.DeleteFunc(columns, func(c FollowedColumn) bool { return !block.Matches(c.Schema, c.Table) }), err
}

// listedTable is a row of information_schema.tables.
type listedTable struct {
	Schema string `db:"table_schema"`
	Name   string `db:"table_name"`
	View   bool   `db:"is_view"`
	Engine string `db:"engine"` // in upper case
}

// matchingTables returns the tables and views that a block matches, of those that the user has some grant on.
func (s *Server) matchingTables(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (tables []listedTable, err error) {
	err = s.Select(ctx, t, &tables, "SELECT table_schema AS table_schema, table_name AS table_name, table_type LIKE '%VIEW' AS is_view, "+
		"UPPER(COALESCE(engine, '')) AS engine FROM information_schema.tables"+whereTableLike+" ORDER BY 1, 2", likePattern(block.Schema), likePattern(block.Name))
	return slices.DeleteFunc(tables, func(l listedTable) bool { return !block.Matches(l.Schema, l.Name) }), err
}

// whereTableLike ignores case, as a block does. What a backslash means depends on sql_mode, so it is not the escape.
const whereTableLike = " WHERE LOWER(table_schema) LIKE LOWER(?) ESCAPE '|' AND LOWER(table_name) LIKE LOWER(?) ESCAPE '|'"

func likePattern(name string) string {
	prefix, sharded := strings.CutSuffix(name, "*")
	pattern := strings.NewReplacer("|", "||", "_", "|_", "%", "|%").Replace(prefix)
	if sharded {
		return pattern + "%"
	}
	return pattern
}

// TableColumns returns the names of the columns of each table in the DSN's database, views aside, as far as the
// user has some grant on them. It opens no table's data.
func (s *Server) TableColumns(ctx context.Context, t *budget.Ticket) (map[string][]string, error) {
	var tables []string
	err := s.Select(ctx, t, &tables, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type NOT LIKE '%VIEW'")
	if err != nil {
		return nil, err
	}
	var columns []FollowedColumn
	err = s.Select(ctx, t, &columns, "SELECT table_name AS table_name, column_name AS column_name FROM information_schema.columns WHERE table_schema = DATABASE()")
	if err != nil {
		return nil, err
	}
	names := make(map[string][]string, len(tables))
	for _, table := range tables {
		names[table] = nil
	}
	for _, c := range columns {
		if known, isTable := names[c.Table]; isTable {
			names[c.Table] = append(known, c.Name)
		}
	}
	return names, nil
}
