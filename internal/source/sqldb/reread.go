package sqldb

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Reread returns the present answer for each of a page's first rows, in their order: for all of them,
// from one query, unless they have become large or slow, or one fails.
func (tb *Table) Reread(ctx context.Context, t *budget.Ticket, p source.Page) ([]source.Row, error) {
	if len(p.Rows) == 0 {
		return nil, nil
	}
	l, err := tb.layoutAt(ctx, t, p.Next)
	if err != nil {
		return nil, err
	}
	if tb.ks.Keys.Single() || p.Next.Ahead != nil { // the page itself was read by id
		return tb.Load(ctx, t, idsIn(p))
	}
	c := collectorOf(nil)
	c.earlier = &p
	_, err = tb.collect(ctx, t, l, l.whereBetween(l.everything(), p.From, p.Next).then(l.rowOrder()), c)
	switch {
	case tb.curedByLoad(err):
		return tb.Load(ctx, t, idsIn(p))
	case err != nil:
		return nil, err
	case c.earlier != nil && c.rows == len(p.Rows):
		return slices.Clone(p.Rows), nil
	}
	c.diverge()
	return c.result(), nil
}

func idsIn(p source.Page) []string {
	ids := make([]string, len(p.Rows))
	for i, row := range p.Rows {
		ids[i] = row.ID
	}
	return ids
}

var digestSeed = maphash.MakeSeed()

// digestOf stands for a row as the server sent it. The seed is random, so no row can be made to pass for another.
func digestOf(row []cell) (digest uint64) {
	for _, c := range row {
		next := struct {
			before, text uint64
			null         bool
		}{digest, maphash.Bytes(digestSeed, c.text), c.null}
		digest = maphash.Comparable(digestSeed, next)
	}
	return digest
}

// repeats reports whether a row, like all before it, is the one that the earlier read had in its place. It
// then needs no encoding.
func (c *collector) repeats(row []cell) bool {
	if c.earlier == nil {
		return false
	}
	if c.rows < len(c.earlier.Digests) && digestOf(row) == c.earlier.Digests[c.rows] {
		c.rows++
		return true
	}
	c.diverge()
	return false
}

// diverge stops comparing, and has the collector go on as if it had encoded the rows so far.
func (c *collector) diverge() {
	if c.earlier == nil {
		return
	}
	for i, row := range c.earlier.Rows {
		c.open(row.ID)
		if i < c.rows {
			c.groups[i] = group{id: row.ID, rows: 1, value: row.Value, null: row.Outcome == source.Absent, cause: row.Problem}
			c.bytes += len(row.Value)
		}
	}
	c.earlier = nil
}
