package poll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// smallTable is the most rows that are read whole at each poll, for lack of an index.
const smallTable = 1000

// table is one that a block of a keyspace matches. It never changes.
type table struct {
	ks      *keyspace.Keyspace
	name    string // tells it from any other, also by its columns
	label   string // for people
	dialect sqldb.Dialect

	from    string
	mark    catalog.Column
	columns []catalog.Column // the block's
	finder  source.Finder    // of its ids query, if it has one
}

// tablesOf returns those that can be polled, and adds a gap for each of the others.
func (l *Log) tablesOf(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, c *catalog.Coverage) (tables []*table, err error) {
	for _, block := range c.Tables {
		matched, err := l.server.MatchingTables(ctx, t, block)
		if err != nil {
			return nil, err
		}
		mark, wanted := cmp.Or(block.ChangedAt, ks.Follow.ChangedAt), block
		wanted.Columns = append(slices.Clip(block.Columns), mark)
		columns, err := l.server.FollowedColumns(ctx, t, wanted)
		if err != nil {
			return nil, err
		}
		for _, m := range matched {
			own := slices.DeleteFunc(slices.Clone(columns), func(c catalog.Column) bool { return c.Schema != m.Schema || c.Table != m.Name })
			one := l.newTable(ks, block, reads.Name{Schema: m.Schema, Table: m.Name}, own, mark)
			if m.View || slices.Contains(one.columns, catalog.Column{}) { // Coverage has reported a view or a missing column
				continue
			}
			gap, err := l.gapIn(ctx, t, one, mark, m.Partitioned)
			if err != nil {
				return nil, err
			}
			if c.AddGap(gap); !gap.Exists() {
				tables = append(tables, one)
			}
		}
	}
	return tables, nil
}

func (l *Log) newTable(ks *keyspace.Keyspace, block keyspace.FollowedTable, name reads.Name, columns []catalog.Column, mark string) *table {
	t := &table{ks: ks, label: name.Schema + "." + name.Table, dialect: l.server.Dialect(), mark: catalog.Named(columns, mark)}
	t.from = catalog.QuoteTable(t.dialect, name)
	for _, name := range block.Columns {
		t.columns = append(t.columns, catalog.Named(columns, name))
	}
	if block.IDs != nil {
		t.finder = l.server.Finder(ks, block, t.columns[0].ID)
	}
	t.name = fmt.Sprintf("%s %s %s %s %q %q", ks.Label, t.from, mark, t.mark.DataType, block.Columns, block.IDs)
	return t
}

// gapIn says why a table cannot be polled, if that is so.
func (l *Log) gapIn(ctx context.Context, ticket *budget.Ticket, t *table, mark string, partitioned bool) (problem.Problem, error) {
	var beyondAny any = "2037-12-31 00:00:00"
	switch {
	case t.mark.Name == "":
		return problem.New("the table %q has no column %q to poll; name one that each write sets, with changed_at in its table block", t.label, mark), nil
	case t.mark.ID == sqldb.IntegerID:
		beyondAny = int64(math.MaxInt32)
	case !t.mark.IsTime:
		return problem.New("the column %q of the table %q is %s, which cannot be polled; name a time or an integer that each write raises", mark, t.label, t.mark.DataType), nil
	}
	query, args := t.statement(t.newCursors()[0].condition, beyondAny, nil)
	plan, err := l.server.Table(t.ks).ExplainQuery(ctx, ticket, query, args...)
	switch {
	case errors.Is(err, sqldb.ErrNoPlan):
	case l.server.Fault(err) == sqldb.BadStatement:
		return problem.New("the table %q cannot be polled (%v); GRANT SELECT on it", t.label, err), nil
	case err != nil:
		return problem.Problem{}, err
	}
	var rows int64
	for _, step := range plan {
		if step.Unindexed {
			rows += step.Rows
		}
	}
	if rows <= smallTable {
		return problem.Problem{}, nil
	}
	first, create := "", t.dialect.Spelling().CreateIndex
	if partitioned { // its own index cannot be made concurrently, but takes over those of its partitions
		first, create = "index that column of each partition CONCURRENTLY, so that writes need not wait, and then ", "CREATE INDEX %s ON %s (%s);"
	}
	index := fmt.Sprintf(create, t.dialect.Quote(t.mark.Table+"_"+t.mark.Name), t.from, t.dialect.Quote(t.mark.Name))
	return problem.New("no index of the table %q starts with %q, so each poll would read it whole, and it is not polled; %srun: %s", t.label, t.mark.Name, first, index), nil
}

// newCursors keeps times that lie ahead apart. Otherwise one row with a wrong date would move the cursor past every change
// until then. An app whose clock is in a zone further east writes only such times, so those within a day have a cursor too.
func (t *table) newCursors() []*cursor {
	mark := t.dialect.Quote(t.mark.Name)
	if !t.mark.IsTime {
		return []*cursor{{condition: mark + " IS NOT NULL"}}
	}
	const now = "CURRENT_TIMESTAMP(6)"
	return []*cursor{
		{condition: mark + " <= " + now},
		{condition: mark + " > " + now + " AND " + mark + " <= " + now + " + INTERVAL '26' HOUR", unused: true},
	}
}

// statement selects the mark, and then the block's columns. A nil bound leaves its side open.
func (t *table) statement(condition string, above, upTo any) (query string, args []any) {
	mark := t.dialect.Quote(t.mark.Name)
	list := []string{mark}
	for _, c := range t.columns {
		list = append(list, t.dialect.Quote(c.Name))
	}
	for i, bound := range []any{above, upTo} {
		if bound != nil {
			args = append(args, bound)
			condition += " AND " + mark + []string{" > ", " <= "}[i] + t.dialect.Placeholder(len(args))
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY 1 LIMIT %d", strings.Join(list, ", "), t.from, condition, maxRows+1), args
}
