package binlog

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// mariaDBPreparesXA is the flag in MariaDB's GTID event of the first phase of an XA transaction.
const mariaDBPreparesXA = 64

// reader turns the log's events into changes.
type reader struct {
	log      *Log
	coverage map[*keyspace.Keyspace]source.Coverage
	handler  source.ChangeHandler

	at     source.Position // the last place between transactions
	commit source.Commit   // the transaction that is being read
	held   heldChanges
	xa     preparedXA
	onlyXA bool // it passes over every change but those of XA transactions

	busy    time.Duration // spent on this connection's events, and so not on reading
	handled int           // the events that can hold changes, counted from the position at
	repeats int           // how many of those a new connection has yet to send again

	tables    map[tableName]*table
	ties      map[tableName]ties
	charsets  map[string]characters
	undecoded map[*replication.RowsEvent]func() error
}

func newReader(l *Log, from source.Position, coverage map[*keyspace.Keyspace]source.Coverage, h source.ChangeHandler) *reader {
	return &reader{
		log: l, coverage: coverage, handler: h, at: from,
		tables: map[tableName]*table{}, ties: map[tableName]ties{}, charsets: map[string]characters{},
		undecoded: map[*replication.RowsEvent]func() error{},
	}
}

// resume prepares for a new connection, which begins the current transaction again.
func (r *reader) resume() { r.repeats = r.handled }

// isRepeat counts an event, and reports whether it was handled on an earlier connection. Positions
// cannot tell, since MariaDB 11.4 gives none to the events inside a transaction.
func (r *reader) isRepeat(e *replication.BinlogEvent) bool {
	switch e.Event.(type) {
	case *replication.RowsEvent, *replication.QueryEvent:
		if r.repeats == 0 {
			r.handled++
			return false
		}
		r.repeats--
		clear(r.undecoded)
		return true
	case *replication.MariadbGTIDEvent, *replication.GTIDEvent, *replication.GtidTaggedLogEvent:
		return r.repeats > 0
	default:
		return false
	}
}

func (r *reader) handle(ctx context.Context, e *replication.BinlogEvent) error {
	if err := ctx.Err(); err != nil { // the library may have more events in its buffer
		return err
	}
	if err := r.log.trust.review(ctx); err != nil {
		return err
	}
	if r.isRepeat(e) {
		return nil
	}
	if err := r.releaseBefore(ctx, e); err != nil {
		return err
	}
	if err := r.read(ctx, e); err != nil {
		return err
	}
	switch e.Header.EventType {
	case replication.XID_EVENT, replication.XA_PREPARE_LOG_EVENT, replication.TRANSACTION_PAYLOAD_EVENT:
		r.pass(e.Header.LogPos)
	default:
	}
	return nil
}

// pass notes a place between transactions. A transaction can take a file past the 4 GB that an event can
// count, but it is then the file's last.
func (r *reader) pass(offset uint32) {
	if uint64(offset) > r.at.Offset {
		r.at.Offset, r.handled = uint64(offset), 0
	}
	r.handler.Passed(r.at)
}

// begin starts a transaction. Every one has a GTID event, if only an anonymous one.
func (r *reader) begin(h *replication.EventHeader, name string) {
	r.pass(h.LogPos - min(h.EventSize, h.LogPos))
	r.commit, r.held.bytes = source.Commit{From: r.at, Name: name, Provisional: r.log.known().AwaitsReplicas}, 0
	r.xa.stop()
}

