package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/timing"
)

// Await waits until queries see a transaction, and with it every earlier one. A server sends a transaction
// before it commits it, and semi-synchronous replication can put seconds between the two. Await reports
// whether it is sure, which MySQL without GTIDs cannot be short of locking the rows.
func (l *Log) Await(ctx context.Context, c source.Commit) (sure bool, err error) {
	state := l.known()
	if !state.MariaDB && c.Name == "" {
		return false, nil
	}
	retry := timing.Backoff{First: 250 * time.Microsecond, Longest: 100 * time.Millisecond}
	for asked := false; ; asked = true {
		l.mu.Lock()
		visible := l.visible
		l.mu.Unlock()
		if visible.Compare(c.From) > 0 {
			// MariaDB's snapshot moves to a new file a moment before the last transactions of the old one commit.
			return state.OrderedCommits && visible.File == c.From.File, nil
		}
		if asked {
			if err := loop.Sleep(ctx, retry.Fail(time.Now())); err != nil {
				return false, err
			}
		}
		err := l.ask(ctx, func(t *budget.Ticket) (err error) {
			if state.MariaDB {
				visible, err = l.snapshot(ctx, t)
			} else {
				visible, err = l.awaitGTID(ctx, t, c)
			}
			return err
		})
		if err != nil {
			return false, fmt.Errorf("waiting for a commit to show: %w", err)
		}
		l.mu.Lock()
		if visible.Compare(l.visible) > 0 {
			l.visible = visible
		}
		l.mu.Unlock()
	}
}

// snapshot returns the place in MariaDB's log up to which a new query sees everything.
func (l *Log) snapshot(ctx context.Context, t *budget.Ticket) (source.Position, error) {
	values, err := l.server.Variables(ctx, t, "SHOW SESSION STATUS LIKE 'binlog_snapshot_%'")
	if err != nil {
		return source.Position{}, err
	}
	offset, err := strconv.ParseUint(values["binlog_snapshot_position"], 10, 64)
	return source.Position{File: values["binlog_snapshot_file"], Offset: offset}, err
}

// awaitGTID returns a place past the transaction's start if MySQL has committed it, or soon does.
func (l *Log) awaitGTID(ctx context.Context, t *budget.Ticket, c source.Commit) (source.Position, error) {
	var timedOut []bool
	err := l.server.Select(ctx, t, &timedOut, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 0.05)", c.Name)
	if err != nil || timedOut[0] {
		return source.Position{}, err
	}
	return source.Position{File: c.From.File, Offset: c.From.Offset + 1}, nil
}

// Start returns where to begin if there is no position to go on from. That is the log's end, as Inspect gave it,
// unless a commit before it is not visible yet. Otherwise:
//  1. the server logs a transaction, and waits for a replica;
//  2. we begin after it, and a prewarm loads the old row;
//  3. the server commits, and no event follows.
//
// MySQL without GTIDs cannot tell.
func (l *Log) Start(ctx context.Context, end source.Position) (source.Position, error) {
	start, state := end, l.known()
	var gtids []struct {
		Committing string `db:"committing"`
		Visible    string `db:"visible"`
	}
	err := l.ask(ctx, func(t *budget.Ticket) (err error) {
		if state.MariaDB {
			start, err = l.snapshot(ctx, t)
			return err
		}
		return l.server.Select(ctx, t, &gtids, "SELECT @@GLOBAL.gtid_owned AS committing, @@GLOBAL.gtid_executed AS visible")
	})
	if err == nil && !state.MariaDB && state.GTIDs && gtids[0].Committing != "" {
		start, err = l.firstOutside(ctx, gtids[0].Visible, end)
	}
	if err != nil || start.Compare(end) >= 0 {
		return end, err
	}
	start.Server = end.Server
	return start, nil
}

// firstOutside returns where the first transaction begins that is not in a set of GTIDs, or end if none is before it.
// MySQL says that only by beginning a stream there.
func (l *Log) firstOutside(ctx context.Context, gtids string, end source.Position) (source.Position, error) {
	set, err := protocol.ParseMysqlGTIDSet(gtids)
	if err != nil {
		return end, fmt.Errorf("reading gtid_executed: %w", err)
	}
	var at source.Position
	errFound := errors.New("the place is found")
	skipRows := func(*replication.RowsEvent, []byte) error { return nil }
	err = l.dump(ctx, end, withoutGTIDs(set), newDecoder(l.known().MariaDB, skipRows, func(e *replication.BinlogEvent) error {
		switch event := e.Event.(type) {
		case *replication.RotateEvent:
			at = source.Position{File: string(event.NextLogName)}
		case *replication.HeartbeatEvent: // in place of the transactions that are left out
			at.Offset = uint64(e.Header.LogPos)
		case *replication.GTIDEvent, *replication.GtidTaggedLogEvent:
			at.Offset = uint64(e.Header.LogPos - e.Header.EventSize)
			return errFound
		}
		if at.Compare(end) >= 0 {
			at = end
			return errFound
		}
		return nil
	}))
	if !errors.Is(err, errFound) {
		return end, cmp.Or(context.Cause(ctx), err)
	}
	return at, nil
}
