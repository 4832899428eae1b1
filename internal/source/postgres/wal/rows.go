package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

const (
	wholeRow = pglogrepl.UpdateMessageTupleTypeOld
	// maxGathered is how many ids of one transaction are handed over at a time.
	maxGathered = 500
)

// row is one change to one row.
type row struct {
	updated       bool
	before, after *pglogrepl.TupleData // an update has none before unless its replica identity has changed, or is FULL
	whole         bool                 // before has every column, and not only the replica identity's
}

// cell returns a column of the row after the change. The stream leaves out a large value that has not changed.
func (r row) cell(i int) *pglogrepl.TupleDataColumn {
	if c := r.after.Columns[i]; c.DataType != pglogrepl.TupleDataTypeToast || r.before == nil {
		return c
	}
	return r.before.Columns[i]
}

// changed reports whether an update changed a column. It needs the whole row from before.
func (r row) changed(i int) bool {
	before, after := r.before.Columns[i], r.cell(i)
	return before.DataType != after.DataType || !bytes.Equal(before.Data, after.Data)
}

// rule is one table block of one keyspace, for one table.
type rule struct {
	ks      *keyspace.Keyspace
	block   keyspace.FollowedTable // with the table's own name
	table   string
	all     []*pglogrepl.RelationMessageColumn
	columns []int // where each of the block's is among them, or -1
	binary  []bool
	finder  source.Finder // of its ids query, if it has one

	watched  []int             // nil if every update counts
	analysis *catalog.Coverage // from which watched was worked out

	gathered *source.Change // of the current transaction
}

// rulesOf finds the blocks that follow a table, under its own name or that of a table which it is a part of.
func (r *reader) rulesOf(ctx context.Context, m *pglogrepl.RelationMessage) (rules []*rule, err error) {
	var names []struct {
		Schema, Table string
		Generates     bool
	}
	err = r.log.server.Ask(ctx, budget.Refresh, &names, `WITH RECURSIVE tree(oid) AS (SELECT $1::oid UNION SELECT inhparent FROM tree JOIN pg_inherits ON inhrelid = oid)
		SELECT nspname AS schema, relname AS table, EXISTS (SELECT FROM pg_attribute WHERE attrelid = oid AND attgenerated <> '') AS generates
		FROM tree JOIN pg_class USING (oid) JOIN (SELECT oid AS relnamespace, nspname FROM pg_namespace) n USING (relnamespace)`, m.RelationID)
	for _, table := range names {
		for ks, c := range r.coverage {
			for _, block := range c.Tables {
				if err != nil || !block.Matches(table.Schema, table.Table) {
					continue
				}
				block.Schema, block.Name = table.Schema, table.Table
				if table.Generates { // the stream lacks such a column, and what it is made of is not known here
					block.Watch = nil
				}
				rule := &rule{ks: ks, block: block, table: block.String(), all: m.Columns}
				rules, err = append(rules, rule), rule.findColumns(ctx, r.log.server)
			}
		}
	}
	return rules, err
}

func (rule *rule) place(name string) int {
	if i := slices.IndexFunc(rule.all, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(rule.all, func(c *pglogrepl.RelationMessageColumn) bool { return strings.EqualFold(c.Name, name) })
}

func (rule *rule) findColumns(ctx context.Context, server *postgres.Server) error {
	block := rule.block
	return server.Budget().Do(ctx, budget.Refresh, func(t *budget.Ticket) error {
		described, err := server.FollowedColumns(ctx, t, block)
		for _, name := range block.Columns {
			c := catalog.Named(described, name)
			rule.columns, rule.binary = append(rule.columns, rule.place(name)), append(rule.binary, c.Binary())
			if block.IDs != nil {
				rule.finder = server.Finder(rule.ks, block, c.ID)
			}
		}
		return err
	})
}

// passesOver reports whether a change is an update of only such columns as the block's watch leaves out.
func (r *reader) passesOver(rule *rule, changed row) bool {
	if rule.block.Watch == nil || !changed.updated || !changed.whole {
		return false
	}
	if latest := r.log.definitions.analysisOf(rule.ks); latest != rule.analysis {
		rule.watch(latest)
	}
	return rule.watched != nil && !slices.ContainsFunc(rule.watched, changed.changed)
}

// watch has only some columns count: those that the block lists, the ones that lead to keys, and the query's. With no
// analysis the query may read any, so all count.
func (rule *rule) watch(analysis *catalog.Coverage) {
	block := rule.block
	rule.analysis, rule.watched = analysis, nil
	if analysis == nil || slices.ContainsFunc(block.Watch, func(name string) bool { return rule.place(name) < 0 }) {
		return
	}
	names := slices.Concat(block.Columns, block.Watch)
	for _, use := range analysis.Uses {
		if block.Matches(use.Schema, use.Table) {
			names = append(names, use.Mentioned...)
		}
	}
	for i, c := range rule.all {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, c.Name) }) {
			rule.watched = append(rule.watched, i)
		}
	}
}

