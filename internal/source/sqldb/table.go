package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Table is the rows of one keyspace's query. It is safe for concurrent use.
type Table struct {
	server   *Server
	ks       *keyspace.Keyspace
	known    atomic.Pointer[layout] // nil until described, and again after an error
	computed atomic.Pointer[bool]   // what computesAll found; nil until asked, and again after an error
	order    atomic.Pointer[[]int]  // what indexedOrder found; nil until asked, and again after an error

	pace    *pace
	history history
}

// NewTable returns a Table that shares nothing it learns with the one that Server.Table keeps.
func NewTable(s *Server, ks *keyspace.Keyspace) *Table {
	return &Table{server: s, ks: ks, pace: newPace(ks.QueryLimit())}
}

// Budget returns the server's budget.
func (tb *Table) Budget() *budget.Budget { return tb.server.budget }

// BatchSize returns how many ids are worth asking for at once now.
func (tb *Table) BatchSize() int { return tb.pace.batchSize() }

// Describe checks that the query fits the keyspace's settings. The other methods do so as needed.
func (tb *Table) Describe(ctx context.Context, t *budget.Ticket) (source.Schema, error) {
	l, err := tb.layout(ctx, t)
	if err != nil {
		return source.Schema{}, err
	}
	return source.Schema{Columns: l.valueColumns(), IntegerID: l.key.integer()}, nil
}

func (tb *Table) layout(ctx context.Context, t *budget.Ticket) (*layout, error) {
	if l := tb.known.Load(); l != nil {
		return l, nil
	}
	settings := "query"
	if tb.ks.OrderBy != "" {
		settings = "query or order_by"
	}
	var l *layout
	err := tb.read(ctx, t, tb.noRows(), func(types []*sql.ColumnType) (_ rowFunc, err error) {
		l, err = tb.newLayout(types)
		return skipRow, err
	})
	if err != nil {
		return nil, tb.blame(settings, err)
	}
	tb.known.Store(l)
	return l, nil
}

// zone returns the zone of times that have none: time_zone, or else the DSN's loc, or else the machine's.
func (tb *Table) zone() *time.Location {
	if tb.ks.Format.Zone == time.Local && tb.server.zone != nil {
		return tb.server.zone
	}
	return tb.ks.Format.Zone
}

// A rowFunc takes one row, whose cells are reused for the next. It returns errEnough to stop early.
type rowFunc func(row []cell) error

var errEnough = errors.New("enough rows")

func skipRow([]cell) error { return nil }

// read runs a query. start sees the result's columns and says what to do with each row. The rows were
// all there were, or all that was wanted, only if the error is nil.
func (tb *Table) read(ctx context.Context, t *budget.Ticket, st statement, start func([]*sql.ColumnType) (rowFunc, error)) error {
	var refusal error // ours, and so kept from the budget, which judges the server
	limit := cmp.Or(st.limit, tb.ks.QueryLimit())
	err := tb.server.Run(ctx, t, tb.ks.Label, limit, func(ctx context.Context) (bool, error) {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		began := time.Now()
		if st.took != nil {
			defer func() { *st.took = time.Since(began) }()
		}
		rows, err := tb.server.db.QueryContext(ctx, st.text, st.args...)
		if err != nil {
			return true, tb.censor(st, err)
		}
		defer rows.Close()
		types, err := rows.ColumnTypes()
		if err != nil {
			return true, err
		}
		var each rowFunc
		each, refusal = start(types)
		if refusal != nil {
			return false, nil
		}
		row, targets := newCells(len(types))
		for rows.Next() {
			if err := rows.Scan(targets...); err != nil {
				return false, err
			}
			refusal = each(row)
			if refusal != nil {
				hangUp() // Close would read the rest, however large
				return false, nil
			}
		}
		if rows.Err() == nil && !st.readsNone && time.Since(began) >= limit {
			return false, tb.server.dialect.Spelling().Late
		}
		return false, tb.censor(st, rows.Err())
	})
	if err == nil && !errors.Is(refusal, errEnough) {
		err = refusal
	}
	if err != nil && ctx.Err() == nil && !tb.rowFault(err) && !errors.Is(err, errTooLarge) {
		tb.known.Store(nil)
		tb.computed.Store(nil)
		tb.order.Store(nil)
	}
	return err
}

