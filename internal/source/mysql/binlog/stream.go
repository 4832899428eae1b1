package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/mysql"
)

const (
	// An idle server sends a heartbeat this often, and is given up on after this long a silence.
	heartbeatEvery = 200 * time.Millisecond
	silenceLimit   = 10 * time.Second
)

// Read hands on the changes from a position on, until ctx ends or the stream fails. The error matches
// source.ErrLost if reading cannot go on from the last position that was passed.
func (l *Log) Read(ctx context.Context, from source.Position, coverage map[*keyspace.Keyspace]source.Coverage, h source.ChangeHandler) error {
	r := newReader(l, from, coverage, h)
	for {
		r.busy = 0
		err := l.stream(ctx, r)
		// The server drops a stream that is not read for a while, and cannot tell a slow handler from a frozen one.
		// If the caller began again, it might never get through a transaction that is larger than it can hold.
		droppedAsSlow := errors.Is(err, protocol.ErrBadConn) && r.busy >= l.stallLimit/2
		if !droppedAsSlow {
			return err
		}
		r.resume()
	}
}

// stream feeds a reader from one connection, starting at its last place between transactions.
func (l *Log) stream(ctx context.Context, r *reader) error {
	lookout := &lookout{log: l, reader: r}
	// With no channel between, a handler that blocks slows the reading, and nothing piles up.
	err := l.dump(ctx, r.at, fromPosition(r.at), newDecoder(l.known().MariaDB, r.decodeHeader, func(e *replication.BinlogEvent) error {
		began := time.Now()
		defer func() { r.busy += time.Since(began) }()
		return lookout.handle(ctx, e)
	}))
	return cmp.Or(context.Cause(ctx), err)
}

// explain adds the cure to an error of the stream.
func explain(err error) error {
	answer, answered := errors.AsType[*protocol.MyError](err)
	switch {
	case !answered:
	case answer.Code == protocol.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return fmt.Errorf("%w: the server cannot go on from the saved position in its binlog (%s)", source.ErrLost, answer.Message)
	// Queries work with the same password, so even "access denied" is about the grant.
	case answer.Code == protocol.ER_ACCESS_DENIED_ERROR, answer.Code == protocol.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return mysql.MissingGrant("the user may not read the binlog", "REPLICATION SLAVE", true)
	}
	return fmt.Errorf("reading the binlog: %w", err)
}

// Try opens a stream at the log's end and closes it again. Its error has the cure, and says too if rows may not reach the log.
func (l *Log) Try(ctx context.Context) error {
	state, err := l.settings(ctx)
	if err != nil {
		return err
	}
	l.lookForRows(ctx)
	errOpened := errors.New("the stream has opened")
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if err := l.Read(ctx, state.End, nil, onPassed(func(source.Position) { cancel(errOpened) })); !errors.Is(err, errOpened) {
		return err
	}
	return l.doubt()
}

// onPassed is a handler that takes no change, and is called at each place between transactions.
type onPassed func(source.Position)

func (onPassed) Change(context.Context, source.Change) error { return nil }
func (f onPassed) Passed(p source.Position)                  { f(p) }
