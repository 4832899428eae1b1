package check

import (
	"context"
	"errors"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
)

// binlog checks the settings and grants that follow needs, and leaves what it learns in db.
func (r *Report) binlog(ctx context.Context, db *database) {
	t, followed := r.on("binlog"), db.keyspaces.Followed()
	if len(followed) == 0 {
		return
	}
	var err error
	db.log, err = db.LogState(ctx, db.ticket, followed)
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
		return
	}
	if db.log.CutOff {
		t.addProblem(Warning, mysql.ErrCutOff, "")
	}
	err = db.withoutTicket(ctx, binlog.New(db.Server, db.source.Options, followed).Try)
	if err != nil {
		t.addProblem(Problem, db.readyToPaste(err), "point mysql.dsn at the server itself, with no proxy between, and see that the user may open one more connection")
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

// withoutTicket runs work that takes tickets of its own, from a budget that may have only one.
func (db *database) withoutTicket(ctx context.Context, work func(context.Context) error) error {
	db.ticket.Release()
	failure := work(ctx)
	ticket, err := db.Budget().Acquire(ctx, budget.Bulk)
	if err != nil {
		return err
	}
	db.ticket = ticket
	return failure
}

// readyToPaste returns an error as a problem. If a GRANT cures it, that names the user.
func (db *database) readyToPaste(err error) problem.Problem {
	if fault, _ := errors.AsType[mysql.LogFault](err); fault.Grant != "" {
		return problem.Problem{Cause: fault.Cause, Cure: fault.Grant + " TO " + db.user}
	}
	return problem.Of(err)
}
