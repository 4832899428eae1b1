package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// maxShards bounds the tables in which FollowedIDs looks an id up.
const maxShards = 64

// FollowedIDs returns what tells which ids have rows, for a followed keyspace that has no query. It asks the first
// followed table that has the ids in an index, a primary key if it can. It returns nil if there is none.
func (s *Server) FollowedIDs(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace) (*sqldb.Table, error) {
	coverage, err := s.Coverage(ctx, t, ks)
	if err != nil {
		return nil, err
	}
	var query string
	for _, block := range coverage.Tables {
		columns, err := s.FollowedColumns(ctx, t, block)
		if err != nil {
			return nil, err
		}
		selects := selectsOfIDs(ks, block, columns)
		if len(selects) == 0 || len(selects) > maxShards {
			continue
		}
		if primary := columns[0].Primary; primary || query == "" {
			query = strings.Join(selects, " UNION ALL ")
			if primary {
				break
			}
		}
	}
	if query == "" {
		return nil, nil
	}
	// With a loader, a query only lists ids.
	listing := *ks
	listing.Query, listing.Loader = query, &keyspace.Loader{}
	return sqldb.NewTable(s.Server, &listing), nil
}

// selectsOfIDs returns a SELECT of the ids for each table that a block matches, or none if some table has no index for them.
func selectsOfIDs(ks *keyspace.Keyspace, block keyspace.FollowedTable, columns []FollowedColumn) (selects []string) {
	if block.IDs != nil || len(columns) == 0 {
		return nil
	}
	list := make([]string, len(block.Columns))
	for i, name := range ks.IDColumns() {
		list[i] = quote(block.Columns[i]) + " AS " + quote(name)
	}
	for ofTable := range slices.Chunk(columns, len(list)) {
		if !slices.ContainsFunc(ofTable, func(c FollowedColumn) bool { return c.Indexed }) {
			return nil
		}
		selects = append(selects, "SELECT "+strings.Join(list, ", ")+" FROM "+quote(ofTable[0].Schema)+"."+quote(ofTable[0].Table))
	}
	return selects
}
