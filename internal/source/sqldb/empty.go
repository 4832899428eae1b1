package sqldb

import (
	"context"
	"regexp"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// These only choose what to try first, so a word in a string or a comment does no harm.
var (
	groups = regexp.MustCompile(`(?i)\b(group\s+by|distinct)\b`)
	// No LIMIT may follow these clauses, and under ORDER BY one saves nothing.
	cannotStopEarly = regexp.MustCompile(`(?i)\b(limit|offset|fetch|for|lock|order\s+by)\b[^)]*$`)
)

// checkNotEmpty returns ErrEmpty unless the query has some row. The first row of a query with GROUP BY costs as much
// as all of them, so it asks first for an id that lately had one, and then has the query itself stop early.
func (tb *Table) checkNotEmpty(ctx context.Context, t *budget.Ticket, l *layout) error {
	var found []string
	keep := func(id []byte) { found = []string{string(id)} }
	var statements []statement
	if witness := tb.history.lastWitness(&l.key); witness != nil {
		statements = append(statements, l.whereIn(l.idList(), witness).then(limitTo(1)))
	}
	if groups.MatchString(tb.ks.Query) && !cannotStopEarly.MatchString(tb.ks.Query) {
		first := "SELECT " + l.idList() + " FROM (" + tb.ks.Query + "\n" + limitTo(1) + ") AS stoker_source"
		statements = append(statements, statement{text: first + " WHERE " + l.key.parts[0].name + " IS NOT NULL"})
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
