// Package wal follows PostgreSQL's write-ahead log by logical replication, and says which keys each change may concern.
//
// It creates nothing that lasts. A slot that outlived its reader would keep the log until the disk was full, so each stream
// has a temporary one. A stream therefore has no past: it counts as a log of its own, and the follower resyncs when it begins.
//
// Unlike the binlog's, its rows never stand in for a query. A transaction may rewrite a table after it updates a row, with
// nothing in the stream, so the last row that is sent may be one that nobody ever saw.
package wal

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/postgres"
)

// defaultPublication is the publication that is read unless another is named.
const defaultPublication = "stoker"

// Log implements source.Log. Its queries come from the server's budget, and only the stream has a connection of its own.
type Log struct {
	server      *postgres.Server
	publication string
	keyspaces   keyspace.Set
	coverage    catalog.Known
	definitions definitions
	commits     unseenCommits

	mu       sync.Mutex
	name     string        // of the slot that is open, or of the next
	slot     *slot         // nil unless one is open
	patience time.Duration // with the transactions that the next slot has to wait for
}

// New returns a server's log, as some keyspaces follow it. It does not connect.
func New(server *postgres.Server, publication string, followed keyspace.Set) *Log {
	return &Log{server: server, publication: cmp.Or(publication, defaultPublication), keyspaces: followed, name: slotName(), patience: firstPatience}
}

func position(slot string, at pglogrepl.LSN) source.Position {
	return source.Position{Server: slot, File: "wal", Offset: uint64(at)}
}

// settings is what the server says of itself.
type settings struct {
	Version   int
	Level     string
	Standby   bool
	User      string
	FreeSlots int `db:"free_slots"`
	synchronous
}

func (l *Log) settings(ctx context.Context) (s settings, faults []error, err error) {
	var rows []settings
	err = l.server.Ask(ctx, budget.Refresh, &rows, `SELECT current_setting('server_version_num') AS version, current_setting('wal_level') AS level,
		pg_is_in_recovery() AS standby, quote_ident(current_user) AS user,
		current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots) AS free_slots, `+synchronousColumns)
	if err != nil {
		return s, nil, err
	}
	s = rows[0]
	if s.Version < 140000 {
		faults = append(faults, problem.New("the server is older than PostgreSQL 14, and would keep its log for a daemon that hangs; upgrade it"))
	}
	if s.Level != "logical" {
		faults = append(faults, problem.New("wal_level is %s, so the log has no rows; run ALTER SYSTEM SET wal_level = logical, and restart the server", s.Level))
	}
	if s.includesStream() {
		faults = append(faults, errSynchronous)
	}
	if s.Standby {
		faults = append(faults, errStandby)
		l.server.Reconnect()
	}
	return s, faults, nil
}

var errStandby = problem.New("the server is a standby; point the DSN at the primary, or list both hosts in it with target_session_attrs=primary")

// Inspect implements source.Log.
func (l *Log) Inspect(ctx context.Context) (state source.LogState, err error) {
	s, faults, err := l.settings(ctx)
	if err != nil {
		return state, err
	}
	p, err := l.readPublication(ctx, s.Version)
	if err != nil {
		return state, err
	}
	state = source.LogState{Name: "the WAL", Break: "a stream of PostgreSQL's changes has begun, and holds none from before it"}
	began := time.Now()
	state.Coverage, err = l.coverage.Inspect(ctx, l.server.Server, l.keyspaces, func(t *budget.Ticket, ks *keyspace.Keyspace, c *catalog.Coverage) error {
		return l.cover(ctx, t, ks, c, p, began)
	})
	if err != nil {
		return state, err
	}
	if fault := p.fault(); fault != nil {
		faults = append(faults, fault)
	}
	if faults != nil {
		return state, errors.Join(faults...)
	}
	state.End, err = l.End(ctx)
	return state, err
}

// Try implements source.Log. It joins the errors of all that stands in the way, and makes no slot.
func (l *Log) Try(ctx context.Context) error {
	s, _, err := l.settings(ctx)
	if err != nil {
		return err
	}
	_, faults := l.Inspect(ctx)
	conn, err := l.connect(ctx)
	if err == nil {
		hangUp(conn)
	}
	if s.FreeSlots <= 0 && !l.isFollowedNow(ctx) {
		err = errors.Join(err, errNoSlot)
	}
	return errors.Join(faults, err)
}

// isFollowedNow reports whether a daemon holds a slot, which it gives up before its successor needs one.
func (l *Log) isFollowedNow(ctx context.Context) bool {
	var names []string
	_ = l.server.Ask(ctx, budget.Refresh, &names, "SELECT slot_name FROM pg_replication_slots WHERE temporary AND starts_with(slot_name, $1)", slotPrefix)
	return names != nil
}

// End implements source.Log. If the server that queries go to lacks the open slot, as after a failover, it is another log.
// It also looks for what has changed with nothing in the stream, and ends a stream that has begun to harm the server.
func (l *Log) End(ctx context.Context) (source.Position, error) {
	l.mu.Lock()
	name, isOpen := l.name, l.slot != nil
	l.mu.Unlock()
	var rows []struct {
		End     string
		HasSlot bool `db:"has_slot"`
		Hoards  bool
		synchronous
	}
	// Not behind a backlog of refreshes, or the follower would seem to be behind too.
	err := l.server.Ask(ctx, budget.Hot, &rows, `SELECT flushed::text AS end, slot_name IS NOT NULL AS has_slot, `+hoards+` AS hoards, `+synchronousColumns+`
		FROM (SELECT CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_flush_lsn() END AS flushed) log
		LEFT JOIN pg_replication_slots ON slot_name = $1`, name)
	switch {
	case err != nil:
		return source.Position{}, err
	case !isOpen:
	case !rows[0].HasSlot:
		name = "another server"
	case rows[0].includesStream():
		return source.Position{}, problem.New("%w: %v", source.ErrLost, errSynchronous)
	case rows[0].Hoards:
		return source.Position{}, problem.New("%w: %v", source.ErrLost, errHoards)
	}
	end, err := pglogrepl.ParseLSN(rows[0].End)
	return position(name, end), cmp.Or(err, l.compareDefinitions(ctx))
}

// Delay implements source.Log.
func (*Log) Delay(context.Context) (time.Duration, error) { return 0, nil }
