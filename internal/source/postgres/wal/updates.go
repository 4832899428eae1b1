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

// noteUpdate adds a row's values to the change that a rule is gathering. If it cannot, that change has none at all.
func (r *reader) noteUpdate(rule *rule, c *source.Change, changed row) {
	id, u, known := r.updateOf(rule, changed)
	if !known {
		rule.untold, c.Updates = true, nil
		return
	}
	if c.Updates == nil {
		c.Updates = source.Updates{}
	}
	c.Updates.Follow(id, source.Updates{id: u})
	r.valueBytes += len(u.Before) + len(u.After)
	r.untold = r.valueBytes > source.MaxUpdateBytes
}

func (r *reader) updateOf(rule *rule, changed row) (id string, _ source.Update, known bool) {
	if r.untold || rule.untold || rule.finder != nil || !changed.updated || !changed.whole {
		return "", source.Update{}, false
	}
	query := r.log.definitions.analysisOf(rule.ks)
	if query == nil || query.Plain == nil || query.Uses[0].Name != (reads.Name{Schema: rule.block.Schema, Table: rule.block.Name}) {
		return "", source.Update{}, false
	}
	before, hasBefore := r.encode(rule, query.Plain, func(i int) *pglogrepl.TupleDataColumn { return changed.before.Columns[i] })
	after, hasAfter := r.encode(rule, query.Plain, changed.cell)
	return after.ID, source.Update{Before: before.Value, After: after.Value}, hasBefore && hasAfter && before.ID == after.ID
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
		switch value := cell(i); {
		case value.DataType == pglogrepl.TupleDataTypeNull:
			out.Null = true
		case value.DataType == pglogrepl.TupleDataTypeText && len(value.Data) <= source.MaxUpdateBytes:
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
