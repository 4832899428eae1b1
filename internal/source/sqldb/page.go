package sqldb

import (
	"context"
	"errors"
	"slices"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Page returns the next limit ids, in order. It has fewer if their values are large or slow, and more if the
// collation folds further ids onto one of them. Only Done tells the end.
func (tb *Table) Page(ctx context.Context, t *budget.Ticket, from source.Cursor, limit int) (source.Page, error) {
	it, err := tb.idsAfter(ctx, t, from)
	if err != nil {
		return source.Page{}, err
	}
	if tb.ks.Keys.Single() {
		rows, err := tb.Load(ctx, t, []string{""})
		if err != nil {
			return source.Page{}, err
		}
		return source.Page{Rows: rows, From: from, Next: past(""), Done: true}, nil
	}
	scans, err := it.needsScan(ctx)
	if err != nil {
		return source.Page{}, err
	}
	if !scans {
		byRange := it.pageOfRows
		if tb.ks.Shape == keyspace.Rows {
			byRange = it.pageOfArrays
		}
		p, err := byRange(ctx, tb.pageSize(limit))
		if !tb.curedByLoad(err) {
			return p, err
		}
	}
	return it.pageByIDs(ctx, tb.pageSize(limit))
}

func (tb *Table) pageSize(limit int) int {
	if size := tb.BatchSize(); size < source.MaxBatch {
		limit = min(limit, size)
	}
	return max(limit, 1)
}

// curedByLoad reports whether asking for the same rows by id would get past an error.
func (tb *Table) curedByLoad(err error) bool { return tb.rowFault(err) || errors.Is(err, errTooLarge) }

// pageByIDs lists the ids and then loads them. Those that the load leaves go on in the cursor.
func (it *idIterator) pageByIDs(ctx context.Context, limit int) (source.Page, error) {
	var ids []string
	from, seen := it.at, map[string]bool{}
	n, err := it.next(ctx, limit, func(id []byte) {
		if !seen[string(id)] {
			seen[string(id)] = true
			ids = append(ids, string(id))
		}
	})
	if err != nil {
		return source.Page{}, err
	}
	if len(ids) == 0 {
		return source.Page{From: from, Next: it.at, Done: n < limit}, nil
	}
	rows, err := it.table.Load(ctx, it.ticket, ids)
	if err != nil {
		return source.Page{}, err
	}
	s, rest := scanAt(it.at), ids[len(rows):]
	if len(rest) > 0 {
		s.ids = slices.Concat(rest, s.ids)
	}
	next := s.cursor(it.layout, rows[len(rows)-1].ID)
	return source.Page{Rows: rows, From: from, Next: next, Done: n < limit && len(rest) == 0}, nil
}

// pageOfRows reads one row too many, which shows whether the last id has a second row.
func (it *idIterator) pageOfRows(ctx context.Context, limit int) (source.Page, error) {
	var c *collector
	sawNextID := false
	c = newCollector(limit, func([]byte) (bool, error) {
		if c.bytes >= loadBytes {
			sawNextID = true
			return false, errEnough
		}
		sawNextID = c.rows > limit
		return !sawNextID, nil
	})
	c.digests = make([]uint64, 0, limit)
	l := it.layout
	p, err := it.readPage(ctx, l.firstAbove(l.everything(), it.at, limit+1), c, limit)
	if err != nil {
		return source.Page{}, err
	}
	p.Done = !sawNextID && c.rows <= limit
	if !p.Done && l.key.folds() {
		return it.completeLastID(ctx, p)
	}
	if len(c.digests) == len(p.Rows) { // or else an id has several rows
		p.Digests = c.digests
	}
	return p, nil
}

// pageOfArrays finds the page's last id first, since a LIMIT on rows could cut an array.
func (it *idIterator) pageOfArrays(ctx context.Context, limit int) (source.Page, error) {
	end, n, err := it.rangeOf(ctx, limit)
	if err != nil {
		return source.Page{}, err
	}
	if n == 0 {
		return source.Page{From: it.at, Next: it.at, Done: true}, nil
	}
	var c *collector
	full := false
	c = newCollector(n, func([]byte) (bool, error) {
		full = c.bytes >= loadBytes
		if full {
			return false, errEnough
		}
		return true, nil
	})
	l := it.layout
	p, err := it.readPage(ctx, l.whereBetween(l.everything(), it.at, end).then(l.rowOrder()), c, n)
	switch {
	case err != nil:
		return source.Page{}, err
	case !full:
		p.Next, p.Done = end, n < limit
	case l.key.folds():
		return it.completeLastID(ctx, p)
	}
	return p, nil
}

// readPage makes a page of what a collector keeps from a statement that asks for up to limit ids. A page ends by
// itself when it is large, so only its time says how many ids to ask for next.
func (it *idIterator) readPage(ctx context.Context, st statement, c *collector, limit int) (source.Page, error) {
	cost, err := it.table.collect(ctx, it.ticket, it.layout, st, c)
	if it.table.timedOut(err) {
		it.table.pace.ranOut(limit)
	}
	if err != nil {
		return source.Page{}, err
	}
	if cost.bytes < batchBytes {
		it.table.pace.learn(statementCost{ids: cost.ids, took: cost.took})
	}
	p := source.Page{Rows: c.result(), From: it.at, Next: it.at}
	if len(p.Rows) > 0 {
		p.Next = it.layout.key.past(p.Rows[len(p.Rows)-1].ID)
	}
	return p, nil
}

// completeLastID reads every row that the collation takes for the page's last id. The page may have
// ended among them, and the next one starts above them all.
func (it *idIterator) completeLastID(ctx context.Context, p source.Page) (source.Page, error) {
	last := it.layout.key.idAt(p.Next)
	c := newCollector(1, admitAll)
	if _, err := it.table.collect(ctx, it.ticket, it.layout, it.layout.batch([]string{last}), c); err != nil {
		return source.Page{}, err
	}
	p.Rows = slices.DeleteFunc(p.Rows, func(row source.Row) bool {
		// The last id goes even if it was deleted meanwhile: what was read of it may be a part.
		_, again := c.index[row.ID]
		return again || row.ID == last
	})
	p.Rows = append(p.Rows, c.result()...)
	return p, nil
}
