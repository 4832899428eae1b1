package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
	sqlreads "github.com/cache-stoker/stoker/internal/source/mysql/reads"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// follow checks that each change to a keyspace's rows leads to their keys. It reports whether the follower
// will count on the binlog for every new row.
func (r *Report) follow(ctx context.Context, db *database, ks *keyspace.Keyspace) (complete bool) {
	t, problems := r.on("follow").of(ks), r.Count(Problem)
	c, err := db.Coverage(ctx, db.ticket, ks)
	if err != nil {
		db.fail(t, err)
		return false
	}
	for _, gap := range c.Gaps {
		t.addProblem(Problem, gap, "")
	}
	if len(c.Missing) > 0 {
		for _, block := range c.Implied {
			t.add(Warning, fmt.Sprintf("the table %q is followed only as long as the follow block names no table", block.Table), "add "+block.String())
		}
	}
	if c.Timed {
		t.add(Warning, "the query reads the clock, a variable, a stored function or a system table, so its rows can change with nothing in the binlog",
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
		db.watchedColumns(ctx, r.on("watch").of(ks), ks, block, c)
	}
	db.cascades(ctx, t, c.Tables)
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
	return c.Complete()
}

// followedColumns checks that a block's columns are in the binlog, and that their values lead to ids.
func (db *database) followedColumns(ctx context.Context, t topic, ks *keyspace.Keyspace, block keyspace.FollowedTable) {
	columns, err := db.FollowedColumns(ctx, db.ticket, block)
	if err != nil {
		db.fail(t, err)
		return
	}
	for _, c := range columns {
		// Shards go by their block's name, so that a thousand of them give one finding.
		name := fmt.Sprintf("the column %q of the table %q", c.Name, db.shortName(block.Schema, block.Name))
		if !binlog.Readable(c.DataType) {
			t.add(Problem, fmt.Sprintf("%s is %s, which cannot be read from the binlog as an id, so each change starts a resync", name, c.DataType),
				"name an integer, decimal, date, binary or text column in the block's columns or ids, such as a stored generated VARCHAR that copies it")
			return
		}
		if ks.Query == "" && ks.IDFormat == "" && block.IDs == nil && c.Binary() {
			t.add(Warning, name+" is binary, so its raw bytes are taken as the id", `if the keys spell it as text, set id_format to "uuid", "uuid_swapped" or "hex"`)
		}
		if !c.InImage(db.log.RowImage) {
			t.add(Warning, fmt.Sprintf("with binlog_row_image = %s, the binlog can leave out %s, and each such change starts a resync", db.log.RowImage, name),
				"set binlog_row_image = FULL on the server, and have the apps reconnect")
		}
	}
	if len(columns) == 0 {
		return
	}
	db.unreadableColumns(ctx, t, columns[0].Schema, columns[0].Table) // the first shard stands for them all
	if block.IDs != nil {
		db.followedIDs(ctx, t, ks, block, columns[0].Samples())
	}
}

// watchedColumns says which of a block's columns an UPDATE has to change, if not any. The first shard stands for them all.
func (db *database) watchedColumns(ctx context.Context, t topic, ks *keyspace.Keyspace, block keyspace.FollowedTable, c mysql.Coverage) {
	i := slices.IndexFunc(c.Matched, func(table sqlreads.Name) bool { return block.Matches(table.Schema, table.Table) })
	if i < 0 {
		return
	}
	columns, err := binlog.Watched(ctx, db.Server, db.ticket, block, c.Matched[i], c.Uses, ks.Loader == nil)
	var while string
	switch {
	case block.Watch != nil:
	case ks.Follow.Delete:
		while = "once the app's entries have matched the query, "
	default:
		while = "while the format is stated or proven, "
	}
	switch name := db.shortName(block.Schema, block.Name); {
	case err != nil:
		db.fail(t, err)
	case columns == nil:
		t.ok("every UPDATE of %s counts, whichever columns it changes", display.Word(name))
	default:
		t.ok("%san UPDATE of %s counts only if it changes one of %s", while, display.Word(name), listed(columns))
	}
}

// unreadableColumns looks for columns that keep the binlog's rows from being read.
func (db *database) unreadableColumns(ctx context.Context, t topic, schema, table string) {
	columns, err := db.UnreadableColumns(ctx, db.ticket, schema, table)
	if err != nil {
		db.fail(t, err)
	}
	for _, c := range columns {
		fault, cure := "is COMPRESSED", "store the column without COMPRESSED, or compress the whole table with PAGE_COMPRESSED = 1 instead"
		if c.OldTime {
			fault, cure = "has the time format of MariaDB 5.3", "rebuild the table with ALTER TABLE ... FORCE, while mysql56_temporal_format is ON"
		}
		t.add(Problem, fmt.Sprintf("the column %q of the table %q %s, so no id can be read from the binlog, and each change starts a resync",
			c.Name, db.shortName(schema, table), fault), cure)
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
	if answer, ok := errors.AsType[*driver.MySQLError](err); ok { // leave out what it would mean to a follower
		err = problem.New("%w; %s", answer, problem.Of(err).Cure)
	}
	switch {
	case errors.Is(err, source.ErrConfig):
		t.add(Problem, name+" has fewer columns than the key has parts", "select "+idWords(ks)+" first, in that order")
	case err != nil && !errors.Is(err, errRuns):
		text, cure := db.diagnose(err)
		t.add(Problem, name+" fails: "+text, cure)
	}
}

// cascades looks for foreign keys that change followed rows with nothing in the binlog.
func (db *database) cascades(ctx context.Context, t topic, blocks []keyspace.FollowedTable) {
	if db.log.LogsCascades {
		return
	}
	cascades, err := db.UnfollowedCascades(ctx, db.ticket, blocks)
	if err != nil {
		t.add(Skipped, "the tables' foreign keys could not be read: "+oneLine(err), "see for yourself that none cascades, or GRANT SELECT on each whole table TO "+db.user)
	}
	for _, c := range cascades {
		child := db.shortName(c.Table.Schema, c.Table.Table)
		t.add(Warning, fmt.Sprintf("the foreign key %q (%s) changes rows of %q when %q changes, and the binlog does not show those rows",
			c.Name, c.Actions, child, db.shortName(c.Parent.Schema, c.Parent.Table)),
			fmt.Sprintf("have the app change the rows of %q itself first, or use MySQL 9.6 or later, which logs them; until then, their keys stay old until the audit finds them, or they expire", child))
	}
}

func (db *database) shortName(schema, table string) string {
	return mysql.ShortName(schema, table, db.log.Database)
}
