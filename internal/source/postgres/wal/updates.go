package wal

import (
	"github.com/jackc/pglogrepl"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Where a query is plain columns of a table whose replica identity is FULL, an update has the key's old and new values. They
// are handed on only at the commit, and only if they tell all that became of those rows. Otherwise:
//  1. a transaction sets a price to 0, and we cache that;
//  2. it then deletes the row, or sets the price to 10 in a way that we cannot encode, so nobody else ever saw the 0.

// noteUpdate adds a row's values to the change that a rule is gathering.
func (r *reader) noteUpdate(rule *rule, c *source.Change, changed row) {
	query, table := r.log.definitions.analysisOf(rule.ks), reads.Name{Schema: rule.block.Schema, Table: rule.block.Name}
	if r.untold || query == nil || query.Plain == nil || query.Uses[0].Name != table || rule.finder != nil {
		c.Updates = nil
		return
	}
	if r.untold = !changed.updated || !changed.whole; r.untold {
		return
	}
	before, hasBefore := r.encode(rule, query.Plain, func(i int) *pglogrepl.TupleDataColumn { return changed.before.Columns[i] })
	after, hasAfter := r.encode(rule, query.Plain, changed.cell)
	r.valueBytes += len(before.Value) + len(after.Value)
	if r.untold = !hasBefore || !hasAfter || before.ID != after.ID || r.valueBytes > source.MaxUpdateBytes; r.untold {
		return
	}
	if c.Updates == nil {
		c.Updates = source.Updates{}
	}
	c.Updates.Follow(after.ID, source.Updates{after.ID: {Before: before.Value, After: after.Value}})
}

// encode makes one image of a row into its key's value.
func (r *reader) encode(rule *rule, selected reads.Plain, cell func(int) *pglogrepl.TupleDataColumn) (row source.Row, ok bool) {
	names := make([]string, len(rule.all))
	for i, column := range rule.all {
		names[i] = column.Name
	}
	var cells []sqldb.Cell
	for _, i := range selected.Places(names) {
		var out sqldb.Cell
		switch value := cell(i); value.DataType {
		case pglogrepl.TupleDataTypeNull:
			out.Null = true
		case pglogrepl.TupleDataTypeText:
			if out, ok = r.log.server.Cell(rule.all[i].DataType, value.Data); !ok {
				return row, false
			}
		default:
			return row, false
		}
		if selected.All() {
			out.Name = names[i]
		}
		cells = append(cells, out)
	}
	return r.log.server.Table(rule.ks).RowOf(cells)
}
