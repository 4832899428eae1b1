// Package postgres is the dialect, the sessions and the catalog with which sqldb reads PostgreSQL 14 or later.
package postgres

import (
	"context"
	"database/sql"
	"net"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Server is one PostgreSQL database. It is safe for concurrent use.
type Server struct {
	*catalog.Server
	connector *connector
}

// Open checks the options and does not connect. observe may be nil.
func Open(opts sqldb.Options, observe sqldb.Observer) (*Server, error) {
	cfg, err := parseDSN(opts.DSN)
	if err != nil {
		return nil, err
	}
	if opts.TLS != nil {
		requireTLS(cfg, opts.TLS)
	}
	s := &Server{connector: &connector{config: cfg, limit: opts.QueryLimit()}}
	at := sqldb.Endpoint{
		DB:       sqlx.NewDb(sql.OpenDB(s.connector), "postgres"),
		Database: net.JoinHostPort(cfg.Host, strconv.Itoa(int(cfg.Port))) + "/" + cfg.Database,
	}
	s.Server = catalog.New(s, dialect{}, at, opts, observe)
	return s, nil
}

// Reconnect has every later query use a new connection, and so go wherever the DSN leads now.
func (s *Server) Reconnect() { s.connector.era.Add(1) }

// ConnectToReplicate opens a connection for logical replication, outside the budget.
func (s *Server) ConnectToReplicate(ctx context.Context) (*pgconn.PgConn, error) {
	cfg := s.connector.config.Copy()
	cfg.RuntimeParams["replication"] = "database"
	return connect(ctx, cfg)
}
