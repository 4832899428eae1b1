package sqldb

import (
	"context"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// checkNotEmpty returns ErrEmpty unless the query has some row. It asks first for an id that lately had one,
// since the first row of a query with GROUP BY costs as much as all of them.
func (tb *Table) checkNotEmpty(ctx context.Context, t *budget.Ticket, l *layout) error {
	var found []string
	keep := func(id []byte) { found = []string{string(id)} }
	var statements []statement
	if witness := tb.history.lastWitness(&l.key); witness != nil {
		statements = append(statements, l.whereIn(l.idList(), witness).then(limitTo(1)))
	}
	statements = append(statements, l.anyID())

	it := idIterator{table: tb, ticket: t, layout: l}
	var err error
	for _, st := range statements {
		_, _, err = it.read(ctx, st, keep)
		cannotAsk := err != nil && !tb.rowFault(err)
		if found != nil || cannotAsk {
			break
		}
	}
	if found == nil && tb.rowFault(err) {
		_, err = it.nextByScan(ctx, 1, keep)
	}
	tb.history.setWitness(found)
	if err == nil && found == nil {
		return source.ErrEmpty
	}
	return err
}
