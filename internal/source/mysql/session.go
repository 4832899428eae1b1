package mysql

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

const (
	dialTimeout = 3 * time.Second

	// abandonedAfter is when the server closes an idle connection, which Stoker does sooner unless it is frozen.
	abandonedAfter = 3 * sqldb.IdleTime
)

// connector opens sessions that are safe to read from, whatever the DSN and the server's defaults
// say. It leaves time_zone alone, since that would change NOW() in the user's queries.
type connector struct {
	driver.Connector
	setup []string
	limit time.Duration
	era   *atomic.Int64
}

func newConnector(d dsn, opts sqldb.Options, era *atomic.Int64) (driver.Connector, error) {
	cfg := d.Config
	if opts.TLS != nil {
		cfg.TLS, cfg.AllowFallbackToPlaintext = opts.TLS, false
	}
	if cfg.Timeout <= 0 {
		cfg.Timeout = dialTimeout
	}
	cfg.ReadTimeout, cfg.WriteTimeout = 0, 0 // each query has a deadline
	cfg.Logger = &mysql.NopLogger{}
	cfg.InterpolateParams = true // one round trip; the driver passes over a ? in a string or comment
	cfg.CheckConnLiveness = true
	cfg.ParseTime, cfg.MultiStatements, cfg.ColumnsWithAlias = false, false, false
	cfg.DialFunc = dial
	cfg.MaxAllowedPacket = mysql.NewConfig().MaxAllowedPacket // a longer statement is prepared, and its warnings go unseen
	cfg.AllowAllFiles, cfg.RejectReadOnly = false, false

	names := "utf8mb4"
	if d.collation != "" {
		names += " COLLATE " + Quote(d.collation)
	}
	if err := cfg.Apply(mysql.Charset("utf8mb4", ""), mysql.TinyInt1IsBool(false)); err != nil {
		return nil, errDSN
	}
	inner, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, errDSN
	}
	return connector{Connector: inner, limit: opts.QueryLimit(), era: era, setup: []string{
		// Without autocommit a session would read one snapshot for ever, and sql_select_limit cuts
		// results silently. Oracle MySQL sorts JSON cells whole, and fails if one does not fit its buffer,
		// of which it allocates only what it needs.
		fmt.Sprintf("SET NAMES %s, autocommit = 1, sql_select_limit = %d", names, uint64(math.MaxUint64)) +
			" /*!80012 , sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, 33554432) AS UNSIGNED) */" + limitVariables(opts.QueryLimit()),
		// A GROUP_CONCAT that could be cached is whole. MySQL lists 1,024 warnings, and lets few users change that.
		fmt.Sprintf("SET group_concat_max_len = CAST(GREATEST(@@group_concat_max_len, %d) AS UNSIGNED)"+
			" /*M! , max_error_count = 1024 */", codec.MaxValueBytes),
		fmt.Sprintf("SET wait_timeout = CAST(LEAST(@@wait_timeout, %.0f) AS UNSIGNED)", abandonedAfter.Seconds()),
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
		"ROLLBACK AND NO CHAIN NO RELEASE", // a transaction that init_connect began would never end
	}}, nil
}

// Connect implements driver.Connector.
func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	w, opened := &wire{}, c.era.Load()
	inner, err := c.Connector.Connect(context.WithValue(ctx, wireKey{}, w))
	if err != nil {
		return nil, err
	}
	conn := &session{driverConn: inner.(driverConn), wire: w}
	for _, statement := range c.setup {
		if _, err := conn.ExecContext(ctx, statement, nil); err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("setting up the session: %w", err)
		}
	}
	return datedConn{driverConn: &limitedConn{driverConn: conn, limit: c.limit}, era: c.era, opened: opened}, nil
}

// datedConn is a connection that Server.Reconnect retires.
type datedConn struct {
	driverConn
	era    *atomic.Int64
	opened int64
}

// ResetSession implements driver.SessionResetter, which the pool calls before it uses a connection again.
func (c datedConn) ResetSession(ctx context.Context) error {
	if c.era.Load() != c.opened {
		return driver.ErrBadConn
	}
	return c.driverConn.ResetSession(ctx)
}
