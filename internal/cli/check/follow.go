package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// follow checks that each change to a keyspace's rows leads to their keys. It reports whether the follower
// will count on the log for every new row.
func (r *Report) follow(ctx context.Context, db *database, ks *keyspace.Keyspace) (complete bool) {
	t, problems := r.on("follow").of(ks), r.Count(Problem)
	c, err := db.Coverage(ctx, db.ticket, ks)
	if err != nil {
		db.fail(t, err)
		return false
	}
	for _, gap := range slices.Concat(c.Gaps, db.gaps[ks]) {
		t.addProblem(Problem, gap, "")
	}
	if len(c.Missing) > 0 {
		for _, block := range c.Implied {
			t.add(Warning, fmt.Sprintf("the table %q is followed only as long as the follow block names no table", block.Table), "add "+block.String())
		}
	}
	if c.Timed {
		t.add(Warning, "the query reads the clock, a variable, a stored function or a system table, so its rows can change with no write to its tables",
			"keep ttl as short as such a change may go unseen, or leave that part to the app")
	}
	if c.Ranked {
		t.add(Warning, "the query has a LIMIT, or a window that is not partitioned by the id, so a changed row can leave other rows' keys old",
			"keep ttl as short as that may go unseen, or cache the ranking under a key with no <id>")
	}
	var names []string
	for _, block := range c.Tables {
		if name := db.shortName(block.Schema, block.Name); !slices.Contains(names, name) {
			names = append(names, name)
		}
		db.followedColumns(ctx, t, ks, block)
		if db.readsBinlog(ks) {
			db.watchedColumns(ctx, r.on("watch").of(ks), ks, block, c)
		}
	}
	if db.readsBinlog(ks) {
		db.cascades(ctx, t, c.Tables)
	}
	switch {
	case r.Count(Problem) > problems:
	case ks.Loader == nil:
		t.ok("changes to %s lead to their keys", listed(names))
	case len(ks.Follow.Tables) > 0:
		t.ok("changes to %s lead to their keys; only you can tell whether the app reads other tables for a value", listed(names))
	default:
		t.add(Warning, fmt.Sprintf("the query only lists ids, so only changes to %s lead to keys, whatever else the app reads for a value", listed(names)),
			`name each table that the app reads, these included, like table "product" {}`)
	}
	return c.Complete() && !ks.Polls()
}

// followedColumns checks that the values of a block's columns lead to ids.
func (db *database) followedColumns(ctx context.Context, t topic, ks *keyspace.Keyspace, block keyspace.FollowedTable) {
	columns, err := db.FollowedColumns(ctx, db.ticket, block)
	if err != nil {
		db.fail(t, err)
		return
	}
	if len(columns) == 0 || db.readsBinlog(ks) && !db.loggedColumns(ctx, t, block, columns) {
		return
	}
	for _, c := range columns {
		if ks.Query == "" && ks.IDFormat == "" && block.IDs == nil && c.Binary() {
			t.add(Warning, db.columnName(block, c)+" is binary, so its raw bytes are taken as the id", `if the keys spell it as text, set id_format to "uuid", "uuid_swapped" or "hex"`)
		}
	}
	if block.IDs != nil {
		db.followedIDs(ctx, t, ks, block, columns[0].Samples())
	}
}

// followedIDs explains a block's ids query, and runs it if that is cheap.
func (db *database) followedIDs(ctx context.Context, t topic, ks *keyspace.Keyspace, block keyspace.FollowedTable, values []any) {
	name := fmt.Sprintf("the ids query of the table %q", db.shortName(block.Schema, block.Name))
	plan, err := db.ExplainFind(ctx, db.ticket, ks, block.IDs, values)
	if errors.Is(err, sqldb.ErrNoPlan) {
		t.add(Skipped, name+" has no plan: "+err.Error(), "run check once as a user who has them")
		err = nil
	}
	// With an index, the number of rows says only how many keys the made-up values happen to have.
	worst, level := costliest(slices.DeleteFunc(plan, func(s sqldb.Step) bool { return !s.Unindexed && !s.Computed }))
	if level != OK {
		t.add(Warning, fmt.Sprintf("%s %s whenever that table changes", name, reads(worst)),
			"index the column that it compares with "+display.Word("<"+block.Columns[0]+">")+", and those of its joins")
	}
	errRuns := errors.New("one id is enough")
	if err == nil && level != Problem {
		err = db.Find(ctx, db.ticket, ks, block.IDs, values, func(string) error { return errRuns })
	}
	if failed, ok := errors.AsType[catalog.FindError](err); ok { // leave out what it would mean to a follower
		err = failed.Err
	}
	switch {
	case errors.Is(err, source.ErrConfig):
		t.add(Problem, name+" has fewer columns than the key has parts", "select "+idWords(ks)+" first, in that order")
	case err != nil && !errors.Is(err, errRuns):
		text, cure := db.diagnose(err)
		t.add(Problem, name+" fails: "+text, cure)
	}
}

func (db *database) shortName(schema, table string) string {
	return catalog.ShortName(schema, table, db.home)
}

// columnName goes by the block's name, so that a thousand shards give one finding.
func (db *database) columnName(block keyspace.FollowedTable, c catalog.Column) string {
	return fmt.Sprintf("the column %q of the table %q", c.Name, db.shortName(block.Schema, block.Name))
}
