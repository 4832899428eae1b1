package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Coverage is how well a keyspace's follow block covers what its query reads.
type Coverage struct {
	// Tables are the blocks to follow. Schema is set, and so are Columns unless the key is single.
	Tables []keyspace.FollowedTable
	// Matched has the first table of each block that matches any.
	Matched []reads.Name
	// Gaps are the ways in which a change could be missed.
	Gaps []problem.Problem
	// Timed says that the query can give other rows while none of its tables changes.
	Timed bool
	// Ranked says that a LIMIT or a window function lets a row bear on other keys than its own.
	Ranked bool
	// Unlisted says that a loader has no query, so that nothing shows which tables it reads.
	Unlisted bool
	// IDs is what the followed columns can hold.
	IDs source.IDKind

	// Missing are the blocks that Gaps ask for.
	Missing []Draft
	// Implied are the blocks that an empty follow block stands for, and that have to be written beside any other.
	Implied []Draft
	// Uses are the tables that the query reads, if they could be determined.
	Uses []reads.Use
	// Names are those tables, and the views and stored functions through which it reads.
	Names []reads.Name
	// Opaque says that it may read more: it calls a stored function, or the server would not spell it out.
	Opaque bool
}

// Coverage compares a keyspace's follow block with its query and with the server's tables. A keyspace without the
// block counts as having an empty one. The error is only for a failure to ask: a broken query is a gap.
func (s *Server) Coverage(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace) (Coverage, error) {
	database, err := s.Home(ctx, t)
	if err != nil {
		return Coverage{}, err
	}
	c := &comparison{ks: ks, dialect: s.Dialect(), database: database, kinds: make([]source.IDKind, len(ks.Keys.Parts()))}
	c.Unlisted = ks.Loader != nil && ks.Query == ""
	var computedID bool
	if ks.Query != "" {
		result, err := s.Analyze(ctx, t, ks, database)
		switch {
		case err == nil:
			c.Uses = slices.DeleteFunc(slices.Clone(result.Uses), isSystemTable)
			c.Timed = result.Timed || len(c.Uses) < len(result.Uses)
			c.Ranked, computedID = result.Ranked, result.ComputedID
			c.Names, c.Opaque = slices.Concat(result.Views, result.Functions), result.Functions != nil
			for _, use := range c.Uses {
				c.Names = append(c.Names, use.Name)
			}
		case s.refused(err):
			c.Names, c.Opaque = result.Views, true
			c.undetermined(err)
		default:
			return Coverage{}, err
		}
	}
	c.resolve()
	for _, block := range c.Tables {
		if err := s.findTables(ctx, t, c, block); err != nil {
			return Coverage{}, err
		}
	}
	c.IDs = source.IDKindOf(c.kinds)
	if ks.IDFormat != "" && ks.Query == "" && c.IDs != "" && !c.anyBinary { // a query's own columns are judged with it
		c.gap("id_format is for binary columns, and no followed column is one; remove id_format, or name the binary column in the block's columns")
	}
	if computedID { // no block helps: an ids query cannot find a row that is gone
		c.IDs = source.AnyIDs
		c.gap("the query computes its id, and only columns can be followed; select a column as the id, such as a stored generated one with the same expression")
		return c.Coverage, nil
	}
	if !slices.ContainsFunc(c.Uses, reads.Use.HoldsID) && slices.ContainsFunc(c.Uses, holdsAPart) {
		c.gap("no table holds every part of the key, and an ids query cannot find the keys of a row that was deleted or moved; " +
			"store all the parts in one table and select them from it, or keep ttl as short as such a change may go unseen")
	}
	for _, use := range c.Uses {
		c.cover(use)
	}
	return c.Coverage, nil
}

// refused reports whether an error is the server's answer about a query, rather than a failure to ask it.
func (s *Server) refused(err error) bool {
	fault := s.Fault(err)
	return errors.Is(err, sqldb.ErrNoPlan) || errors.Is(err, reads.ErrUnreadable) || !fault.OfServer() && fault != sqldb.TimedOut
}

