package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
	sqlreads "github.com/cache-stoker/stoker/internal/source/reads"
)

// binlog checks the settings and grants that follow needs, and leaves what it learns in db.
func (r *Report) binlog(ctx context.Context, db *database) {
	t, followed := r.on("binlog"), db.logged()
	if len(followed) == 0 {
		return
	}
	var err error
	db.log, err = db.MySQL.LogState(ctx, db.ticket, followed)
	if err != nil {
		db.fail(t, err)
		return
	}
	usable := true
	for _, fault := range db.log.Faults {
		level := Warning
		if fault.Fatal {
			level, usable = Problem, false
		}
		t.addProblem(level, db.readyToPaste(fault), "")
	}
	if !usable {
		offerPolling(t)
		return
	}
	if db.log.CutOff {
		t.addProblem(Warning, mysql.ErrCutOff, "")
	}
	err = db.withoutTicket(ctx, db.Changes(followed, nil).Try)
	if err != nil {
		t.addProblem(Problem, db.readyToPaste(err), "point mysql.dsn at the server itself, with no proxy between, and see that the user may open one more connection")
		offerPolling(t)
		return
	}
	t.ok("the user can read it, and it ends in %s", db.log.End.File)
	if db.log.Filtered {
		t.add(Warning, "the binlog leaves some databases out, and with them the DDL of a session that has not chosen a logged one, "+
			"so only the audit finds what its TRUNCATE or ALTER TABLE changes", "have migrations and scripts USE the database that they change")
	}
	visibility(t, db.log)
}

func visibility(t topic, log mysql.LogState) {
	const cost = ", so Stoker cannot tell when a commit is visible: it reloads changed keys more often, and may miss a commit that stalls for over 5 s"
	if !log.GTIDs {
		t.add(Warning, "the server has no GTIDs"+cost, "set enforce_gtid_consistency = ON and gtid_mode = ON")
	}
	if !log.OrderedCommits {
		t.add(Warning, "commits may show in another order than the binlog's"+cost, "set binlog_order_commits = ON")
	}
}

// readyToPaste returns an error as a problem. If a GRANT cures it, that names the user.
func (db *database) readyToPaste(err error) problem.Problem {
	if fault, _ := errors.AsType[mysql.LogFault](err); fault.Grant != "" {
		return problem.Problem{Cause: fault.Cause, Cure: fault.Grant + " TO " + db.user}
	}
	return problem.Of(err)
}

// loggedColumns checks that a block's columns are in the binlog, and reports whether they can be read.
func (db *database) loggedColumns(ctx context.Context, t topic, block keyspace.FollowedTable, columns []catalog.Column) bool {
	for _, c := range columns {
		if !binlog.Readable(c.DataType) {
			t.add(Problem, fmt.Sprintf("%s is %s, which cannot be read from the binlog as an id, so each change starts a resync", db.columnName(block, c), c.DataType),
				"name an integer, decimal, date, binary or text column in the block's columns or ids, such as a stored generated VARCHAR that copies it")
			return false
		}
		if !mysql.InImage(c, db.log.RowImage) {
			t.add(Warning, fmt.Sprintf("with binlog_row_image = %s, the binlog can leave out %s, and each such change starts a resync", db.log.RowImage, db.columnName(block, c)),
				"set binlog_row_image = FULL on the server, and have the apps reconnect")
		}
	}
	db.unreadableColumns(ctx, t, columns[0].Schema, columns[0].Table) // the first shard stands for them all
	return true
}

// watchedColumns says which of a block's columns an UPDATE has to change, if not any. The first shard stands for them all.
func (db *database) watchedColumns(ctx context.Context, t topic, ks *keyspace.Keyspace, block keyspace.FollowedTable, c catalog.Coverage) {
	i := slices.IndexFunc(c.Matched, func(table sqlreads.Name) bool { return block.Matches(table.Schema, table.Table) })
	if i < 0 {
		return
	}
	columns, err := binlog.Watched(ctx, db.MySQL, db.ticket, block, c.Matched[i], c.Uses, ks.Loader == nil)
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
	columns, err := db.MySQL.UnreadableColumns(ctx, db.ticket, schema, table)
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

// cascades looks for foreign keys that change followed rows with nothing in the binlog.
func (db *database) cascades(ctx context.Context, t topic, blocks []keyspace.FollowedTable) {
	if db.log.LogsCascades {
		return
	}
	cascades, err := db.MySQL.UnfollowedCascades(ctx, db.ticket, blocks)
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
