package binlog

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/go-mysql-org/go-mysql/client"
	driver "github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// connect opens a stream's connection to the server that a position belongs to. It is closed when ctx ends.
func (l *Log) connect(ctx context.Context, at source.Position) (*client.Conn, error) {
	dsn, _ := driver.ParseDSN(l.opts.DSN) // the server was opened with it
	protection, err := l.tlsConfig(ctx, dsn)
	if err != nil {
		return nil, err
	}
	conn, err := client.ConnectWithDialer(ctx, dsn.Net, dsn.Addr, dsn.User, dsn.Passwd, "", dialer(ctx, dsn), func(c *client.Conn) error {
		c.SetTLSConfig(protection)
		c.ReadTimeout = silenceLimit
		return nil
	})
	if err != nil {
		return nil, err
	}
	return conn, l.setUp(conn, at)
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
	// MariaDB does not shut down while it waits to send to a frozen follower, so that wait is bounded. The rest says that
	// checksums and MariaDB's GTID events are understood. MySQL has renamed two of the variables.
	_, err = c.Execute(fmt.Sprintf("SET SESSION net_write_timeout = %.0f, "+
		"@master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, "+
		"@master_heartbeat_period = %d, @source_heartbeat_period = %[2]d", l.stallLimit.Seconds(), heartbeatEvery))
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

// dialer returns a dialer whose connection is closed when ctx ends.
func dialer(ctx context.Context, dsn *driver.Config) client.Dialer {
	secret := dsn.Passwd
	if dsn.AllowCleartextPasswords || dsn.Net == "unix" {
		secret = ""
	}
	return func(context.Context, string, string) (net.Conn, error) {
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
