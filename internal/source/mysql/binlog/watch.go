package binlog

import (
	"context"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/reads"
)

// Values is what a Log has to ask before it passes over an UPDATE of columns that a query does not read.
type Values interface {
	// MadeByQuery reports whether a keyspace's values hold, for all that is known now, only what its query gives.
	MadeByQuery(ks *keyspace.Keyspace) bool
	// Resync asks for every key of a keyspace to be checked, in a way that outlasts this process.
	Resync(ctx context.Context, ks *keyspace.Keyspace, reason string) error
}

// Asking lets the log go by the columns that queries read. Call it before Read.
func (l *Log) Asking(v Values) *Log {
	l.trust = trust{values: v, used: map[*keyspace.Keyspace]bool{}}
	return l
}

// trust keeps track of the keyspaces for which an UPDATE was passed over on the word of Values. Only the stream uses it.
type trust struct {
	values   Values
	used     map[*keyspace.Keyspace]bool
	reviewed time.Time
}

func (t *trust) madeByQuery(ks *keyspace.Keyspace) bool {
	return t.values != nil && t.values.MadeByQuery(ks)
}

// review resyncs those whose values have turned out to hold more, as after a deploy that caches another column.
func (t *trust) review(ctx context.Context) error {
	if len(t.used) == 0 || time.Since(t.reviewed) < heartbeatEvery/2 {
		return nil
	}
	t.reviewed = time.Now()
	for ks := range t.used {
		if t.madeByQuery(ks) {
			continue
		}
		err := t.values.Resync(ctx, ks, "updates were passed over, and the app's values may hold more columns than the query reads")
		if err != nil {
			return err
		}
		delete(t.used, ks)
	}
	return nil
}

// Watched returns the columns of a table whose changes count for one of a Coverage's blocks, or nil if all do.
func Watched(ctx context.Context, server *mysql.Server, t *budget.Ticket, block keyspace.FollowedTable, table reads.Name, uses []reads.Use, madeByQuery bool) ([]string, error) {
	name := tableName{table.Schema, table.Table}
	columns, err := columnsOf(ctx, server, t, name)
	return watched(block, name, columns, uses, madeByQuery), err
}

// watched has the columns that lead to keys, those that the block lists and those that the query reads. Even a query
// that only lists ids decides which rows there are.
func watched(block keyspace.FollowedTable, table tableName, columns []column, uses []reads.Use, madeByQuery bool) (names []string) {
	wanted := slices.Concat(block.Columns, block.Watch)
	var isRead, unsure bool
	for _, use := range uses {
		if strings.EqualFold(use.Schema, table.schema) && strings.EqualFold(use.Table, table.name) {
			wanted, isRead, unsure = append(wanted, use.Mentioned...), true, unsure || use.Unsure
		}
	}
	queryTells := madeByQuery && isRead && !unsure
	isMissing := func(name string) bool { return columnNamed(columns, name) == nil }
	if block.Watch == nil && !queryTells || slices.ContainsFunc(block.Watch, isMissing) {
		return nil
	}
	found := map[*column]bool{}
	for i := 0; i < len(wanted); i++ {
		c := columnNamed(columns, wanted[i])
		if c == nil || found[c] {
			continue
		}
		found[c] = true
		for _, other := range columns { // the log need not have a generated column's own value
			if c.isMadeOf(other) {
				wanted = append(wanted, other.Name)
			}
		}
	}
	for i, c := range columns {
		if found[&columns[i]] {
			names = append(names, c.Name)
		}
	}
	return names
}

// watch is a rule's watched columns, under what was known when they were worked out.
type watch struct {
	inputs      *inputs
	madeByQuery bool
	ignored     map[int]bool // by their places in a row. Columns that the user cannot see are never among them
}

func (rule *rule) currentWatch(table tableName) watch {
	w := watch{inputs: rule.log.inputs.of(rule.ks), madeByQuery: rule.log.trust.madeByQuery(rule.ks)}
	if w.inputs == rule.watch.inputs && w.madeByQuery == rule.watch.madeByQuery {
		return rule.watch
	}
	if names := watched(rule.block, table, rule.all, w.inputs.uses, w.madeByQuery); names != nil && !w.inputs.outdated {
		w.ignored = map[int]bool{}
		for _, c := range rule.all {
			if !slices.Contains(names, c.Name) {
				w.ignored[c.Position-1] = true
			}
		}
	}
	return w
}

// thatMatter returns an event less the updated rows in which no watched column has changed.
func (rule *rule) thatMatter(table tableName, e *replication.RowsEvent) *replication.RowsEvent {
	rule.watch = rule.currentWatch(table)
	if !isUpdate(e) || len(rule.watch.ignored) == 0 {
		return e
	}
	kept := *e
	kept.Rows, kept.SkippedColumns = nil, nil
	for i := 0; i+1 < len(e.Rows); i += 2 {
		if rule.watch.changed(e.Rows[i:i+2], e.SkippedColumns[i:i+2]) {
			kept.Rows, kept.SkippedColumns = append(kept.Rows, e.Rows[i:i+2]...), append(kept.SkippedColumns, e.SkippedColumns[i:i+2]...)
		} else if rule.block.Watch == nil {
			rule.log.trust.used[rule.ks] = true
		}
	}
	return &kept
}

// changed compares the images before and after an update. The second may leave out what the update did not set.
// If only the first leaves a column out, nothing tells whether it changed.
func (w watch) changed(images [][]any, leftOut [][]int) bool {
	for i := range images[0] {
		if w.ignored[i] || slices.Contains(leftOut[1], i) {
			continue
		}
		if slices.Contains(leftOut[0], i) || !sameCell(images[0][i], images[1][i]) {
			return true
		}
	}
	return false
}

func sameCell(a, b any) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	if x.CanFloat() && y.CanFloat() { // -0 equals 0, and is printed otherwise
		return math.Float64bits(x.Float()) == math.Float64bits(y.Float())
	}
	return reflect.DeepEqual(a, b)
}
