package binlog

import (
	"context"
	"fmt"
	"strconv"
	"time"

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