func (r *reader) read(ctx context.Context, e *replication.BinlogEvent) error {
	switch event := e.Event.(type) {
	case *replication.RowsEvent:
		return r.rows(ctx, event, int(e.Header.EventSize), isCut(e))
	case *replication.QueryEvent:
		return r.query(ctx, string(event.Schema), string(event.Query))
	case *replication.MariadbGTIDEvent:
		r.begin(e.Header, "")
		if event.Flags&mariaDBPreparesXA != 0 {
			r.xa.start()
		}
	case *replication.GTIDEvent:
		r.begin(e.Header, gtidOf(event))
	case *replication.GtidTaggedLogEvent:
		r.begin(e.Header, gtidOf(&event.GTIDEvent))
	case *replication.HeartbeatEvent: // which comes only at the log's end
		if event.Filename == r.at.File {
			r.pass(e.Header.LogPos)
		}
	case *replication.RotateEvent:
		return r.rotate(string(event.NextLogName), event.Position)
	case *replication.FormatDescriptionEvent:
		if r.at.Created != 0 && r.at.Created != e.Header.Timestamp {
			return errReset
		}
		r.at.Created = e.Header.Timestamp
		r.pass(0)
	case *replication.ExecuteLoadQueryEvent:
		return r.statement(ctx, loadData(e.RawData, event))
	case *replication.GenericEvent:
		if isCut(e) && e.Header.Flags&replication.LOG_EVENT_IGNORABLE_F == 0 {
			return r.lose(ctx, fmt.Sprintf("a statement or a compressed transaction takes over %d MB of the binlog", maxEvent>>20))
		}
		return r.other(ctx, e.Header, event.Data)
	}
	return nil
}

var errReset = fmt.Errorf("%w: the binlog was reset", source.ErrLost)

// rotate takes the event that ends a file, and the one that the server makes up to name a stream's next file.
func (r *reader) rotate(file string, offset uint64) error {
	next := source.Position{Server: r.at.Server, File: file, Offset: offset}
	switch {
	case file == r.at.File && offset == r.at.Offset:
	case next.Compare(r.at) < 0:
		return errReset
	default:
		r.at, r.handled = next, 0
	}
	return nil
}

func gtidOf(e *replication.GTIDEvent) string {
	if e.GNO == 0 {
		return ""
	}
	set, err := e.GTIDNext()
	if err != nil {
		return ""
	}
	return set.String()
}

// other takes the events that the library does not decode.
func (r *reader) other(ctx context.Context, h *replication.EventHeader, data []byte) error {
	switch h.EventType {
	case replication.XA_PREPARE_LOG_EVENT:
		if onePhase := len(data) > 0 && data[0] == 1; !onePhase {
			r.xa.prepare()
		}
		return nil
	case replication.STOP_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT, replication.APPEND_BLOCK_EVENT,
		replication.DELETE_FILE_EVENT, replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
		replication.MARIADB_START_ENCRYPTION_EVENT, replication.TRANSACTION_PAYLOAD_EVENT: // whose own events came before it
		return nil
	case replication.INCIDENT_EVENT:
		return r.lose(ctx, "the server says that its binlog lacks some changes")
	default:
		if h.Flags&replication.LOG_EVENT_IGNORABLE_F != 0 {
			return nil
		}
		return r.lose(ctx, fmt.Sprintf("the binlog has an event of the unknown type %d", h.EventType))
	}
}

func (r *reader) query(ctx context.Context, schema, text string) error {
	if verb, isXA := strings.CutPrefix(text, "XA "); isXA {
		return r.xaStatement(ctx, verb)
	}
	if text == "BEGIN" || text == "COMMIT" || r.skips() {
		return nil
	}
	return r.statement(ctx, parseStatement(schema, text))
}

// loadData reads a LOAD DATA that was logged as a statement. The library decodes only the lengths of its parts.
func loadData(raw []byte, e *replication.ExecuteLoadQueryEvent) statement {
	const fixedPart = replication.EventHeaderSize + 26
	schema, text, _ := strings.Cut(string(raw[min(fixedPart+int(e.StatusVars), len(raw)):]), "\x00")
	return statement{schema: schema, text: text, effect: anyRows}
}

// lose says that any key of any keyspace may have changed.
func (r *reader) lose(ctx context.Context, why string) error {
	for ks := range r.coverage {
		if err := r.emit(ctx, source.Change{Keyspace: ks, Unknown: why}); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) emit(ctx context.Context, c source.Change) error {
	c.Commit = r.commit
	if c.Commit.From.File == "" { // the event is in no transaction
		c.Commit.From = r.at
	}
	r.xa.keep(c)
	return r.handler.Change(ctx, c)
}
