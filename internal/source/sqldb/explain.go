package sqldb

import (
	"context"
	"errors"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// ErrNoPlan says that the server will not explain a query that it would run.
var ErrNoPlan = errors.New("EXPLAIN of a view needs SHOW VIEW, and SELECT on the view's tables")

// Plan is how the server would run one of the statements that list ids or read pages.
type Plan struct {
	Purpose string // such as "each page of a prewarm"
	Steps   []Step
	Ends    bool // it has a LIMIT, so it reads the steps' rows only if they are Sorted or Computed
	Whole   bool // it is sent once or rarely, for every id
}

// ExplainLookup returns the plan for loading a few ids, without running it.
func (tb *Table) ExplainLookup(ctx context.Context, t *budget.Ticket) ([]Step, error) {
	l, err := tb.layout(ctx, t)
	if err != nil {
		return nil, err
	}
	if l.key.single() {
		return tb.explain(ctx, t, l.single())
	}
	// One id alone would be looked up while planning.
	return tb.explain(ctx, t, l.batch([]string{l.key.exampleID('1'), l.key.exampleID('2')}))
}

// exampleID makes up an id from a digit. It is short, since one that is too long for its column changes the plan.
func (k *key) exampleID(digit byte) string {
	row := make([]cell, len(k.parts))
	for i, p := range k.parts {
		switch {
		case p.kind == DateID:
			row[i].text = append([]byte("2000-01-0"), digit)
		case p.kind == UUID:
			row[i].text = append([]byte("00000000-0000-1000-8000-00000000000"), digit)
		case p.format == keyspace.UUID || p.format == keyspace.SwappedUUID:
			row[i].text = append(make([]byte, 15), digit)
		default:
			row[i].text = []byte{digit}
		}
	}
	leading := k.leading()
	id, _ := leading.read(row, new([]byte))
	return string(id)
}

// ExplainNewest returns the plan for finding the ids above the highest, which it looks up first.
func (tb *Table) ExplainNewest(ctx context.Context, t *budget.Ticket) ([]Step, error) {
	l, err := tb.layoutAt(ctx, t, source.Cursor{})
	if err != nil {
		return nil, err
	}
	highest, err := tb.Newest(ctx, t, source.Cursor{}, 1)
	if err != nil || len(highest) == 0 {
		return nil, err
	}
	// No LIMIT, which no row reaches while none is new, and which would cap the estimate.
	return tb.explain(ctx, t, l.highestAbove(l.key.past(highest[0])))
}

// ExplainWalks returns the plans of what prewarms, filters and audits send to list ids and read pages.
func (tb *Table) ExplainWalks(ctx context.Context, t *budget.Ticket) ([]Plan, error) {
	l, err := tb.layoutAt(ctx, t, source.Cursor{})
	if err != nil || l.key.single() {
		return nil, err
	}
	scans, err := tb.computesAll(ctx, t, l)
	if err != nil {
		return nil, err
	}
	var plans []Plan
	add := func(p Plan, st statement) {
		if err == nil {
			p.Steps, err = tb.explain(ctx, t, st)
			plans = append(plans, p)
		}
	}
	var start source.Cursor
	switch {
	case scans && l.key.integer(): // pages are lookups then
		add(Plan{Purpose: "each step through the ids"}, l.idsAhead(past("0"), past("2"), scanRows))
	case scans:
		add(Plan{Purpose: "listing the ids", Whole: true}, l.idsAhead(start, start, scanRows))
	default:
		add(Plan{Purpose: "each step through the ids", Ends: true}, l.firstAbove(l.distinctID(), start, shortestStride))
		add(Plan{Purpose: "the test for an empty table", Ends: true}, l.anyID())
		if tb.ks.Shape != keyspace.Rows { // whose pages are a step, and a range that is planned like a lookup
			add(Plan{Purpose: "each page of a prewarm", Ends: true}, l.firstAbove(l.everything(), start, source.MaxBatch))
		}
	}
	return plans, err
}

// ExplainQuery returns the plan of a query that is sent as it is.
func (tb *Table) ExplainQuery(ctx context.Context, t *budget.Ticket, query string, args ...any) ([]Step, error) {
	return tb.explain(ctx, t, statement{text: query, args: args})
}

// computesAll reports whether the server would compute all the rows above a cursor to return the first few.
// It asks once. A server that will not say is assumed to, since a scan suits any query.
func (tb *Table) computesAll(ctx context.Context, t *budget.Ticket, l *layout) (bool, error) {
	if known := tb.computed.Load(); known != nil {
		return *known, nil
	}
	plan, err := tb.plan(ctx, t, l.firstAbove("*", source.Cursor{}, source.MaxBatch))
	all := errors.Is(err, ErrNoPlan) || tb.rowFault(err)
	if err != nil && !all {
		return false, err
	}
	all = all || plan.Computes
	tb.computed.Store(&all)
	return all, nil
}

// EstimateRows returns the optimizer's guess at how many rows the query has, without running it.
func (tb *Table) EstimateRows(ctx context.Context, t *budget.Ticket) (rows int64, err error) {
	plan, err := tb.explain(ctx, t, selectFrom(tb.server.dialect, tb.ks, "*"))
	if len(plan) > 0 {
		rows = 1
	}
	for _, step := range plan {
		rows = max(rows, step.Rows)
	}
	return rows, err
}

func (tb *Table) plan(ctx context.Context, t *budget.Ticket, st statement) (plan *Explanation, err error) {
	s := tb.server
	err = s.Run(ctx, t, tb.ks.Label, tb.ks.QueryLimit(), func(ctx context.Context) (_ bool, err error) {
		plan, err = s.dialect.Explain(ctx, s.db, st.text, st.args)
		return true, tb.censor(st, err)
	})
	if err == nil && plan == nil {
		err = ErrNoPlan
	}
	return plan, err
}

func (tb *Table) explain(ctx context.Context, t *budget.Ticket, st statement) ([]Step, error) {
	plan, err := tb.plan(ctx, t, st)
	if err != nil {
		return nil, err
	}
	return plan.Steps, nil
}
