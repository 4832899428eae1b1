package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// A lookup of a few ids that reads manyRows is wasteful, and one that reads tooManyRows is not even tried.
const (
	manyRows    = 1_000
	tooManyRows = 100_000
)

// index reports whether a lookup by id is cheap enough to try.
func (r *Report) index(ctx context.Context, db *database, ks *keyspace.Keyspace) bool {
	t, id := r.on("index").of(ks), idWords(ks)
	plan, err := db.Table(ks).ExplainLookup(ctx, db.ticket)
	if errors.Is(err, sqldb.ErrNoPlan) {
		t.add(Skipped, err.Error(), "run check once as a user who has them")
		return true
	}
	if err != nil {
		db.fail(t, err)
		return false
	}
	worst, level := costliest(plan)
	if level == OK {
		t.ok("a lookup by %s uses an index", id)
		return true
	}
	text := fmt.Sprintf("each lookup by %s %s", id, reads(worst))
	if worst.Unindexed && !worst.Computed {
		text += ", with no index"
	}
	t.add(level, text, cureOf(ks, worst, "index that column and those of the joins, and select it bare, so that the index can be used"))
	return level == Warning
}

// walks checks the statements that go through every id, and reports whether one is cheap enough to try.
func (r *Report) walks(ctx context.Context, db *database, ks *keyspace.Keyspace) bool {
	t, id := r.on("index").of(ks), idWords(ks)
	plans, err := db.Table(ks).ExplainWalks(ctx, db.ticket)
	if errors.Is(err, sqldb.ErrNoPlan) { // r.index has reported that
		return true
	}
	if err != nil {
		db.fail(t, err)
		return false
	}
	if ks.Bloom == nil && (ks.Prewarm == nil || ks.Prewarm.IDs != "") { // nothing walks unless someone asks
		return true
	}
	var firstTable string
	if db.MySQL != nil {
		firstTable = ", and name that column's table first, with STRAIGHT_JOIN"
	}
	for _, p := range plans {
		if p.Ends {
			p.Steps = slices.DeleteFunc(p.Steps, func(s sqldb.Step) bool { return !s.Sorted && !s.Computed })
		}
		worst, level := costliest(p.Steps)
		switch {
		case p.Whole && worst.Rows >= tooManyRows/4: // InnoDB never estimates a range at more than half its table
			t.add(Warning, fmt.Sprintf("%s %s in one query, and again for every 200,000 ids, since only a key of one integer can be asked for in ranges", p.Purpose, reads(worst)),
				"see that query_timeout allows for that, or replace GROUP BY with subqueries in the select list")
		case !p.Whole && worst.Rows >= manyRows:
			t.add(level, fmt.Sprintf("%s %s, so the cost grows with the square of the table", p.Purpose, reads(worst)),
				cureOf(ks, worst, "add an index on the columns of the query's WHERE followed by "+id+firstTable))
			return level == Warning
		}
	}
	return true
}

// newIDs checks the query by which a filter learns of new rows.
func (r *Report) newIDs(ctx context.Context, db *database, ks *keyspace.Keyspace) {
	t := r.on("index").of(ks)
	plan, err := db.Table(ks).ExplainNewest(ctx, db.ticket)
	if err != nil && !errors.Is(err, sqldb.ErrNoPlan) { // r.index has reported that
		db.fail(t, err)
	}
	if worst, level := costliest(plan); worst.Rows >= manyRows {
		t.add(level, fmt.Sprintf("the filter's poll for new ids %s, every second", reads(worst)),
			cureOf(ks, worst, "add an index on the columns of the query's WHERE followed by "+idWords(ks)))
	}
}

// idsPlan checks prewarm's ids query, which runs once a prewarm. Its errors show when it is run.
func (r *Report) idsPlan(ctx context.Context, db *database, ks *keyspace.Keyspace) {
	plan, _ := db.Table(ks).ExplainQuery(ctx, db.ticket, ks.Prewarm.IDs)
	plan = slices.DeleteFunc(plan, func(s sqldb.Step) bool { return !s.Sorted && !s.Unindexed })
	if worst, _ := costliest(plan); worst.Rows >= tooManyRows {
		r.on("prewarm").of(ks).add(Warning, fmt.Sprintf("the ids query %s in one query", reads(worst)),
			"index the columns of its WHERE and ORDER BY, or see that query_timeout allows for that")
	}
}

// costliest returns the step that wastes most, if any does.
func costliest(plan []sqldb.Step) (worst sqldb.Step, level Level) {
	level = OK
	for _, step := range plan {
		if (step.Unindexed || step.Rows >= manyRows) && step.Rows >= worst.Rows {
			worst, level = step, Warning
		}
	}
	if worst.Rows >= tooManyRows {
		level = Problem
	}
	return worst, level
}

// idWords names the columns of the key's parts.
func idWords(ks *keyspace.Keyspace) string {
	columns := ks.IDColumns()
	for i, name := range columns {
		columns[i] = display.Word(name)
	}
	if len(columns) == 1 {
		return columns[0]
	}
	return "(" + strings.Join(columns, ", ") + ")"
}

func reads(step sqldb.Step) string {
	return fmt.Sprintf("reads about %s of %s", counted(step.Rows, "row"), display.Word(step.Table))
}

// cureOf returns the usual cure, unless the step is one that no index alone would mend.
func cureOf(ks *keyspace.Keyspace, step sqldb.Step, usual string) string {
	if !step.Computed {
		return usual
	}
	return "the server computes these rows before it picks the ids: group and partition by " + idWords(ks) +
		" itself, which needs an index, keep LIMIT out of the query, and replace a join to a grouped subquery with a subquery in the select list"
}
