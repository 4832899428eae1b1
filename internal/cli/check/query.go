package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// countedIDs is how far ids are counted, in one query, before the optimizer's estimate takes over.
const countedIDs = 100_000

// table is what a survey learnt of a keyspace's query.
type table struct {
	ks     *keyspace.Keyspace
	schema source.Schema
	polled bool // its filter polls for new ids every second

	rows      []source.Row  // those found of one batch
	batch     int           // how many ids that batch asked for
	batchTime time.Duration // and how long it took
	batchSize int           // how many ids a refresh would ask for at once

	ids       int64 // in the query; perhaps an estimate
	prewarmed int64 // of them
}

// survey checks one keyspace's queries. It returns nil if they cannot be run, or should not be.
func (r *Report) survey(ctx context.Context, db *database, ks *keyspace.Keyspace) *table {
	t, tb, rows := r.on("query").of(ks), &table{ks: ks}, db.Table(ks)
	var err error
	tb.schema, err = rows.Describe(ctx, db.ticket)
	if err != nil {
		db.fail(t, err)
		return nil
	}
	logged := ks.Follow != nil && r.follow(ctx, db, ks)
	tb.polled = ks.Bloom != nil && tb.schema.IntegerID && !logged
	if !ks.Keys.Single() && (!r.index(ctx, db, ks) || !r.walks(ctx, db, ks)) {
		return nil
	}
	switch err := tb.measure(ctx, db, t); {
	case errors.Is(err, source.ErrEmpty):
		t.add(Warning, "it has no rows, and Stoker leaves the cache alone while that is so", "see that mysql.dsn names the right database")
		return tb
	case err != nil:
		db.fail(t, err)
		return nil
	}
	if tb.polled {
		r.newIDs(ctx, db, ks)
	}
	if ks.Bloom != nil && ks.Bloom.Redisson == nil {
		r.filterSize(tb)
	}
	if ks.Prewarm != nil {
		tb.prewarmed = tb.ids
		if ks.Prewarm.IDs != "" {
			tb.prewarmed = r.prewarmIDs(ctx, db, ks)
		}
	}
	return tb
}

// measure loads one batch as a refresh would, and counts the ids.
func (tb *table) measure(ctx context.Context, db *database, t topic) error {
	rows := db.Table(tb.ks)
	// A page stops early if the values are large, which bounds the batch.
	page, err := rows.Page(ctx, db.ticket, source.Cursor{}, source.MaxBatch)
	if err != nil {
		return err
	}
	if len(page.Rows) == 0 {
		return source.ErrEmpty
	}
	ids := make([]string, len(page.Rows))
	for i, row := range page.Rows {
		ids[i] = row.ID
	}
	start := time.Now()
	loaded, err := rows.Load(ctx, db.ticket, ids)
	if err != nil {
		return err
	}
	tb.batch, tb.batchTime, tb.ids = len(loaded), time.Since(start), int64(len(ids))
	tb.batchSize = rows.BatchSize()

	// The page has seen rows that the load may have left for later.
	loaded = append(loaded, page.Rows[len(loaded):]...)
	for _, row := range loaded {
		if row.Outcome == source.Found {
			tb.rows = append(tb.rows, row)
		}
	}
	about := ""
	if !page.Done {
		var exact bool
		tb.ids, exact, err = tb.count(ctx, db)
		if err != nil {
			return err
		}
		if !exact {
			about = "about "
		}
	}
	t.ok("%s%s; loading %d took %s", about, counted(tb.ids, "key"), tb.batch, tb.batchTime.Round(100*time.Microsecond))
	tb.skipped(t, loaded)
	if tb.schema.IntegerID && !page.Done {
		return tb.overlong(ctx, db, t)
	}
	return nil
}

// overlong reports an id of over 64 bits, as a DECIMAL can hold. No first page would have it.
func (tb *table) overlong(ctx context.Context, db *database, t topic) error {
	rows := db.Table(tb.ks)
	ids, err := rows.Newest(ctx, db.ticket, source.Cursor{Started: true, After: fmt.Sprint(uint64(math.MaxUint64))}, 1)
	if err != nil {
		return err
	}
	refused, err := rows.Load(ctx, db.ticket, ids)
	for _, row := range refused {
		t.add(Warning, fmt.Sprintf("some keys would be skipped, such as %s: %s", listed([]string{tb.ks.Key(row.ID)}), row.Problem.Cause), row.Problem.Cure)
	}
	return err
}

// skipped reports the rows that would not be cached, once for each cause.
func (tb *table) skipped(t topic, rows []source.Row) {
	var causes []problem.Problem
	keys := map[problem.Problem][]string{}
	for _, row := range rows {
		if row.Outcome == source.Found || row.Outcome == source.Absent {
			continue
		}
		cause := cmp.Or(row.Problem, problem.New(`it cannot be cached; give each id one row, or set shape = "rows", and keep values within 4 MiB`))
		if keys[cause] == nil {
			causes = append(causes, cause)
		}
		keys[cause] = append(keys[cause], tb.ks.Key(row.ID))
	}
	for _, cause := range causes {
		n := len(keys[cause])
		t.add(mostly(n, len(rows)), fmt.Sprintf("%d of the first %s would be skipped, such as %s: %s", n, counted(len(rows), "key"), listed(keys[cause][:1]), cause.Cause),
			cmp.Or(cause.Cure, "correct those rows, or leave them out of the query"))
	}
}

// mostly is the level of a fault that some of a sample have.
func mostly(some, all int) Level {
	if some*2 > all {
		return Problem
	}
	return Warning
}

func (tb *table) count(ctx context.Context, db *database) (ids int64, exact bool, err error) {
	rows := db.Table(tb.ks)
	// Slow rows are counted only as far as a few batches go.
	most := countedIDs
	if tb.batchSize < source.MaxBatch {
		most = 4 * tb.batchSize
	}
	_, n, err := rows.IDs(ctx, db.ticket, source.Cursor{}, most, nil)
	if err != nil || n < most {
		return int64(n), true, err
	}
	estimate, err := rows.EstimateRows(ctx, db.ticket)
	if errors.Is(err, sqldb.ErrNoPlan) {
		err = nil
	}
	if tb.ks.Shape == keyspace.Rows {
		var sampled int64
		for _, row := range tb.rows {
			sampled += gjson.Get(row.Value, "#").Int()
		}
		estimate = estimate * int64(len(tb.rows)) / max(sampled, 1)
	}
	return max(estimate, int64(most)), false, err
}

// prewarmIDs runs the ids query, and returns how many it gave.
func (r *Report) prewarmIDs(ctx context.Context, db *database, ks *keyspace.Keyspace) int64 {
	t, rows := r.on("prewarm").of(ks), db.Table(ks)
	r.idsPlan(ctx, db, ks)
	ids, err := rows.SelectIDs(ctx, db.ticket, ks.Prewarm.IDs)
	var first []source.Row
	if err == nil {
		first, err = source.LoadAll(ctx, rows, db.ticket, ids[:min(len(ids), 10)])
	}
	if err != nil {
		db.fail(t, err)
		return 0
	}
	for _, row := range first {
		if row.Outcome == source.Found {
			t.ok("the ids query gives %s", counted(len(ids), "id"))
			return int64(len(ids))
		}
	}
	t.add(Warning, fmt.Sprintf("the ids query gives %s, and none of the first has a row", counted(len(ids), "id")),
		"select the keyspace's "+display.Word(ks.IDColumn)+" as the first column of ids")
	return int64(len(ids))
}
