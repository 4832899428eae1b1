package sqldb

import (
	"bytes"
	"context"
	"database/sql"
	"slices"
	"strconv"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// IDs passes the next limit ids to yield, in order; the slice is reused. With a nil yield it only counts them, which
// costs less. n counts the ids passed over, repeats included, and is below limit only at the end. It is above limit if
// the collation folds ids together. After an error, what was yielded is incomplete. A single key has the one id "".
func (tb *Table) IDs(ctx context.Context, t *budget.Ticket, from source.Cursor, limit int, yield func(id []byte)) (next source.Cursor, n int, err error) {
	it, err := tb.idsAfter(ctx, t, from)
	if err != nil {
		return from, 0, err
	}
	n, err = it.next(ctx, limit, yield)
	if err != nil {
		return from, 0, err
	}
	return it.at, n, nil
}

// Newest returns the highest ids above a cursor, highest first, at most limit.
func (tb *Table) Newest(ctx context.Context, t *budget.Ticket, after source.Cursor, limit int) ([]string, error) {
	it, err := tb.idsAfter(ctx, t, after)
	if err != nil || it.layout.key.single() {
		return nil, err
	}
	var ids []string
	keep := func(id []byte) { ids = append(ids, string(id)) }
	_, _, err = it.read(ctx, it.layout.highestAbove(after).then(limitTo(limit)), keep)
	if err == nil {
		return ids, nil
	}
	if !it.table.rowFault(err) {
		return nil, err
	}

	// A scan gets past a row that fails, but only goes upwards.
	ids = nil
	for n := limit; n >= max(limit, 1); {
		n, err = it.nextByScan(ctx, limit, keep)
		if err != nil {
			return nil, err
		}
		ids = ids[max(0, len(ids)-limit):]
	}
	slices.Reverse(ids)
	return ids, nil
}

// idIterator goes through a table's ids in order. Whatever lists, counts or pages through ids does so with one.
// It lasts for one ticket, and a later one goes on from its cursor.
type idIterator struct {
	table  *Table
	ticket *budget.Ticket
	layout *layout
	at     source.Cursor // after the last id that was passed; a step that fails leaves it where it was
}

func (tb *Table) idsAfter(ctx context.Context, t *budget.Ticket, from source.Cursor) (*idIterator, error) {
	l, err := tb.layoutAt(ctx, t, from)
	return &idIterator{table: tb, ticket: t, layout: l, at: from}, err
}

// next is one step, as IDs describes it. It uses a statement with a LIMIT where that works, and a scan otherwise.
func (it *idIterator) next(ctx context.Context, limit int, yield func(id []byte)) (n int, err error) {
	byLimit := it.nextByLimit
	if yield == nil {
		byLimit, yield = it.countByLimit, ignoreID
	}
	if it.layout.key.single() {
		if it.at.Started {
			return 0, nil
		}
		yield(nil)
		it.at = past("")
		return 1, nil
	}
	scans, err := it.needsScan(ctx)
	if err != nil {
		return 0, err
	}
	if scans {
		return it.nextByScan(ctx, limit, yield)
	}

	var text []byte // the ids yielded, back to back
	var ends []int
	end, n, err := byLimit(ctx, limit, func(id []byte) {
		text = append(text, id...)
		ends = append(ends, len(text))
		yield(id)
	})
	if err == nil && n > 0 {
		it.at = end
	}
	if !it.table.rowFault(err) {
		return n, err
	}

	// The scan starts where the statement did, and meets again what that sent before it failed.
	sent, start := map[string]bool{}, 0
	for _, end := range ends {
		sent[string(text[start:end])], start = true, end
	}
	return it.nextByScan(ctx, limit, func(id []byte) {
		if !sent[string(id)] {
			yield(id)
		}
	})
}

func ignoreID([]byte) {}

// nextByLimit yields the next ids, and returns the place after them.
func (it *idIterator) nextByLimit(ctx context.Context, limit int, yield func(id []byte)) (end source.Cursor, n int, err error) {
	l := it.layout
	if !l.key.folds() {
		return it.read(ctx, l.firstAbove(l.distinctID(), it.at, limit), yield)
	}

	// A LIMIT could part alice from ALICE, and the next step would start above both. A range cannot.
	end, n, err = it.rangeOf(ctx, limit)
	if err != nil || n == 0 {
		return end, 0, err
	}
	st := l.whereBetween(l.idList(), it.at, end).then(l.idOrder())
	if l.ks.Shape == keyspace.Rows {
		st = l.exactIDs(it.at, end)
	}
	_, rows, err := it.read(ctx, st, yield)
	return end, max(n, rows), err // ids deleted between the two queries must not look like the end
}

// countByLimit is nextByLimit without the ids. It asks for the last one alone, by an OFFSET, which costs the server
// a third of what a count does. Only the final step, which has no id at that offset, is counted.
func (it *idIterator) countByLimit(ctx context.Context, limit int, _ func(id []byte)) (end source.Cursor, n int, err error) {
	st := it.layout.firstAbove(it.layout.distinctID(), it.at, 1).then(" OFFSET " + strconv.Itoa(limit-1))
	end, rows, err := it.read(ctx, st, ignoreID)
	if err != nil || rows > 0 {
		return end, limit, err
	}
	return it.rangeOf(ctx, limit)
}

// rangeOf returns where the next limit ids end, and how many there are. The server does the counting, where it can.
func (it *idIterator) rangeOf(ctx context.Context, limit int) (end source.Cursor, n int, err error) {
	l := it.layout
	st := l.firstAbove(l.distinctID(), it.at, limit)
	if kind := l.key.parts[0].kind; !l.key.bare() || kind == UUID || kind == BinaryID { // MAX takes one column, and not of every type
		return it.read(ctx, st, ignoreID)
	}
	st.text = "SELECT COUNT(*), MAX(" + l.idList() + ") FROM (" + st.text + ") AS stoker_page"
	err = it.table.readCells(ctx, it.ticket, st, func(row []cell) (err error) {
		end = past(string(l.key.parts[0].kind.canonical(row[1].text)))
		n, err = strconv.Atoi(string(row[0].text))
		return err
	})
	return end, n, err
}

// read yields a statement's ids, leaving out one that repeats the one before. If it has rows, end is after the last.
func (it *idIterator) read(ctx context.Context, st statement, yield func(id []byte)) (end source.Cursor, rows int, err error) {
	var previous []byte
	err = it.eachRow(ctx, st, func(id []byte) error {
		rows++
		if rows == 1 || !bytes.Equal(id, previous) {
			previous = append(previous[:0], id...)
			yield(id)
		}
		return nil
	})
	return it.layout.key.past(string(previous)), rows, err
}

// eachRow runs a statement whose columns are the key's parts, and passes on the id of each row; the slice is reused.
func (it *idIterator) eachRow(ctx context.Context, st statement, each func(id []byte) error) error {
	k := it.layout.key.leading()
	var buf []byte
	return it.table.read(ctx, it.ticket, st, func(types []*sql.ColumnType) (rowFunc, error) {
		if !slices.EqualFunc(types, k.parts, func(t *sql.ColumnType, p part) bool { return it.layout.dialect.Type(t).ID == p.kind }) {
			return nil, errIDChanged
		}
		return func(row []cell) error {
			id, _ := k.read(row, &buf)
			return each(id)
		}, nil
	})
}
