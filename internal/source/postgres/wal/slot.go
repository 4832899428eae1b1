package wal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

const (
	slotPrefix = "stoker_"

	// abandonedAfter is when the server ends a connection that Stoker neglects, and with it the slot.
	abandonedAfter = 30 * time.Second

	// A new slot waits for the transactions that are writing, and keeps the log meanwhile. Each try waits twice as long.
	firstPatience, longestPatience = 5 * time.Second, 5 * time.Minute
)

var errNoSlot = problem.New("the server has no free replication slot; drop an unused one, or raise max_replication_slots and restart it")

func slotName() string { return slotPrefix + strings.ToLower(rand.Text()) }

// slot is a temporary slot, and the connection that it lasts as long as.
type slot struct {
	name  string
	conn  *pgconn.PgConn
	start pglogrepl.LSN
	// keep stops the timer that closes a slot which nobody reads. It reports false if the timer has already fired.
	keep func() bool
}

// connect opens a connection for a stream, or says what that needs.
func (l *Log) connect(ctx context.Context) (*pgconn.PgConn, error) {
	conn, err := l.server.ConnectToReplicate(ctx)
	if err == nil {
		return conn, nil
	}
	s, _, asked := l.settings(ctx)
	switch code := postgres.Code(err); {
	case asked != nil:
		return nil, asked
	case code == "42501":
		return nil, problem.New("the user may not read the log; run ALTER ROLE %s REPLICATION, or on RDS, GRANT rds_replication TO %s", s.User, s.User)
	case code == "53300":
		return nil, problem.New("the server takes no more streams; raise max_wal_senders, and restart it")
	default:
		return nil, problem.New("opening the stream: %w; PgBouncer passes one on only from version 1.23, so upgrade any that is between, or point the DSN at the server itself", err)
	}
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), sqldb.ClientMargin)
	defer cancel()
	_ = conn.Close(ctx) // the server notices in any case
}

// Start implements source.Log. It makes the slot, whose stream has every commit that is not visible by then.
func (l *Log) Start(ctx context.Context, _ source.Position) (source.Position, error) {
	s, err := l.openSlot(ctx)
	if err != nil {
		return source.Position{}, err
	}
	return position(s.name, s.start), nil
}

// openSlot returns the slot that is open, or a new one. That is closed again unless it is soon kept.
func (l *Log) openSlot(ctx context.Context) (*slot, error) {
	l.mu.Lock()
	open, name, patience := l.slot, l.name, l.patience
	l.mu.Unlock()
	if open != nil {
		return open, nil
	}
	conn, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &slot{name: name, conn: conn}
	err = s.create(ctx, patience)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		hangUp(conn)
		l.name = slotName() // the server may not have dropped that one yet
		return nil, l.explain(err)
	}
	unused, cancel := context.WithTimeout(ctx, abandonedAfter/2)
	stop := context.AfterFunc(unused, func() { l.close(s) })
	s.keep = func() bool {
		defer cancel()
		return stop()
	}
	l.slot, l.patience = s, firstPatience
	return s, nil
}

func (s *slot) create(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience+abandonedAfter)
	defer cancel()
	setUp := fmt.Sprintf("SELECT set_config('wal_sender_timeout', '%[1]d', false), set_config('idle_session_timeout', '%[1]d', false), "+
		"set_config('lock_timeout', '%d', false), set_config('statement_timeout', '0', false), ", abandonedAfter.Milliseconds(), patience.Milliseconds())
	if err := s.conn.Exec(ctx, setUp+fmt.Sprintf(postgres.Printing, false)).Close(); err != nil {
		return err
	}
	created, err := pglogrepl.CreateReplicationSlot(ctx, s.conn, s.name, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if err == nil {
		s.start, err = pglogrepl.ParseLSN(created.ConsistentPoint)
	}
	return err
}

// explain gives the cure for a slot that could not be made. The caller holds the mutex.
func (l *Log) explain(err error) error {
	switch postgres.Code(err) {
	case "55P03":
		l.patience = min(2*l.patience, longestPatience)
		return problem.New("a stream can begin only when the transactions that are writing have ended, and one is still open; " +
			"wait for it, or find it by its backend_xid in pg_stat_activity and end it")
	case "53400":
		return errNoSlot
	default:
		return fmt.Errorf("making a replication slot: %w", err)
	}
}

// close ends a slot, so that the next stream is another log.
func (l *Log) close(s *slot) {
	hangUp(s.conn)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slot, l.name = nil, slotName()
}

var errSlotClosed = errors.New("the replication slot was not read in time, and has been dropped")

// Read implements source.Log. It reads from the slot's start, whatever the position.
func (l *Log) Read(ctx context.Context, from source.Position, coverage map[*keyspace.Keyspace]source.Coverage, h source.ChangeHandler) error {
	s, err := l.openSlot(ctx)
	if err != nil {
		return err
	}
	if !s.keep() {
		return errSlotClosed
	}
	defer l.close(s)
	defer l.server.Reconnect() // the DSN may lead elsewhere by now, and queries must go where the next stream does
	if s.name != from.Server {
		return errSlotClosed
	}
	l.commits.forget()
	r := &reader{log: l, slot: s, coverage: coverage, handler: h, tables: map[uint32][]*rule{}, passed: s.start}
	return r.read(ctx)
}
