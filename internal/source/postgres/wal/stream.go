package wal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// acknowledgeEvery is how often the server is told how far the stream has been read, and is asked how far it has looked.
	acknowledgeEvery = 250 * time.Millisecond
	// silenceLimit allows for a server that passes over a large transaction, and answers only at half of its own limit.
	silenceLimit = abandonedAfter
)

// reader reads one stream.
type reader struct {
	log      *Log
	slot     *slot
	coverage map[*keyspace.Keyspace]source.Coverage
	handler  source.ChangeHandler

	tables map[uint32][]*rule // by OID
	passed pglogrepl.LSN      // every commit before it has been handed over

	begun   *pglogrepl.BeginMessage // nil between transactions
	touched []*rule                 // those that have gathered rows of it
}

func (r *reader) read(ctx context.Context) error {
	publication := `'"` + strings.NewReplacer(`"`, `""`, `'`, `''`).Replace(r.log.publication) + `"'`
	starting, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	err := pglogrepl.StartReplication(starting, r.slot.conn, r.slot.name, r.slot.start,
		pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names " + publication}})
	if err != nil {
		return fmt.Errorf("starting the stream: %w", err)
	}
	for silent := time.Duration(0); silent < silenceLimit; {
		// The slot goes with the stream, so the server need keep nothing that has been read, whatever has become of it.
		err := pglogrepl.SendStandbyStatusUpdate(ctx, r.slot.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: r.passed, ReplyRequested: true})
		heard := false
		if err == nil {
			heard, err = r.receiveForAWhile(ctx)
		}
		if err != nil {
			return fmt.Errorf("reading the stream of changes: %w", err)
		}
		if silent += acknowledgeEvery; heard {
			silent = 0
		}
	}
	return fmt.Errorf("the stream of changes has been silent for %v", silenceLimit)
}

func (r *reader) receiveForAWhile(ctx context.Context) (heard bool, err error) {
	while, cancel := context.WithTimeout(ctx, acknowledgeEvery)
	defer cancel()
	for ; ; heard = true {
		message, err := r.slot.conn.ReceiveMessage(while)
		if err != nil && while.Err() != nil && !r.slot.conn.IsClosed() {
			return heard, ctx.Err()
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			err = r.take(ctx, m.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server has ended it")
		}
		if err != nil {
			return heard, err
		}
	}
}

func (r *reader) take(ctx context.Context, data []byte) error {
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		alive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil || r.begun != nil {
			return err
		}
		return r.pass(ctx, alive.ServerWALEnd)
	}
	logged, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return err
	}
	message, err := pglogrepl.Parse(logged.WALData)
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		r.begun = m
	case *pglogrepl.RelationMessage:
		r.tables[m.RelationID], err = r.rulesOf(ctx, m)
	case *pglogrepl.InsertMessage:
		err = r.row(ctx, m.RelationID, row{after: m.Tuple})
	case *pglogrepl.UpdateMessage:
		err = r.row(ctx, m.RelationID, row{updated: true, before: m.OldTuple, whole: m.OldTupleType == wholeRow, after: m.NewTuple})
	case *pglogrepl.DeleteMessage:
		err = r.row(ctx, m.RelationID, row{before: m.OldTuple, whole: m.OldTupleType == wholeRow})
	case *pglogrepl.TruncateMessage:
		r.truncate(m.RelationIDs)
	case *pglogrepl.CommitMessage:
		if err = r.flush(ctx); err == nil {
			r.begun = nil
			err = r.pass(ctx, m.TransactionEndLSN)
		}
	}
	return err
}

// flush hands over what the rules have gathered.
func (r *reader) flush(ctx context.Context) error {
	for _, rule := range r.touched {
		c := *rule.gathered
		rule.gathered, c.Commit.From = nil, position(r.slot.name, r.begun.FinalLSN)
		r.log.commits.add(c.Commit.From, r.begun.Xid)
		if err := r.handler.Change(ctx, c); err != nil {
			return err
		}
	}
	r.touched = r.touched[:0]
	return nil
}

// pass notes a place between transactions. It first has the keyspaces resynced whose definitions have changed.
func (r *reader) pass(ctx context.Context, at pglogrepl.LSN) error {
	for _, ks := range r.log.definitions.takeChanged() {
		c := source.Change{Keyspace: ks, Unknown: "a table or a view that it reads, a partition, or the publication was changed"}
		c.Commit.From = position(r.slot.name, r.passed)
		if err := r.handler.Change(ctx, c); err != nil {
			return err
		}
	}
	r.passed = max(r.passed, at)
	r.handler.Passed(position(r.slot.name, r.passed))
	return nil
}
