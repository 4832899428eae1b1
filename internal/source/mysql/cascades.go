package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// Cascade is a foreign key by which a change to a parent's row changes rows of a followed table.
type Cascade struct {
	Name          string
	Table, Parent reads.Name
	Actions       string // such as "ON DELETE CASCADE"

	columns, referenced []string
}

// UnfollowedCascades returns the cascades into some blocks' tables, less those in which the parent's own change
// leads to the same keys. The blocks are a Coverage's Tables. A block's first shard stands for them all.
func (s *Server) UnfollowedCascades(ctx context.Context, t *budget.Ticket, blocks []keyspace.FollowedTable) (unfollowed []Cascade, err error) {
	for _, block := range blocks {
		tables, err := s.MatchingTables(ctx, t, block)
		if err != nil {
			return nil, err
		}
		first := slices.IndexFunc(tables, func(l catalog.Table) bool { return !l.View })
		if first < 0 {
			continue
		}
		cascades, err := s.cascadesInto(ctx, t, reads.Name{Schema: tables[first].Schema, Table: tables[first].Name})
		if err != nil {
			return nil, err
		}
		for _, c := range cascades {
			if !slices.ContainsFunc(blocks, func(parent keyspace.FollowedTable) bool { return c.leadsToSameKeys(parent, block) }) {
				unfollowed = append(unfollowed, c)
			}
		}
	}
	return unfollowed, nil
}

// leadsToSameKeys reports whether one block finds, from the parent's row, the keys that another would find from the child's.
func (c Cascade) leadsToSameKeys(parent, child keyspace.FollowedTable) bool {
	if !parent.Matches(c.Parent.Schema, c.Parent.Table) {
		return false
	}
	var inChild []string // the columns that refer to the parent's, of which a single key has none
	for _, column := range parent.Columns {
		i := slices.IndexFunc(c.referenced, func(name string) bool { return strings.EqualFold(name, column) })
		if i < 0 {
			return false
		}
		inChild = append(inChild, c.columns[i])
	}
	switch {
	case slices.EqualFunc(inChild, child.Columns, strings.EqualFold) && slices.Equal(parent.IDs, child.IDs):
		return true
	default: // an ids query finds the children under their parent's new value, but not those that it has lost
		return parent.IDs != nil && c.Actions == "ON UPDATE CASCADE"
	}
}

// cascadesInto reads the table's definition, since MariaDB's information_schema hides a foreign key's actions
// from a user who has only SELECT.
func (s *Server) cascadesInto(ctx context.Context, t *budget.Ticket, table reads.Name) (cascades []Cascade, err error) {
	definition, err := s.definition(ctx, t, table)
	if err != nil {
		return nil, err
	}
	body := definition.At(slices.IndexFunc(definition, isGroup)).Inner
	for _, item := range body.Split(",") {
		if c := readCascade(table, item); c.Actions != "" && len(c.columns) == len(c.referenced) {
			cascades = append(cascades, c)
		}
	}
	return cascades, nil
}

func (s *Server) definition(ctx context.Context, t *budget.Ticket, table reads.Name) (sqltext.Tokens, error) {
	var shown []struct {
		Definition string `db:"Create Table"`
	}
	err := s.Select(ctx, t, &shown, "SHOW CREATE TABLE "+catalog.QuoteTable(dialect{}, table))
	if len(shown) == 0 {
		return nil, err
	}
	return sqltext.Nest(shown[0].Definition, sqltext.FromServer), nil
}

// readCascade reads "CONSTRAINT name FOREIGN KEY (columns) REFERENCES schema.parent (columns) actions", in which the
// schema may be left out. Any other item of a table's definition gives a Cascade with no actions.
func readCascade(table reads.Name, item sqltext.Tokens) Cascade {
	if !item.At(0).Is("constraint") || !item.At(2).Is("foreign") || !item.At(5).Is("references") {
		return Cascade{}
	}
	c := Cascade{Name: item[1].Unquoted(), Table: table, columns: namesIn(item[4].Inner)}
	rest := item[6:]
	c.Parent.Schema = table.Schema
	if rest.At(1).Is(".") {
		c.Parent.Schema, rest = rest[0].Unquoted(), rest[2:]
	}
	c.Parent.Table, c.referenced = rest.At(0).Unquoted(), namesIn(rest.At(1).Inner)

	var actions []string
	for _, action := range rest.Split("on")[1:] { // such as DELETE SET NULL
		if action.Has("cascade", "null") {
			actions = append(actions, "ON "+action.String())
		}
	}
	c.Actions = strings.Join(actions, " ")
	return c
}

func isGroup(t sqltext.Token) bool { return t.Kind == sqltext.Group }

func namesIn(list sqltext.Tokens) (names []string) {
	for _, item := range list.Split(",") {
		names = append(names, item.At(0).Unquoted())
	}
	return names
}
