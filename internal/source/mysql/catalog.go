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
		"column_key = 'PRI' AS is_primary FROM information_schema.columns"+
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

// TableNames is what the catalog calls one table and its columns.
type TableNames struct {
	Schema, Name string
	Label        string // as a query or a table block has it
	Columns      []string
	Primary      string // the primary key, if that is one column
}

// maxSchemas is more databases than one app has. On a server with more, they are its tenants or other apps.
const maxSchemas = 32

// Catalog lists the tables on which the user has some grant, views aside: those of the DSN's database, and those of the few others
// that are no namesakes of them, as a staging copy's are. It opens no table's data.
func (s *Server) Catalog(ctx context.Context, t *budget.Ticket) (tables []TableNames, err error) {
	_, database, err := s.versionAndDatabase(ctx, t)
	if err != nil {
		return nil, err
	}
	var others []string
	err = s.Select(ctx, t, &others, "SELECT schema_name FROM information_schema.schemata "+
		"WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema', ?) ORDER BY 1", database)
	if err != nil {
		return nil, err
	}
	if len(others) > maxSchemas {
		others = nil
	}
	own := map[string]bool{}
	for _, schema := range slices.Concat([]string{database}, others) {
		var names []string
		err := s.Select(ctx, t, &names, "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_type NOT LIKE '%VIEW' ORDER BY 1", schema)
		if err != nil {
			return nil, err
		}
		var columns []FollowedColumn
		err = s.Select(ctx, t, &columns, "SELECT table_name AS table_name, column_name AS column_name, column_key = 'PRI' AS is_primary "+
			"FROM information_schema.columns WHERE table_schema = ? ORDER BY ordinal_position", schema)
		if err != nil {
			return nil, err
		}
		all, primary := map[string][]string{}, map[string][]string{}
		for _, c := range columns {
			all[c.Table] = append(all[c.Table], c.Name)
			if c.Primary {
				primary[c.Table] = append(primary[c.Table], c.Name)
			}
		}
		for _, name := range names {
			if own[name] || strings.Contains(schema+name, ".") { // a dot would be read as the end of a database's name
				continue
			}
			own[name] = schema == database
			table := TableNames{Schema: schema, Name: name, Label: ShortName(schema, name, database), Columns: all[name]}
			if len(primary[name]) == 1 {
				table.Primary = primary[name][0]
			}
			tables = append(tables, table)
		}
	}
	return tables, nil
}
