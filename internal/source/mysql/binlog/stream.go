package binlog

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	protocol "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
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
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	from := r.at
	cfg, err := l.streamConfig(ctx)
	if err != nil {
		return err
	}
	cfg.RowsEventDecodeFunc = r.decodeHeader
	// With no channel between, a handler that blocks slows the reading, and nothing piles up.
	cfg.SynchronousEventHandler = handlerFunc(func(e *replication.BinlogEvent) error {
		began := time.Now()
		err := r.handle(ctx, e)
		r.busy += time.Since(began)
		if err != nil {
			cancel(err)
		}
		return err
	})
	syncer := replication.NewBinlogSyncer(cfg)
	defer syncer.Close()
	defer cancel(nil) // before Close, which waits for the handler

	stream, err := syncer.StartSync(protocol.Position{Name: from.File, Pos: uint32(from.Offset)})
	if err != nil {
		return explain(err)
	}
	_, err = stream.GetEvent(ctx)
	_, answered := errors.AsType[*protocol.MyError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case answered || errors.Is(err, protocol.ErrBadConn):
		return explain(err)
	default: // the library's own message quotes the event
		return fmt.Errorf("%w: the binlog has an event that cannot be read", source.ErrLost)
	}
}

type handlerFunc func(*replication.BinlogEvent) error

func (f handlerFunc) HandleEvent(e *replication.BinlogEvent) error { return f(e) }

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

func (l *Log) streamConfig(ctx context.Context) (replication.BinlogSyncerConfig, error) {
	dsn, _ := driver.ParseDSN(l.opts.DSN) // the server was opened with it
	cfg := replication.BinlogSyncerConfig{
		// MariaDB drops a replica when another comes with its id, and people choose small ones.
		ServerID: 1<<31 | rand.Uint32(),
		Flavor:   protocol.MySQLFlavor,
		Host:     dsn.Addr, User: dsn.User, Password: dsn.Passwd,
		Dialer: dialOnce(ctx, dsn.Net, dsn.Addr),
		Option: func(c *client.Conn) error {
			// MariaDB does not shut down while it waits to send to a frozen follower.
			_, err := c.Execute(fmt.Sprintf("SET SESSION net_write_timeout = %.0f", l.stallLimit.Seconds()))
			return err
		},
		HeartbeatPeriod: heartbeatEvery, ReadTimeout: silenceLimit,
		DisableRetrySync: true, // it can resume in the middle of a transaction
		VerifyChecksum:   true, DiscardGTIDSet: true, EventCacheCount: 1, PayloadDecoderConcurrency: 1,
		// Values that differ must decode differently: the two 01:30 of a night in autumn, and JSON's 1 and 1.0.
		TimestampStringLocation: time.UTC, RenderJSONAsMySQLText: true,
		Logger: slog.New(slog.DiscardHandler),
	}
	if l.known().MariaDB {
		cfg.Flavor = protocol.MariaDBFlavor
	}
	var err error
	cfg.TLSConfig, err = l.tlsConfig(ctx, dsn)
	return cfg, err
}

// tlsConfig returns what gives the stream the protection that queries have.
func (l *Log) tlsConfig(ctx context.Context, dsn *driver.Config) (*tls.Config, error) {
	if l.opts.TLS != nil {
		cfg := l.opts.TLS.Clone()
		if cfg.ServerName == "" {
			cfg.ServerName, _, _ = net.SplitHostPort(dsn.Addr)
		}
		return cfg, nil
	}
	if !dsn.AllowFallbackToPlaintext {
		return dsn.TLS, nil
	}
	var session map[string]string
	err := l.ask(ctx, func(t *budget.Ticket) (err error) {
		session, err = l.server.Variables(ctx, t, "SHOW SESSION STATUS LIKE 'ssl_cipher'")
		return err
	})
	if err != nil || session["ssl_cipher"] == "" {
		return nil, err
	}
	return dsn.TLS, nil
}

// dialOnce returns a dialer of one connection, which is closed when ctx ends. The library's Close dials
// again to KILL its connection's id, which after a restart of the server is somebody else's.
func dialOnce(ctx context.Context, network, address string) client.Dialer {
	dialed := false
	return func(context.Context, string, string) (net.Conn, error) {
		if dialed {
			return nil, net.ErrClosed
		}
		dialed = true
		conn, err := (&net.Dialer{Timeout: silenceLimit}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return streamConn{conn}, nil
	}
}

// streamConn accepts a deadline even when it is closed. If the library's Close cannot set one, it resets its
// packet count without waiting for its reader, which is a data race.
type streamConn struct{ net.Conn }

func (c streamConn) SetReadDeadline(t time.Time) error {
	if err := c.Conn.SetReadDeadline(t); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// Try opens a stream at the log's end and closes it again. Its error has the cure.
func (l *Log) Try(ctx context.Context) error {
	state, err := l.settings(ctx)
	if err != nil {
		return err
	}
	errOpened := errors.New("the stream has opened")
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if err := l.Read(ctx, state.End, nil, trial(func() { cancel(errOpened) })); !errors.Is(err, errOpened) {
		return err
	}
	return nil
}

// trial is a handler that is called when the stream has begun.
type trial func()

func (trial) Change(context.Context, source.Change) error { return nil }
func (t trial) Passed(source.Position)                    { t() }