// Complete reports whether the log names every key whose rows in the query change. A loader may read more than that.
func (c Coverage) Complete() bool { return len(c.Gaps) == 0 && !c.Timed && !c.Ranked && !c.Unlisted }

func holdsAPart(use reads.Use) bool { return use.FirstPart() >= 0 }

// isSystemTable reports whether a table's rows change with nothing in the log.
func isSystemTable(use reads.Use) bool {
	return slices.Contains([]string{"information_schema", "performance_schema", "pg_catalog"}, strings.ToLower(use.Schema))
}

// comparison is a Coverage in the making.
type comparison struct {
	Coverage
	ks       *keyspace.Keyspace
	dialect  sqldb.Dialect
	database string
	blocks   []keyspace.FollowedTable // as the user wrote them, with their schemas

	kinds     []source.IDKind // of each part, in the followed columns so far
	anyBinary bool
}

func (c *comparison) gap(format string, args ...any) {
	c.AddGap(problem.New(format, args...))
}

func (c *comparison) undetermined(err error) {
	cure := "correct the query, or the user's grants"
	if errors.Is(err, sqldb.ErrNoPlan) {
		cure = "GRANT SHOW VIEW and SELECT on them to the user"
	}
	c.gap("the tables that the query reads could not be determined (%v); %s", err, cure)
}

func inDatabase(block keyspace.FollowedTable, database string) keyspace.FollowedTable {
	block.Schema = cmp.Or(block.Schema, database)
	return block
}

// resolve fills Tables.
func (c *comparison) resolve() {
	if c.ks.Follow == nil || len(c.ks.Follow.Tables) == 0 {
		c.resolveEmpty()
		return
	}
	for _, block := range c.ks.Follow.Tables {
		block = inDatabase(block, c.database)
		if block.Schema == "" {
			c.gap("table %q is in no database; write it like \"shop.%s\", or name the database after the / in the DSN", block.Name, block.Name)
			continue
		}
		c.blocks = append(c.blocks, block)
		c.add(block)
	}
}

// resolveEmpty follows each table whose rows hold the id, and the query's only table in any case.
func (c *comparison) resolveEmpty() {
	for _, use := range c.Uses {
		if use.HoldsID() || c.ks.Keys.Single() || len(c.Uses) == 1 {
			c.add(keyspace.FollowedTable{Schema: use.Schema, Name: use.Table})
		}
		if use.HoldsID() || c.ks.Keys.Single() {
			c.Implied = with(c.Implied, c.draft(use))
		}
	}
	if len(c.Uses) == 0 && len(c.Gaps) == 0 {
		c.gap(`the query reads no table that could be followed; name the tables that it depends on, like table "product" {}`)
	}
}

// add puts a block in Tables. One that names no column is added for each that the query ties to the id.
func (c *comparison) add(block keyspace.FollowedTable) {
	var choices [][]string
	for _, use := range c.Uses {
		if block.Matches(use.Schema, use.Table) && use.HoldsID() {
			choices = append(choices, use.IDColumns())
		}
	}
	switch {
	case block.Columns != nil || c.ks.Keys.Single():
		choices = [][]string{block.Columns}
	case choices == nil:
		choices = [][]string{c.ks.IDColumns()}
	}
	for _, block.Columns = range choices {
		same := func(b keyspace.FollowedTable) bool {
			return b.String() == block.String() && slices.EqualFunc(b.Columns, block.Columns, strings.EqualFold) &&
				slices.Equal(b.IDs, block.IDs) && slices.Equal(b.Except, block.Except) && slices.Equal(b.Watch, block.Watch)
		}
		if !slices.ContainsFunc(c.Tables, same) {
			c.Tables = append(c.Tables, block)
		}
	}
}

