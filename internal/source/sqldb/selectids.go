package sqldb

import (
	"bytes"
	"context"
	"database/sql"

	"github.com/cache-stoker/stoker/internal/source/budget"
)

// maxSelectedIDs bounds the list that SelectIDs holds in memory.
const maxSelectedIDs = 1_000_000

// SelectIDs runs a query as it is and returns the ids in its first columns, in order, without repeats or NULLs.
func (tb *Table) SelectIDs(ctx context.Context, t *budget.Ticket, query string) ([]string, error) {
	tooMany := configErrorf("prewarm's ids query returns more than %d ids; add a LIMIT, or remove ids to fill every row", maxSelectedIDs)
	return tb.selectIDs(ctx, t, query, "prewarm's ids query", maxSelectedIDs, tooMany)
}

// SelectKeys is SelectIDs for a query from the command line. It returns keys, and refuses an id that no row's key can have.
func (tb *Table) SelectKeys(ctx context.Context, t *budget.Ticket, query string, limit int) ([]string, error) {
	l, err := tb.layout(ctx, t)
	if err != nil {
		return nil, err
	}
	ids, err := tb.selectIDs(ctx, t, query, "the given query", limit, configErrorf("the given query returns more than %d ids; add a LIMIT", limit))
	if err != nil {
		return nil, err
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = tb.ks.Key(id)
		if !l.fits(id) {
			return nil, configErrorf("the given query returns %.100q, which cannot be an id of %s; select %q first, as the keyspace's own query has them",
				id, tb.ks.Label, tb.ks.IDColumns())
		}
	}
	return keys, nil
}

// selectIDs calls the query by its name in errors.
func (tb *Table) selectIDs(ctx context.Context, t *budget.Ticket, query, name string, limit int, tooMany error) ([]string, error) {
	l, err := tb.layout(ctx, t)
	if err != nil {
		return nil, err
	}
	var ids []string
	var buf []byte
	var k key
	seen := map[string]bool{}
	keep := func(row []cell) error {
		if k.anyNull(row) {
			return nil
		}
		for i, p := range l.key.parts {
			if p.kind == IntegerID {
				row[i].text = wholeNumber(row[i].text)
			}
		}
		text, _ := k.read(row, &buf)
		if seen[string(text)] {
			return nil
		}
		if len(ids) == limit {
			return tooMany
		}
		id := string(text)
		ids, seen[id] = append(ids, id), true
		return nil
	}
	err = tb.read(ctx, t, statement{text: query}, func(types []*sql.ColumnType) (_ rowFunc, err error) {
		k, err = tb.leadingKey(types, name)
		for i := range k.parts {
			// The keyspace's column says how a part is written, though this query may have made text of its bytes already.
			k.parts[i].kind = l.key.parts[i].kind
			if l.key.parts[i].format == "" {
				k.parts[i].format = ""
			}
		}
		return keep, err
	})
	if err != nil {
		return nil, tb.blame(name, err)
	}
	return ids, nil
}

// ReadIDs runs a query as it is, and yields the id in each row's first columns until yield returns an error.
// It needs no query of the keyspace's own.
func (tb *Table) ReadIDs(ctx context.Context, t *budget.Ticket, query string, args []any, yield func(id string) error) error {
	var buf []byte
	return tb.read(ctx, t, statement{text: query, args: args}, func(types []*sql.ColumnType) (rowFunc, error) {
		k, err := tb.leadingKey(types, "it")
		return func(row []cell) error {
			if k.anyNull(row) {
				return nil
			}
			id, _ := k.read(row, &buf)
			return yield(string(id))
		}, err
	})
}

// ReadCells runs a query as it is, and yields each row until yield returns an error. The row is reused.
func (tb *Table) ReadCells(ctx context.Context, t *budget.Ticket, query string, args []any, yield func(row []Cell) error) error {
	var cells []Cell
	return tb.readCells(ctx, t, statement{text: query, args: args}, func(row []cell) error {
		cells = cells[:0]
		for _, c := range row {
			cells = append(cells, Cell{Text: string(c.text), Null: c.null})
		}
		return yield(cells)
	})
}

// wholeNumber drops a fraction of zeros. Arithmetic and UNION can make 7.00 of 7.
func wholeNumber(text []byte) []byte {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(bytes.Trim(fraction, "0")) > 0 {
		return text
	}
	return whole
}
