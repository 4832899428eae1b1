package sqldb

import (
	"context"
	"errors"
	"slices"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Ids of several parts are sorted as an index has them, which need not be as the key has them. Indexes come and go, and
// a walk that changed its order would skip ids, so a cursor holds its order: a letter for each part, and then the id.

// maxOrderTrials bounds the plans that are asked for to find an order.
const maxOrderTrials = 32

var errCursor = errors.New("the saved place does not fit the key's columns; start the job again")

func past(text string) source.Cursor { return source.Cursor{After: text, Started: true} }

// past returns the place after an id.
func (k *key) past(id string) source.Cursor {
	if len(k.parts) < 2 {
		return past(id)
	}
	letters := make([]byte, len(k.order))
	for n, i := range k.order {
		letters[n] = 'a' + byte(i)
	}
	return past(string(letters) + id)
}

// idAt returns the id that a cursor is after.
func (k *key) idAt(c source.Cursor) string {
	if len(k.parts) < 2 {
		return c.After
	}
	return c.After[len(k.parts):]
}

func (l *layout) sortedBy(order []int) *layout {
	sorted := *l
	sorted.key.order = order
	return &sorted
}

// layoutAt returns the layout by which to go on from a cursor.
func (tb *Table) layoutAt(ctx context.Context, t *budget.Ticket, from source.Cursor) (*layout, error) {
	l, err := tb.layout(ctx, t)
	switch {
	case err != nil || l.key.single():
		return l, err
	case from.Started:
		return l.resumed(from)
	case len(l.key.parts) == 1:
		return l, nil
	}
	if order := tb.order.Load(); order != nil {
		return l.sortedBy(*order), nil
	}
	order, err := tb.indexedOrder(ctx, t, l)
	if err != nil {
		return nil, err
	}
	tb.order.Store(&order)
	return l.sortedBy(order), nil
}

// resumed takes the order from a cursor, which may have been stored, and so is checked.
func (l *layout) resumed(from source.Cursor) (*layout, error) {
	if n := len(l.key.parts); n > 1 {
		var order []int
		for _, letter := range []byte(from.After[:min(n, len(from.After))]) {
			order = append(order, int(letter)-'a')
		}
		if !slices.Equal(slices.Sorted(slices.Values(order)), l.key.order) {
			return nil, errCursor
		}
		l = l.sortedBy(order)
	}
	for _, c := range []source.Cursor{from, scanAt(from).end} {
		if c.Started && !l.key.spells(l.key.idAt(c)) {
			return nil, errCursor
		}
	}
	return l, nil
}

// indexedOrder finds an order of the parts that the server need not sort by. It falls back on the key's own.
func (tb *Table) indexedOrder(ctx context.Context, t *budget.Ticket, l *layout) ([]int, error) {
	own := l.key.order
	pending := [][]int{own} // and the starts of other orders, the next to try first
	for _, i := range own {
		pending = append(pending, []int{i})
	}
	for trial := 0; trial < maxOrderTrials && len(pending) > 0; trial++ {
		order := pending[0]
		pending = pending[1:]
		plan, err := tb.plan(ctx, t, l.sortedBy(order).firstAbove(l.idList(), source.Cursor{}, 1))
		switch {
		case errors.Is(err, ErrNoPlan) || tb.rowFault(err):
			return own, nil
		case err != nil:
			return nil, err
		case plan.Sorts:
			continue
		case len(order) == len(own):
			return order, nil
		}
		var longer [][]int
		for _, i := range own {
			if !slices.Contains(order, i) {
				longer = append(longer, append(slices.Clone(order), i))
			}
		}
		pending = append(longer, pending...)
	}
	return own, nil
}