// readCells is read for a caller that need not know the columns.
func (tb *Table) readCells(ctx context.Context, t *budget.Ticket, st statement, each rowFunc) error {
	return tb.read(ctx, t, st, func([]*sql.ColumnType) (rowFunc, error) { return each, nil })
}

// collect reads whole rows, from a statement that was written for the layout l. They are encoded by
// the result's own columns, which after an ALTER TABLE are no longer those of l. It is for a page, which
// ends by itself at loadBytes unless values are dropped as too long.
func (tb *Table) collect(ctx context.Context, t *budget.Ticket, l *layout, st statement, c *collector) (statementCost, error) {
	return tb.collectUpTo(ctx, t, l, st, c, 2*loadBytes)
}

// collectUpTo is collect with a bound on the bytes that are read or kept. Past it the read ends: in
// errTooLarge, or without an error if only one id was asked for and it is known to be unfit.
func (tb *Table) collectUpTo(ctx context.Context, t *budget.Ticket, l *layout, st statement, c *collector, room int) (cost statementCost, err error) {
	asked := len(c.groups)
	add := func(row []cell) error {
		for i := range row {
			cost.bytes += len(row[i].text)
		}
		err := c.add(row)
		switch {
		case err != nil || max(cost.bytes, c.bytes) <= room:
			return err
		case asked != 1:
			return errTooLarge
		case c.groups[0].cause.Exists():
			return errEnough
		default:
			return nil
		}
	}
	var held heldRows
	hold := func(row []cell) error {
		held.keep(row)
		switch {
		case asked != 1 && held.bytes > room:
			cost.bytes = held.bytes
			return errTooLarge
		case asked == 1 && held.bytes > 2*loadBytes:
			c.groups[0].rows, c.groups[0].cause, held.rows = len(held.rows), causeTooLarge, nil
			return errEnough
		default:
			return nil
		}
	}
	err = tb.read(wholeValues(ctx), t, st.timed(&cost.took), func(types []*sql.ColumnType) (_ rowFunc, err error) {
		if c.layout, err = tb.newLayout(types); err != nil {
			return nil, err
		}
		if !c.layout.key.sameKinds(&l.key) {
			return nil, errIDChanged
		}
		tb.known.Store(c.layout)
		if slices.ContainsFunc(c.layout.columns, column.lacksInstant) {
			return hold, nil
		}
		return add, nil
	})
	if err == nil && len(held.rows) > 0 {
		err = held.release(ctx, t, tb, c, add)
	}
	if err == nil && c.stopped {
		err = tb.confirmWhole(ctx, t, c)
	}
	cost.ids, cost.bytes = len(c.groups), max(cost.bytes, c.bytes)
	if errors.Is(err, errTooLarge) {
		cost.ids = len(slices.DeleteFunc(c.groups, func(g group) bool { return g.rows == 0 }))
	}
	return cost, err
}

// confirmWhole is for a read that was stopped before the server could say that it cut a value short. The server
// computes the values that were kept once more, and sends only their lengths.
func (tb *Table) confirmWhole(ctx context.Context, t *budget.Ticket, c *collector) error {
	length := tb.server.dialect.Spelling().Length
	var ids, lengths []string
	for _, g := range c.groups {
		if g.rows > 0 && !g.cause.Exists() {
			ids = append(ids, g.id)
		}
	}
	if len(ids) == 0 || length == "" {
		return nil
	}
	for _, column := range c.layout.columns {
		lengths = append(lengths, fmt.Sprintf(length, tb.server.dialect.Quote(column.name)))
	}
	return tb.readCells(wholeValues(ctx), t, c.layout.whereIn(strings.Join(lengths, ", "), ids), skipRow)
}
