package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// IDKindOf returns how the values of a DATA_TYPE of information_schema are sent in a query.
func IDKindOf(dataType string) sqldb.IDKind {
	switch {
	case strings.HasSuffix(dataType, "int") && !strings.HasSuffix(dataType, "point"):
		return sqldb.IntegerID
	case IsBinary(dataType):
		return sqldb.BinaryID
	case dataType == "date":
		return sqldb.DateID
	case dataType == "uuid":
		return sqldb.UUID
	default:
		return sqldb.TextID
	}
}

// IsBinary reports whether a DATA_TYPE of information_schema holds bytes.
func IsBinary(dataType string) bool {
	return strings.HasSuffix(dataType, "binary") || strings.HasSuffix(dataType, "blob")
}

// InImage reports whether a column is in every logged row, under a value of binlog_row_image.
func InImage(c catalog.Column, rowImage string) bool {
	large := strings.HasSuffix(c.DataType, "blob") || strings.HasSuffix(c.DataType, "text")
	return c.Primary || rowImage != "MINIMAL" && (rowImage != "NOBLOB" || !large)
}

// Home implements catalog.Catalog.
func (s *Server) Home(ctx context.Context, t *budget.Ticket) (string, error) {
	_, database, err := s.versionAndDatabase(ctx, t)
	return database, err
}

// FollowedColumns implements catalog.Catalog.
func (s *Server) FollowedColumns(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (columns []catalog.Column, err error) {
	if len(block.Columns) == 0 {
		return nil, nil
	}
	args := []any{catalog.Like(block.Schema), catalog.Like(block.Name)}
	for _, name := range block.Columns {
		args = append(args, name)
	}
	err = s.Select(ctx, t, &columns, "SELECT table_schema AS table_schema, table_name AS table_name, column_name AS column_name, data_type AS data_type, "+
		"column_key = 'PRI' AS is_primary FROM information_schema.columns"+
		whereTableLike+" AND LOWER(column_name) IN (LOWER(?)"+strings.Repeat(", LOWER(?)", len(block.Columns)-1)+") ORDER BY 1, 2, 3", args...)
	for i, c := range columns {
		columns[i].ID, columns[i].IsTime = IDKindOf(c.DataType), c.DataType == "datetime" || c.DataType == "timestamp"
	}
	return slices.DeleteFunc(columns, func(c catalog.Column) bool { return !block.Matches(c.Schema, c.Table) }), err
}

// MatchingTables implements catalog.Catalog.
func (s *Server) MatchingTables(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (tables []catalog.Table, err error) {
	err = s.Select(ctx, t, &tables, "SELECT table_schema AS table_schema, table_name AS table_name, table_type LIKE '%VIEW' AS is_view, "+
		"UPPER(COALESCE(engine, '')) AS engine FROM information_schema.tables"+whereTableLike+" ORDER BY 1, 2", catalog.Like(block.Schema), catalog.Like(block.Name))
	return slices.DeleteFunc(tables, func(l catalog.Table) bool { return !block.Matches(l.Schema, l.Name) }), err
}

// whereTableLike ignores case, as a block does. What a backslash means depends on sql_mode, so it is not the escape.
const whereTableLike = " WHERE LOWER(table_schema) LIKE LOWER(?) ESCAPE '|' AND LOWER(table_name) LIKE LOWER(?) ESCAPE '|'"

// AllTables implements catalog.Catalog. It has those of the DSN's database, and those of the few others that are no
// namesakes of them, as a staging copy's are.
func (s *Server) AllTables(ctx context.Context, t *budget.Ticket) (tables []catalog.TableNames, err error) {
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
	if len(others) > catalog.MaxSchemas {
		others = nil
	}
	own := map[string]bool{}
	for _, schema := range slices.Concat([]string{database}, others) {
		var names []string
		err := s.Select(ctx, t, &names, "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_type NOT LIKE '%VIEW' ORDER BY 1", schema)
		if err != nil {
			return nil, err
		}
		var columns []catalog.Column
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
			table := catalog.TableNames{Schema: schema, Name: name, Label: catalog.ShortName(schema, name, database), Columns: all[name]}
			if len(primary[name]) == 1 {
				table.Primary = primary[name][0]
			}
			tables = append(tables, table)
		}
	}
	return tables, nil
}