// findTables adds a gap unless a block matches some tables, and each of them has its columns.
func (s *Server) findTables(ctx context.Context, t *budget.Ticket, c *comparison, block keyspace.FollowedTable) error {
	listed, err := s.MatchingTables(ctx, t, block)
	if err != nil {
		return err
	}
	label := ShortName(block.Schema, block.Name, c.database)
	tables := slices.DeleteFunc(slices.Clone(listed), func(l Table) bool { return l.View })
	switch {
	case len(listed) == 0:
		c.gap("table %q matches no table that the user can see; correct its name, or GRANT SELECT on it", label)
	case len(tables) == 0:
		c.gap("table %q is a view, and only tables can be followed; follow the tables that the view reads", label)
	}
	if len(tables) == 0 {
		return nil
	}
	c.Matched = append(c.Matched, reads.Name{Schema: tables[0].Schema, Table: tables[0].Name})
	columns, err := s.FollowedColumns(ctx, t, block)
	if err != nil {
		return err
	}
	c.noteIDs(block, columns)
	cure := "name one of its columns in the block's columns or ids"
	if len(block.Columns) > 1 {
		cure = "name the columns of the key's parts in the block's columns or, if it holds only some, select them all with ids"
	}
	c.wantColumns(block, tables, columns, cure)

	block.Columns = block.Watch
	columns, err = s.FollowedColumns(ctx, t, block)
	c.wantColumns(block, tables, columns, "correct the block's watch, which has no effect until then")
	return err
}

// wantColumns adds a gap for the first of a block's tables that lacks one of its columns.
func (c *comparison) wantColumns(block keyspace.FollowedTable, tables []Table, found []Column, cure string) {
	for _, table := range tables {
		for _, name := range block.Columns {
			isNamed := func(f Column) bool { return strings.EqualFold(f.Name, name) }
			isIt := func(f Column) bool { return f.Schema == table.Schema && f.Table == table.Name && isNamed(f) }
			if slices.ContainsFunc(found, isIt) {
				continue
			}
			if strings.HasSuffix(block.Name, "*") && slices.ContainsFunc(found, isNamed) { // other tables of the block have it
				cure = fmt.Sprintf("if it is not one of the shards, leave it out with except = [%s]", display.HCL(shardsLike(table.Name, block)))
			}
			c.gap("the table %q has no column %q; %s", ShortName(table.Schema, table.Name, c.database), name, cure)
			return
		}
	}
}

// shardsLike returns a pattern for the tables that differ from one only in their number, unless that is all of a block's.
func shardsLike(table string, block keyspace.FollowedTable) string {
	if stem := strings.TrimRight(table, "0123456789"); stem != table && len(stem) >= len(block.Name) {
		return stem + "*"
	}
	return table
}

// noteIDs widens the parts' kinds to a block's columns. An ids query gives ids of the same kind as the other blocks.
func (c *comparison) noteIDs(block keyspace.FollowedTable, columns []Column) {
	if block.IDs != nil {
		c.anyBinary = true // as its query's columns may be
		return
	}
	for _, column := range columns {
		c.anyBinary = c.anyBinary || column.Binary()
		kind := source.AnyIDs
		switch {
		case column.ID == sqldb.IntegerID:
			kind = source.IntegerIDs
		case column.Binary() && c.ks.IDFormat != "":
			kind = source.FormattedIDs
		}
		for i, name := range block.Columns {
			switch {
			case !strings.EqualFold(name, column.Name):
			case c.kinds[i] == "":
				c.kinds[i] = kind
			case c.kinds[i] != kind:
				c.kinds[i] = source.AnyIDs
			}
		}
	}
}

// NeedsOldNumbers reports whether a keyspace caches numbers that only a row's old values could tell from counters.
func (s *Server) NeedsOldNumbers(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace) bool {
	if !ks.MayHaveCounters() || ks.Query == "" {
		return false
	}
	schema, _ := s.Table(ks).Describe(ctx, t) // a query that fails is reported by its loads
	return slices.ContainsFunc(schema.Columns, func(c source.Column) bool {
		return (c.Type == source.Integer || c.Type == source.Decimal || c.Type == source.Float) && !containsFold(ks.IDColumns(), c.Name)
	})
}
