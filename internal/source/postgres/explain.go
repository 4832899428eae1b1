package postgres

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// planningKey marks the context of a query that is to have lastResorts.
type planningKey struct{}

// lastResorts continues a session's settings. A small table is best read whole, so a plan says how the query would fare on a
// large one only if the planner scans, sorts and hashes just where it has to.
const lastResorts = ", (SELECT count(set_config('enable_' || way, 'off', true)) FROM unnest('{seqscan,sort,hashagg,hashjoin,mergejoin}'::text[]) way)"

// node is one of a plan's.
type node struct {
	Type     string  `json:"Node Type"`
	Role     string  `json:"Parent Relationship"`
	Strategy string  `json:"Strategy"`
	Schema   string  `json:"Schema"`
	Table    string  `json:"Relation Name"`
	ByIndex  string  `json:"Index Cond"`
	ByBitmap string  `json:"Recheck Cond"`
	Rows     float64 `json:"Plan Rows"`
	Cost     float64 `json:"Total Cost"`
	Children []node  `json:"Plans"`
}

// readsAll is also true of an index that starts with another column, which only the cost gives away: a row that an
// index leads to costs a page or two, at 4 each.
func (n node) readsAll() bool { return n.ByIndex+n.ByBitmap == "" || n.Cost > 10*(n.Rows+10) }

// place is what lies between a node and the statement's result.
type place struct {
	top              bool // nothing but LIMIT and DISTINCT
	aside            bool // it is run for each row of another
	sorted, computed bool
}

type explanation struct {
	sqldb.Explanation
	tables []string // of each step, for SQL
}

func (e *explanation) add(n node, at place) {
	gathers := n.Type == "Sort" || n.Type == "SetOp" || n.Type == "Aggregate" && n.Strategy != "Sorted"
	switch {
	case n.Table != "":
		e.Steps = append(e.Steps, sqldb.Step{Table: n.Table, Rows: int64(n.Rows), Unindexed: n.readsAll(), Sorted: at.sorted, Computed: at.computed})
		e.tables = append(e.tables, Quote(n.Schema)+"."+Quote(n.Table))
	case at.top && (n.Type == "Sort" || n.Type == "Incremental Sort"):
		e.Sorts, at.sorted = true, n.Type == "Sort"
	case gathers && !at.aside, n.Type == "CTE Scan":
		e.Computes, at.computed = true, true
	}
	at.top = at.top && slices.Contains([]string{"Limit", "Unique", "Result", "Subquery Scan"}, n.Type)
	for _, child := range n.Children {
		switch child.Role {
		case "SubPlan", "Inner":
			e.add(child, place{aside: true})
		case "InitPlan":
			e.add(child, place{aside: true, computed: true})
		default:
			e.add(child, at)
		}
	}
}

// Explain implements sqldb.Dialect.
func (dialect) Explain(ctx context.Context, db *sqlx.DB, query string, args []any) (*sqldb.Explanation, error) {
	var text []byte
	if err := db.GetContext(context.WithValue(ctx, planningKey{}, true), &text, "EXPLAIN (VERBOSE, FORMAT JSON) "+query, args...); err != nil {
		return nil, err
	}
	var plans []struct{ Plan node }
	if err := json.Unmarshal(text, &plans); err != nil {
		return nil, err
	}
	var e explanation
	e.add(plans[0].Plan, place{top: true})
	if !slices.ContainsFunc(e.Steps, func(s sqldb.Step) bool { return s.Unindexed }) {
		return &e.Explanation, nil
	}

	// A plan counts the rows that a scan keeps, and not those that it reads. A table that has not been analysed has a size.
	var sizes []int64
	tables, _ := json.Marshal(e.tables)
	err := db.SelectContext(ctx, &sizes, `SELECT COALESCE(CASE WHEN reltuples > 0 THEN reltuples::int8 ELSE pg_relation_size(c.oid) / 200 END, 0)
		FROM json_array_elements_text($1) WITH ORDINALITY t(name, n) LEFT JOIN pg_class c ON c.oid = to_regclass(name) ORDER BY n`, string(tables))
	for i, size := range sizes {
		if e.Steps[i].Unindexed {
			e.Steps[i].Rows = size
		}
	}
	return &e.Explanation, err
}
