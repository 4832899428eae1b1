package mysql

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// maxShards bounds the tables in which FollowedIDs looks an id up.
const maxShards = 64

// FollowedIDs returns what tells which ids have rows, for a followed keyspace that has no query. It asks the first
// followed table that has one row for each id, or else the first with an index on the ids. It returns nil if there is none.
func (s *Server) FollowedIDs(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace) (*sqldb.Table, error) {
	coverage, err := s.Coverage(ctx, t, ks)
	if err != nil {
		return nil, err
	}
	var query string
	for _, block := range coverage.Tables {
		selects, unique, err := s.selectsOfIDs(ctx, t, ks, block)
		if err != nil {
			return nil, err
		}
		if len(selects) == 0 || len(selects) > maxShards {
			continue
		}
		if unique || query == "" {
			query = strings.Join(selects, " UNION ALL ")
		}
		if unique {
			break
		}
	}
	if query == "" {
		return nil, nil
	}
	listing := *ks
	listing.Query, listing.Loader = query, &keyspace.Loader{} // with a loader, a query only lists ids and encodes no value
	return sqldb.NewTable(s.Server, &listing), nil
}

// indexPart is a row of information_schema.statistics.
type indexPart struct {
	Schema string `db:"table_schema"`
	Table  string `db:"table_name"`
	Index  string `db:"index_name"`
	Column string `db:"column_name"`
	First  bool   `db:"is_first"`
	Unique bool   `db:"is_unique"`
}

// selectsOfIDs returns a SELECT of the ids for each table that a block matches, and whether each table has an id only
// once. It returns none if some table would have to be scanned.
func (s *Server) selectsOfIDs(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, block keyspace.FollowedTable) (selects []string, unique bool, err error) {
	columns, err := s.FollowedColumns(ctx, t, block)
	if err != nil || block.IDs != nil || len(columns) == 0 {
		return nil, false, err
	}
	var parts []indexPart
	err = s.Select(ctx, t, &parts, "SELECT table_schema AS table_schema, table_name AS table_name, index_name AS index_name, "+
		"COALESCE(column_name, '') AS column_name, seq_in_index = 1 AS is_first, non_unique = 0 AS is_unique FROM information_schema.statistics"+
		whereTableLike+" AND index_type IN ('BTREE', 'HASH')", likePattern(block.Schema), likePattern(block.Name))
	if err != nil {
		return nil, false, err
	}
	list := make([]string, len(block.Columns))
	for i, name := range ks.IDColumns() {
		list[i] = quote(block.Columns[i]) + " AS " + quote(name)
	}
	unique = true
	for ofTable := range slices.Chunk(columns, len(list)) {
		table, verb := ofTable[0], "SELECT "
		indexed, once := findIndex(parts, table, block.Columns)
		if !indexed {
			return nil, false, nil
		}
		if !once {
			verb, unique = "SELECT DISTINCT ", false
		}
		selects = append(selects, verb+strings.Join(list, ", ")+" FROM "+quote(table.Schema)+"."+quote(table.Table))
	}
	return selects, unique, nil
}

// findIndex reports whether some index of a table starts with one of some columns, and whether a unique one has no others.
func findIndex(parts []indexPart, table FollowedColumn, columns []string) (indexed, unique bool) {
	onlyThose := map[string]bool{} // by the name of each unique index
	for _, part := range parts {
		if part.Schema != table.Schema || part.Table != table.Table {
			continue
		}
		among := slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, part.Column) })
		indexed = indexed || among && part.First
		if soFar, seen := onlyThose[part.Index]; part.Unique {
			onlyThose[part.Index] = among && (soFar || !seen)
		}
	}
	return indexed, slices.Contains(slices.Collect(maps.Values(onlyThose)), true)
}