// gathering returns the change to which a rule adds the rows of the current transaction.
func (r *reader) gathering(rule *rule) *source.Change {
	if rule.gathered == nil {
		rule.gathered = &source.Change{Keyspace: rule.ks, Table: rule.table, Via: rule.finder}
		r.touched = append(r.touched, rule)
	}
	return rule.gathered
}

func (r *reader) truncate(tables []uint32) {
	for _, oid := range tables {
		for _, rule := range r.tables[oid] {
			r.gathering(rule).Unknown = "TRUNCATE named " + rule.table
		}
	}
}

func (r *reader) row(ctx context.Context, table uint32, changed row) error {
	full := false
	for _, rule := range r.tables[table] {
		if r.passesOver(rule, changed) {
			continue
		}
		c := r.gathering(rule)
		c.New = c.New || changed.before == nil && !changed.updated
		if err := rule.add(c, changed); err != nil {
			c.Unknown = fmt.Sprintf("a change to %s names no keys: %v", rule.table, err)
		}
		full = full || len(c.IDs) >= maxGathered
	}
	if full {
		return r.flush(ctx)
	}
	return nil
}

// add puts the ids that a row had and has in a change.
func (rule *rule) add(c *source.Change, changed row) error {
	if slices.Contains(rule.columns, -1) {
		return errNotSent
	}
	hasOldID := changed.before != nil && !slices.ContainsFunc(rule.columns, func(i int) bool { return rule.all[i].Flags&1 == 0 })
	if hasOldID {
		id, err := rule.addID(c, func(i int) *pglogrepl.TupleDataColumn { return changed.before.Columns[i] })
		if err != nil {
			return err
		}
		if changed.whole && rule.finder == nil && rule.ks.MayHaveCounters() {
			rule.noteTransitions(c, id, changed)
		}
	}
	switch {
	case changed.after != nil:
		_, err := rule.addID(c, changed.cell)
		return err
	case !hasOldID:
		return errNotSent
	default:
		return nil
	}
}

var errNotSent = errors.New("the stream leaves out the column that leads to them, and `stoker check` says why")

// addID adds the id in some cells or, for an ids query, the value of its column. A NULL leads to no key.
func (rule *rule) addID(c *source.Change, cell func(int) *pglogrepl.TupleDataColumn) (id string, err error) {
	parts := make([]sqldb.IDPart, len(rule.columns))
	for n, i := range rule.columns {
		switch value := cell(i); {
		case value.DataType == pglogrepl.TupleDataTypeNull:
			return "", nil
		case value.DataType == pglogrepl.TupleDataTypeToast:
			return "", errNotSent
		case rule.binary[n]:
			parts[n] = sqldb.IDPart{Text: string(postgres.Bytes(value.Data)), Binary: true}
		default:
			parts[n].Text = string(value.Data)
		}
	}
	id = catalog.IDIn(rule.ks, rule.finder != nil, parts)
	if len(c.IDs) == 0 || c.IDs[len(c.IDs)-1] != id {
		c.IDs = append(c.IDs, id)
	}
	return id, nil
}

// noteTransitions adds the numbers that a change replaced in a whole row.
func (rule *rule) noteTransitions(c *source.Change, id string, changed row) {
	number := func(cell *pglogrepl.TupleDataColumn) string {
		const longest = 80
		if len(cell.Data) > longest || !codec.IsNumber(string(cell.Data)) {
			return ""
		}
		return string(cell.Data)
	}
	for i, column := range rule.all {
		t := source.Transition{Column: column.Name, From: number(changed.before.Columns[i])}
		if changed.after != nil {
			t.To = number(changed.cell(i))
		}
		c.NoteTransition(id, t)
	}
}
