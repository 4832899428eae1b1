package mysql

import (
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// merge is a MERGE table, and the MyISAM tables that hold its rows.
type merge struct {
	reads.Name
	members []reads.Name
}

// WithMerged adds to some blocks the other names under which their rows can change. The log names the table that a
// statement wrote to, which may be a MERGE table or any of its members.
func (s *Server) WithMerged(ctx context.Context, t *budget.Ticket, blocks []keyspace.FollowedTable) ([]keyspace.FollowedTable, error) {
	all := slices.Clone(blocks)
	for _, block := range blocks {
		merges, err := s.mergesBeside(ctx, t, block)
		if err != nil {
			return nil, err
		}
		var added []reads.Name
		followed := func(n reads.Name) bool { return block.Matches(n.Schema, n.Table) || slices.Contains(added, n) }
		for _, m := range merges {
			if block.Matches(m.Schema, m.Table) {
				added = append(added, slices.DeleteFunc(slices.Clone(m.members), followed)...)
			}
		}
		for _, m := range merges {
			if !followed(m.Name) && slices.ContainsFunc(m.members, followed) {
				added = append(added, m.Name)
			}
		}
		for _, name := range added {
			alias := block
			alias.Schema, alias.Name = name.Schema, name.Table
			all = append(all, alias)
		}
	}
	return all, nil
}

// mergesBeside returns the MERGE tables in a block's databases, unless none of its tables could have to do with one.
func (s *Server) mergesBeside(ctx context.Context, t *budget.Ticket, block keyspace.FollowedTable) (merges []merge, err error) {
	const mergeEngine = "MRG_MYISAM"
	tables, err := s.MatchingTables(ctx, t, block)
	if !slices.ContainsFunc(tables, func(l catalog.Table) bool { return l.Engine == "MYISAM" || l.Engine == mergeEngine }) {
		return nil, err
	}
	tables, err = s.MatchingTables(ctx, t, keyspace.FollowedTable{Schema: block.Schema, Name: "*"})
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		if table.Engine != mergeEngine {
			continue
		}
		m := merge{Name: reads.Name{Schema: table.Schema, Table: table.Name}}
		definition, err := s.definition(ctx, t, m.Name)
		if err != nil {
			return nil, err
		}
		m.members = membersOf(m.Schema, definition)
		merges = append(merges, m)
	}
	return merges, nil
}

// membersOf reads the "UNION=(a, schema.b)" of a table's definition.
func membersOf(schema string, definition sqltext.Tokens) (members []reads.Name) {
	union := slices.IndexFunc(definition, func(t sqltext.Token) bool { return t.Is("union") })
	if union < 0 {
		return nil
	}
	for _, item := range definition.At(union + 2).Inner.Split(",") {
		name := reads.Name{Schema: schema, Table: item.At(0).Unquoted()}
		if item.At(1).Is(".") {
			name = reads.Name{Schema: name.Table, Table: item.At(2).Unquoted()}
		}
		members = append(members, name)
	}
	return members
}
