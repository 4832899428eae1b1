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

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// streamConfig returns the settings of a connection to the server that a position belongs to.
func (l *Log) streamConfig(ctx context.Context, at source.Position) (replication.BinlogSyncerConfig, error) {
	dsn, _ := driver.ParseDSN(l.opts.DSN) // the server was opened with it
	cfg := replication.BinlogSyncerConfig{
		// MariaDB drops a replica when another comes with its id, and people choose small ones.
		ServerID: 1<<31 | rand.Uint32(),
		Flavor:   protocol.MySQLFlavor,
		Host:     dsn.Addr, User: dsn.User, Password: dsn.Passwd,
		Dialer:          dialOnce(ctx, dsn),
		Option:          func(c *client.Conn) error { return l.setUp(c, at) },
		HeartbeatPeriod: heartbeatEvery, ReadTimeout: silenceLimit,
		DisableRetrySync: true, // it can resume in the middle of a transaction
		VerifyChecksum:   true, DiscardGTIDSet: true, EventCacheCount: 1, PayloadDecoderConcurrency: 1,
		Logger: slog.New(slog.DiscardHandler),
	}
	if l.known().MariaDB {
		cfg.Flavor = protocol.MariaDBFlavor
	}
	var err error
	cfg.TLSConfig, err = l.tlsConfig(ctx, dsn)
	return cfg, err
}

// setUp prepares a stream's session. The name may have moved since the queries' connections were opened, and another
// server would go on from the same place in a log that has nothing to do with this one.
func (l *Log) setUp(c *client.Conn, at source.Position) error {
	result, err := c.Execute("SELECT " + l.known().Identity())
	if err != nil {
		return err
	}
	defer result.Close()
	if server, _ := result.GetString(0, 0); server != at.Server {
		l.server.Reconnect()
		return problem.New("a new connection leads to another server than the queries; point mysql.dsn at one server")
	}
	// MariaDB does not shut down while it waits to send to a frozen follower.
	_, err = c.Execute(fmt.Sprintf("SET SESSION net_write_timeout = %.0f", l.stallLimit.Seconds()))
	return err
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
func dialOnce(ctx context.Context, dsn *driver.Config) client.Dialer {
	secret := dsn.Passwd
	if dsn.AllowCleartextPasswords || dsn.Net == "unix" {
		secret = ""
	}
	dialed := false
	return func(context.Context, string, string) (net.Conn, error) {
		if dialed {
			return nil, net.ErrClosed
		}
		dialed = true
		conn, err := (&net.Dialer{Timeout: silenceLimit}).DialContext(ctx, dsn.Net, dsn.Addr)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return streamConn{conn, secret}, nil
	}
}

// streamConn is a stream's connection, below any TLS.
type streamConn struct {
	net.Conn
	secret string // a password that may not be sent as it is
}

// SetReadDeadline accepts a deadline even when the connection is closed. If the library's Close cannot set one, it
// resets its packet count without waiting for its reader, which is a data race.
func (c streamConn) SetReadDeadline(t time.Time) error {
	if err := c.Conn.SetReadDeadline(t); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

var errClearPassword = errors.New("the server asks for the password in clear text; add a tls block, or allowCleartextPasswords=true to the DSN")

// Write holds back a packet that is the bare password. The library sends one to any server that asks for it, and has
// no setting against that. Under TLS it is not seen here, and need not be: the queries' driver sends it there too.
func (c streamConn) Write(packet []byte) (int, error) {
	const header = 4
	if c.secret != "" && len(packet) > header && string(packet[header:]) == c.secret+"\x00" {
		return 0, errClearPassword
	}
	return c.Conn.Write(packet)
}
