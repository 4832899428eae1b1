package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql/reads"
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
		tables, err := s.matchingTables(ctx, t, block)
		if err != nil {
			return nil, err
		}
		first := slices.IndexFunc(tables, func(l listedTable) bool { return !l.View })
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

// How SHOW CREATE TABLE quotes a name depends on sql_mode and sql_quote_show_create.
const shownName = "(?:`(?:[^`]|``)*`" + `|"(?:[^"]|"")*"|[\pL\pN_$]+)`

var (
	shownNames = regexp.MustCompile(shownName)
	foreignKey = regexp.MustCompile(strings.ReplaceAll(
		`(?m)^ +CONSTRAINT (@) FOREIGN KEY \((@(?:, ?@)*)\) REFERENCES (@(?:\.@)?) ?\((@(?:, ?@)*)\)(.*)$`, "@", shownName))
	cascading = regexp.MustCompile(`ON (?:DELETE|UPDATE) (?:CASCADE|SET NULL)`)
)

// cascadesInto reads the table's definition, since MariaDB's information_schema hides a foreign key's actions
// from a user who has only SELECT.
func (s *Server) cascadesInto(ctx context.Context, t *budget.Ticket, table reads.Name) (cascades []Cascade, err error) {
	var shown []struct {
		Definition string `db:"Create Table"`
	}
	err = s.Select(ctx, t, &shown, "SHOW CREATE TABLE "+quote(table.Schema)+"."+quote(table.Table))
	if len(shown) == 0 {
		return nil, err
	}
	for _, m := range foreignKey.FindAllStringSubmatch(shown[0].Definition, -1) {
		parent := append([]string{table.Schema}, unquoted(m[3])...)
		c := Cascade{
			Name: unquoted(m[1])[0], Table: table, Parent: reads.Name{Schema: parent[len(parent)-2], Table: parent[len(parent)-1]},
			Actions: strings.Join(cascading.FindAllString(m[5], -1), " "), columns: unquoted(m[2]), referenced: unquoted(m[4]),
		}
		if c.Actions != "" && len(c.columns) == len(c.referenced) {
			cascades = append(cascades, c)
		}
	}
	return cascades, err
}

func unquoted(list string) []string {
	names := shownNames.FindAllString(list, -1)
	for i, name := range names {
		if mark := name[:1]; mark == "`" || mark == `"` {
			names[i] = strings.ReplaceAll(name[1:len(name)-1], mark+mark, mark)
		}
	}
	return names
}
