package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/reads"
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
		if len(selects) == 0 {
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

// selectsOfIDs returns a SELECT of the ids for each table that a block matches, and whether each table has an id only
// once. It returns none if some table would have to be scanned.
func (s *Server) selectsOfIDs(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, block keyspace.FollowedTable) (selects []string, unique bool, err error) {
	columns, err := s.FollowedColumns(ctx, t, block)
	if err != nil || block.IDs != nil || len(columns) == 0 || len(columns) > maxShards*len(block.Columns) {
		return nil, false, err
	}
	quote := s.Dialect().Quote
	list := make([]string, len(block.Columns))
	for i, name := range ks.IDColumns() {
		list[i] = quote(block.Columns[i]) + " AS " + quote(name)
	}
	unique = true
	for ofTable := range slices.Chunk(columns, len(list)) {
		table, verb := reads.Name{Schema: ofTable[0].Schema, Table: ofTable[0].Table}, "SELECT "
		indexes, err := s.Indexes(ctx, t, table)
		if !slices.ContainsFunc(indexes, func(i Index) bool { return containsFold(block.Columns, i.Columns[0]) }) {
			return nil, false, err
		}
		if !UniqueIn(indexes, block.Columns) {
			verb, unique = "SELECT DISTINCT ", false
		}
		selects = append(selects, verb+strings.Join(list, ", ")+" FROM "+QuoteTable(s.Dialect(), table))
	}
	return selects, unique, nil
}

// UniqueIn reports whether one of a table's indexes lets no two rows agree in some columns.
func UniqueIn(indexes []Index, columns []string) bool {
	isOther := func(name string) bool { return !containsFold(columns, name) }
	return slices.ContainsFunc(indexes, func(i Index) bool { return i.Unique && !slices.ContainsFunc(i.Columns, isOther) })
}

// idSources implements sqldb.IDSources.
func (s *Server) idSources(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace) (selects []string) {
	home, err := s.Home(ctx, t)
	if err != nil {
		return nil
	}
	result, _ := s.Analyze(ctx, t, ks, home)
	for _, use := range result.Uses {
		if use.HoldsID() {
			selects = append(selects, "SELECT "+listOf(use.IDColumns(), s.Dialect().Quote)+" FROM "+QuoteTable(s.Dialect(), use.Name))
		}
	}
	return selects
}
