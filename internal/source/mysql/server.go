// Package mysql is the dialect and the sessions with which sqldb reads MySQL and MariaDB. It also asks a server
// what following its binlog needs to know.
package mysql

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Server is one MySQL server: a SQL database, and what only MySQL can be asked. It is safe for concurrent use.
type Server struct {
	*catalog.Server
	db    *sqlx.DB
	limit time.Duration // of a query that is no keyspace's
	era   *atomic.Int64 // a connection that was opened in an earlier one is not used again

	mariaDB atomic.Bool // as Home last found
}

// Open checks the options and does not connect. observe may be nil.
func Open(opts sqldb.Options, observe sqldb.Observer) (*Server, error) {
	dsn, err := parseDSN(opts.DSN)
	if err != nil {
		return nil, err
	}
	era := new(atomic.Int64)
	connector, err := newConnector(dsn, opts, era)
	if err != nil {
		return nil, err
	}
	s := &Server{db: sqlx.NewDb(sql.OpenDB(connector), "mysql"), limit: opts.QueryLimit(), era: era}
	s.Server = catalog.New(s, dialect{}, sqldb.Endpoint{DB: s.db, Database: dsn.Addr + "/" + dsn.DBName, Zone: dsn.zone}, opts, observe)
	return s, nil
}

// Reconnect has every later query use a new connection, and so go wherever the DSN's address leads now.
func (s *Server) Reconnect() { s.era.Add(1) }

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
