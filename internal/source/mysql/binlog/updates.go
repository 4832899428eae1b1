package binlog

import (
	"context"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Where a query is plain columns of one table, an UPDATE's event has the key's old and new values. They are handed on only
// with the event that ends their transaction. Otherwise:
//  1. a transaction sets a price to 0, and we cache that;
//  2. it then sets the price to 10, or rolls back, so nobody else ever saw the 0.

// maxHeld bounds the bytes of the events that are held. The keys of a larger transaction share their queries anyway, and
// most may not be cached.
const maxHeld = 64 << 10

// heldChanges is those of the current transaction, from the first that has updates.
type heldChanges struct {
	changes []source.Change
	updates map[*keyspace.Keyspace]source.Updates
	bytes   int // of all its events that concern a keyspace
}

// hold reports whether a change has to wait for the end of its transaction.
func (h *heldChanges) hold(c source.Change) bool {
	sofar := h.updates[c.Keyspace]
	if sofar == nil && c.Updates == nil {
		return false
	}
	if sofar == nil {
		if h.updates == nil {
			h.updates = map[*keyspace.Keyspace]source.Updates{}
		}
		sofar = source.Updates{}
		h.updates[c.Keyspace] = sofar
	}
	if c.Unknown != "" || c.Via != nil { // it may concern any of them
		clear(sofar)
	}
	for _, id := range c.IDs {
		sofar.Follow(id, c.Updates)
	}
	h.changes = append(h.changes, c)
	return true
}

// releaseBefore hands on the held changes, unless an event only goes on with their transaction's rows. They keep their
// updates if it is the commit. They lose them at a DELETE in any table, since the log may leave out its cascades. Otherwise:
//  1. a transaction renames a product, and deletes its maker, for which a foreign key sets NULL;
//  2. we cache the new name with the old maker.
func (r *reader) releaseBefore(ctx context.Context, e *replication.BinlogEvent) error {
	var goesOn bool
	switch event := e.Event.(type) {
	case *replication.RowsEvent:
		goesOn = event.Type() != replication.EnumRowsEventTypeDelete
	case *replication.TableMapEvent, *replication.RowsQueryEvent, *replication.MariadbAnnotateRowsEvent:
		goesOn = true
	}
	if goesOn && r.held.bytes <= maxHeld {
		return nil
	}
	changes, updates := r.held.changes, r.held.updates
	r.held.changes, r.held.updates = nil, nil
	for _, c := range changes {
		c.Updates = nil
		if e.Header.EventType == replication.XID_EVENT {
			c.Updates = updates[c.Keyspace]
		}
		if err := r.emit(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// updates returns those of all an event's rows, or nil.
func (rule *rule) updates(table tableName, e *replication.RowsEvent) source.Updates {
	columns := rule.selected(table)
	if columns == nil || e.Type() != replication.EnumRowsEventTypeUpdate || int(e.ColumnCount) != len(rule.all) {
		return nil
	}
	updates := source.Updates{}
	for i := 0; i+1 < len(e.Rows); i += 2 {
		before, hasBefore := rule.encode(columns, e, i)
		after, hasAfter := rule.encode(columns, e, i+1)
		if !hasBefore || !hasAfter || before.ID != after.ID {
			return nil
		}
		_, repeated := updates[after.ID]
		unproven := slices.ContainsFunc(columns, func(c *column) bool {
			return c.mayBePrintedOtherwise() && !sameCell(e.Rows[i][c.Position-1], e.Rows[i+1][c.Position-1])
		})
		if repeated || unproven {
			return nil
		}
		updates[after.ID] = source.Update{Before: before.Value, After: after.Value}
	}
	return updates
}

// selected returns the columns that make the keyspace's values, if they are all plain ones of a table.
func (rule *rule) selected(table tableName) (columns []*column) {
	in := rule.watch.inputs
	if in.plain == nil || in.outdated || rule.block.IDs != nil || (tableName{in.uses[0].Schema, in.uses[0].Table}) != table {
		return nil
	}
	// MariaDB logs a DELETE from a table with system versioning as an UPDATE of that column.
	if slices.ContainsFunc(rule.all, func(c column) bool { return c.Expression == "ROW END" }) {
		return nil
	}
	for _, name := range in.plain {
		found := len(columns)
		for i, c := range rule.all {
			if in.selectsAll() || strings.EqualFold(c.Name, name) {
				columns = append(columns, &rule.all[i])
			}
		}
		if len(columns) == found {
			return nil
		}
	}
	return columns
}

// selectsAll reports whether the query is no more than "SELECT * FROM t", so that the table names and orders its columns.
func (in *inputs) selectsAll() bool { return len(in.plain) == 1 && in.plain[0] == reads.Star }

// encode makes one image of a row into its key's value.
func (rule *rule) encode(columns []*column, e *replication.RowsEvent, image int) (row source.Row, ok bool) {
	cells := make([]sqldb.Cell, len(columns))
	for i, c := range columns {
		at := c.Position - 1
		// The log need not have a generated column's own value.
		if at >= len(e.Rows[image]) || slices.Contains(e.SkippedColumns[image], at) || c.Expression != "" {
			return row, false
		}
		if cells[i], ok = c.cell(e.Rows[image][at]); !ok {
			return row, false
		}
		if rule.watch.inputs.selectsAll() {
			cells[i].Name = c.Name
		}
	}
	return rule.log.server.Table(rule.ks).RowOf(cells)
}

// logsWholeValues reports whether a row of a table is known to be the only one of its key.
func (l *Log) logsWholeValues(ctx context.Context, t *budget.Ticket, use reads.Use) bool {
	indexes, _ := l.server.Indexes(ctx, t, use.Name) // with none, the query is asked
	return catalog.UniqueIn(indexes, use.IDColumns())
}
