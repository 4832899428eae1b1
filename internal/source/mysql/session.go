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
	conn := &session{driverConn: inner.(driverConn), wire: w, limit: c.limit, era: c.era, opened: opened}
	for _, statement := range c.setup {
		if _, err := conn.ExecContext(ctx, statement, nil); err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("setting up the session: %w", err)
		}
	}
	return conn, nil
}

// driverConn is what database/sql uses of the driver's connection.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
}

// session is a connection that gives each query what sqldb.Endpoint promises, until Server.Reconnect retires it.
type session struct {
	driverConn
	wire   *wire
	limit  time.Duration // the time limit that is set on the server
	era    *atomic.Int64
	opened int64 // the era in which it was opened
}

// ResetSession implements driver.SessionResetter, which the pool calls before it uses a connection again.
func (s *session) ResetSession(ctx context.Context) error {
	if s.era.Load() != s.opened {
		return driver.ErrBadConn
	}
	return s.driverConn.ResetSession(ctx)
}

// QueryContext implements driver.QueryerContext. It changes the session's time limit when a statement needs another. A hint
// in the statement would save that round trip, but a query that is sent as the user wrote it has no place for one.
func (s *session) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if limit, given := sqldb.TimeLimit(ctx); given && limit != s.limit {
		if _, err := s.ExecContext(ctx, "SET autocommit = 1"+limitVariables(limit), nil); err != nil {
			return nil, err
		}
		s.limit = limit
	}
	rows, err := s.driverConn.QueryContext(ctx, query, args)
	if err != nil || !sqldb.WantsWholeValues(ctx) {
		return rows, err
	}
	return &checkedRows{driverRows: rows.(driverRows), findCut: func() error { return s.findCut(ctx) }}, nil
}

// limitVariables continues a SET. Only MariaDB runs the first comment, and only MySQL the second.
//
// Neither limit ends a statement whose rows nobody reads, as when Stoker is frozen. It would keep its snapshot, and
// the locks that an ALTER TABLE and every query behind that wait for. net_write_timeout ends it once Stoker would have given up.
func limitVariables(limit time.Duration) string {
	return fmt.Sprintf(", net_write_timeout = %.0f /*M!100101 , max_statement_time = %g */ /*!50708 , max_execution_time = %d */",
		math.Ceil((limit + sqldb.ClientMargin).Seconds()), limit.Seconds(), limit.Milliseconds())
}
