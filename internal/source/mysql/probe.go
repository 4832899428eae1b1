package mysql

import (
	"context"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// probe returns ErrEmpty unless the query has some row. It asks first for an id that lately had one,
// since the first row of a query with GROUP BY costs as much as all of them.
func (tb *Table) probe(ctx context.Context, t *budget.Ticket, l *layout) error {
	var found []string
	keep := func(id []byte) { found = []string{string(id)} }
	var statements []statement
	if witness := tb.history.lastWitness(&l.key); witness != nil {
		statements = append(statements, l.whereIn(l.idList(), witness).then(limitTo(1)))
	}
	statements = append(statements, l.anyID())

	var err error
	for _, st := range statements {
		_, _, err = tb.readIDs(ctx, t, l, st, keep)
		if found != nil || err != nil && !rowFault(err) {
			break
		}
	}
	if found == nil && rowFault(err) {
		_, _, err = tb.scanIDs(ctx, t, l, source.Cursor{}, 1, keep)
	}
	tb.history.setWitness(found)
	if err == nil && found == nil {
		return source.ErrEmpty
	}
	return err
}

// responds returns an error if the query runs out of time even when it reads no row. Asking for fewer
// ids is then no cure.
func (tb *Table) responds(ctx context.Context, t *budget.Ticket) error {
	st := noRows(tb.ks).within(min(tb.ks.QueryLimit(), clientMargin))
	err := tb.readCells(ctx, t, st, skipRow)
	if timedOut(err) {
		return ErrBlocked
	}
	return err
}
