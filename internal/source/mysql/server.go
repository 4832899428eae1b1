// Package mysql reads a keyspace's rows from MySQL and turns them into cache values. Every query
// is paid for from one budget and has a time limit on the server.
package mysql

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Server is one MySQL server. It is safe for concurrent use.
type Server struct {
	db       *sqlx.DB
	budget   *budget.Budget
	observe  Observer
	limit    time.Duration  // of Select
	zone     *time.Location // the DSN's, or nil
	database string

	mu     sync.Mutex
	tables map[*keyspace.Keyspace]*Table
}

// Observer hears of every query. Those of Select have an empty label.
type Observer func(label keyspace.Label, took time.Duration, err error)

// Open checks the options and does not connect. observe may be nil.
func Open(opts Options, observe Observer) (*Server, error) {
	dsn, err := parseDSN(opts.DSN)
	if err != nil {
		return nil, err
	}
	connector, err := newConnector(dsn, opts)
	if err != nil {
		return nil, err
	}
	if observe == nil {
		observe = func(keyspace.Label, time.Duration, error) {}
	}
	connections := max(1, opts.MaxConnections)
	db := sqlx.NewDb(sql.OpenDB(connector), "mysql")
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(idleTime)
	db.SetConnMaxLifetime(5 * time.Minute) // to follow a name that has moved to a new primary
	return &Server{
		db:       db,
		budget:   budget.New(connections, opts.MaxQueriesPerSecond),
		observe:  observe,
		limit:    opts.queryLimit(),
		zone:     dsn.zone,
		database: dsn.Addr + "/" + dsn.DBName,
		tables:   map[*keyspace.Keyspace]*Table{},
	}, nil
}

// Close closes the connections.
func (s *Server) Close() error { return s.db.Close() }

// LogIn opens a session, unless one is open. It runs no query, and so waits for neither the budget nor a pause.
func (s *Server) LogIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.limit+clientMargin)
	defer cancel()
	err := s.db.PingContext(ctx)
	if err != nil {
		return fmt.Errorf("mysql: %w", err)
	}
	return nil
}

// Database tells the DSN's database from any other, by its address and name.
func (s *Server) Database() string { return s.database }

// Budget returns the budget that the server's tickets come from.
func (s *Server) Budget() *budget.Budget { return s.budget }

// Table returns the rows of a keyspace: always the same Table for the same keyspace.
func (s *Server) Table(ks *keyspace.Keyspace) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables[ks] == nil {
		s.tables[ks] = &Table{server: s, ks: ks, pace: newPace(ks.QueryLimit())}
	}
	return s.tables[ks]
}

// Select is sqlx's Select under the budget. Columns that dest has no field for are ignored, since
// servers differ in what EXPLAIN and SHOW return.
func (s *Server) Select(ctx context.Context, t *budget.Ticket, dest any, query string, args ...any) error {
	return s.run(ctx, t, "", s.limit, func(ctx context.Context) (bool, error) {
		return true, s.db.Unsafe().SelectContext(ctx, dest, query, args...)
	})
}

// Variables runs a SHOW VARIABLES or a SHOW STATUS, and returns the values by their names in lower case.
func (s *Server) Variables(ctx context.Context, t *budget.Ticket, show string, args ...any) (map[string]string, error) {
	var rows []struct {
		Name  string `db:"Variable_name"`
		Value string `db:"Value"`
	}
	err := s.Select(ctx, t, &rows, show, args...)
	values := map[string]string{}
	for _, row := range rows {
		values[strings.ToLower(row.Name)] = row.Value
	}
	return values, err
}

// run pays for a query, bounds its time and reports how it ended. If the connection was dead and the
// attempt says that it can be repeated, it runs once more, within the same deadline.
func (s *Server) run(ctx context.Context, t *budget.Ticket, label keyspace.Label, limit time.Duration, attempt func(context.Context) (repeatable bool, err error)) error {
	if err := t.Spend(ctx); err != nil {
		return err
	}
	start := time.Now()
	patience := limit + clientMargin
	bounded, cancel := context.WithTimeout(context.WithValue(ctx, limitKey{}, limit), patience)
	defer cancel()
	repeatable, err := attempt(bounded)
	if repeatable && connectionDied(err) && t.Spend(bounded) == nil {
		_, err = attempt(bounded)
	}
	if err != nil && ctx.Err() != nil { // the caller gave up, which is no fault of the server's
		return ctx.Err()
	}
	if err != nil && bounded.Err() != nil {
		err = fmt.Errorf("no answer within %v: %w", patience, bounded.Err())
	}
	switch {
	case err == nil:
		t.Succeeded()
	case serverFailed(err):
		t.ServerFailed()
	}
	s.observe(label, time.Since(start), err)
	if err != nil {
		return fmt.Errorf("mysql: %w", err)
	}
	return nil
}

func connectionDied(err error) bool {
	return errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) ||
		hasNumber(err, erConnectionKilled, erIdleTooLong)
}

// Options says how to reach MySQL and how much to ask of it.
type Options struct {
	DSN                 string
	TLS                 *tls.Config // overrides the DSN's tls parameter
	MaxConnections      int
	MaxQueriesPerSecond float64 // 0 for no limit

	// QueryTimeout is the time limit that sessions start with, and that of Select; 0 for the default.
	// A keyspace has its own.
	QueryTimeout time.Duration
}

func (o Options) queryLimit() time.Duration {
	return cmp.Or(o.QueryTimeout, keyspace.DefaultQueryTimeout)
}
