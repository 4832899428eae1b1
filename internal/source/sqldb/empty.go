package sqldb

import (
	"context"
	"iter"
	"regexp"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// No LIMIT may follow these clauses, and under ORDER BY one saves nothing. This only chooses what to try first, so a
// word in a string or a comment does no harm.
var cannotStopEarly = regexp.MustCompile(`(?i)\b(limit|offset|fetch|for|lock|order\s+by)\b[^)]*$`)

// checkNotEmpty returns ErrEmpty unless the query has some row.
func (tb *Table) checkNotEmpty(ctx context.Context, t *budget.Ticket, l *layout) error {
	var found []string
	keep := func(id []byte) { found = []string{string(id)} }
	it := idIterator{table: tb, ticket: t, layout: l}
	var err error
	for st := range it.waysToAnyID(ctx) {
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

// waysToAnyID yields statements for one id, the cheapest first. Only the last shows that there is none, and under
// GROUP BY it costs as much as all the rows. So the others ask for an id that lately had a row, then for a few that are
// likely to, and then have the query itself stop early.
func (it *idIterator) waysToAnyID(ctx context.Context) iter.Seq[statement] {
	tb, l := it.table, it.layout
	anyOf := func(ids []string) statement { return l.whereIn(l.idList(), ids).then(limitTo(1)) }
	return func(yield func(statement) bool) {
		if witness := tb.history.lastWitness(&l.key); witness != nil && !yield(anyOf(witness)) {
			return
		}
		if costly, _ := tb.computesAll(ctx, it.ticket, l); costly { // if it cannot ask, nor can the last statement
			if ids := it.likelyIDs(ctx); ids != nil && !yield(anyOf(ids)) {
				return
			}
			first := "SELECT " + l.idList() + " FROM (" + tb.ks.Query + "\n" + limitTo(1) + ") AS stoker_source WHERE " + l.key.parts[0].name + " IS NOT NULL"
			if !cannotStopEarly.MatchString(tb.ks.Query) && !yield(statement{text: first}) {
				return
			}
		}
		yield(l.anyID())
	}
}

// likelyIDs returns a few ids from the tables that the query reads, or nil. It is only a shortcut, and so has no error.
func (it *idIterator) likelyIDs(ctx context.Context) (ids []string) {
	const fromEach = 3
	for _, query := range it.table.server.idSources(ctx, it.ticket, it.table.ks) {
		_, _, _ = it.read(ctx, statement{text: query + limitTo(fromEach)}, func(id []byte) {
			if it.layout.fits(string(id)) {
				ids = append(ids, string(id))
			}
		})
	}
	return ids
}
