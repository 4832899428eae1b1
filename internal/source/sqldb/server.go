// Package sqldb reads a keyspace's rows from a SQL database and turns them into cache values. Every query
// is paid for from one budget and has a time limit on the server.
//
// It knows no database by name. To add one, implement Dialect, and give New an Endpoint with its sessions.
package sqldb

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Server is one database server. It is safe for concurrent use.
type Server struct {
	dialect  Dialect
	db       *sqlx.DB
	budget   *budget.Budget
	observe  Observer
	limit    time.Duration  // of Select
	zone     *time.Location // the DSN's, or nil
	database string

	idSources IDSources

	mu     sync.Mutex
	tables map[*keyspace.Keyspace]*Table
}

// Observer hears of every query. Those of Select have an empty label.
type Observer func(label keyspace.Label, took time.Duration, err error)

// Endpoint is the way to one database.
type Endpoint struct {
	// DB's sessions are read-only, and read what is committed. They give each cell as nil, []byte, int64 or a float.
	// They have the server end a query at its TimeLimit, and honour WantsWholeValues.
	DB       *sqlx.DB
	Database string         // tells it from any other, and holds no secret
	Zone     *time.Location // of the times that the server prints, or nil if the DSN does not say

	IDSources IDSources
}

// IDSources returns a plain SELECT of the key's parts for each table from which a keyspace's query takes them. It
// returns none if it cannot tell.
type IDSources func(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace) []string

// New does not connect. observe may be nil.
func New(dialect Dialect, at Endpoint, opts Options, observe Observer) *Server {
	if observe == nil {
		observe = func(keyspace.Label, time.Duration, error) {}
	}
	connections := max(1, opts.MaxConnections)
	at.DB.SetMaxOpenConns(connections)
	at.DB.SetMaxIdleConns(connections)
	at.DB.SetConnMaxLifetime(IdleTime) // of a busy connection too, to follow a name that has moved to a new primary
	return &Server{
		dialect:   dialect,
		db:        at.DB,
		budget:    budget.New(connections, opts.MaxQueriesPerSecond),
		observe:   observe,
		limit:     opts.QueryLimit(),
		zone:      at.Zone,
		database:  at.Database,
		idSources: at.IDSources,
		tables:    map[*keyspace.Keyspace]*Table{},
	}
}

// Close closes the connections.
func (s *Server) Close() error { return s.db.Close() }

// LogIn opens a session, unless one is open. It runs no query, and so waits for neither the budget nor a pause.
func (s *Server) LogIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.limit+ClientMargin)
	defer cancel()
	return s.named(s.db.PingContext(ctx))
}

// Dialect returns how SQL is written for the server.
func (s *Server) Dialect() Dialect { return s.dialect }

// Database tells the DSN's database from any other, by its address and name.
func (s *Server) Database() string { return s.database }

// Budget returns the budget that the server's tickets come from.
func (s *Server) Budget() *budget.Budget { return s.budget }

// Table returns the rows of a keyspace: always the same Table for the same keyspace.
func (s *Server) Table(ks *keyspace.Keyspace) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables[ks] == nil {
		s.tables[ks] = NewTable(s, ks)
	}
	return s.tables[ks]
}

// Select is sqlx's Select under the budget. Columns that dest has no field for are ignored, since
// servers differ in what EXPLAIN and SHOW return.
func (s *Server) Select(ctx context.Context, t *budget.Ticket, dest any, query string, args ...any) error {
	return s.Run(ctx, t, "", s.limit, func(ctx context.Context) (bool, error) {
		return true, s.db.Unsafe().SelectContext(ctx, dest, query, args...)
	})
}

// Ask is Select under a ticket of its own.
func (s *Server) Ask(ctx context.Context, p budget.Priority, dest any, query string, args ...any) error {
	return s.budget.Do(ctx, p, func(t *budget.Ticket) error { return s.Select(ctx, t, dest, query, args...) })
}

// Run pays for a query, bounds its time and reports how it ended. If the connection was dead and the
// attempt says that it can be repeated, it runs once more, within the same deadline.
func (s *Server) Run(ctx context.Context, t *budget.Ticket, label keyspace.Label, limit time.Duration, attempt func(context.Context) (repeatable bool, err error)) error {
	if err := t.Spend(ctx); err != nil {
		return err
	}
	start := time.Now()
	patience := limit + ClientMargin
	bounded, cancel := context.WithTimeout(context.WithValue(ctx, limitKey{}, limit), patience)
	defer cancel()
	repeatable, err := attempt(bounded)
	if repeatable && s.Fault(err) == ConnectionLost && t.Spend(bounded) == nil {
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
	case s.Fault(err).OfServer():
		t.ServerFailed()
	}
	s.observe(label, time.Since(start), err)
	return s.named(err)
}

// Options says how to reach a server and how much to ask of it.
type Options struct {
	DSN                 string
	TLS                 *tls.Config // overrides the DSN's tls parameter
	MaxConnections      int
	MaxQueriesPerSecond float64 // 0 for no limit

	// QueryTimeout is the time limit that sessions start with, and that of Select; 0 for the default.
	// A keyspace has its own.
	QueryTimeout time.Duration

	Publication string // on PostgreSQL, that of the tables which are followed
}

// QueryLimit is QueryTimeout, or the default.
func (o Options) QueryLimit() time.Duration {
	return cmp.Or(o.QueryTimeout, keyspace.DefaultQueryTimeout)
}
