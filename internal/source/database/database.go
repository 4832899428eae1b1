// Package database opens a SQL database of any kind, and its feeds of changes. A new kind is wired in here.
package database

import (
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
	"github.com/cache-stoker/stoker/internal/source/poll"
	"github.com/cache-stoker/stoker/internal/source/postgres"
	"github.com/cache-stoker/stoker/internal/source/postgres/wal"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Server is a database of some kind.
type Server struct {
	*catalog.Server
	// One of these is set.
	MySQL    *mysql.Server
	Postgres *postgres.Server

	opts sqldb.Options
}

// Open checks the options and does not connect. observe may be nil.
func Open(opts sqldb.Options, observe sqldb.Observer) (*Server, error) {
	if postgres.IsDSN(opts.DSN) {
		s, err := postgres.Open(opts, observe)
		if err != nil {
			return nil, err
		}
		return &Server{Server: s.Server, Postgres: s, opts: opts}, nil
	}
	s, err := mysql.Open(opts, observe)
	if err != nil {
		return nil, err
	}
	return &Server{Server: s.Server, MySQL: s, opts: opts}, nil
}

// Changes returns the feed of one of the groups that keyspace.Set.ByFeed makes. values may be nil.
func (s *Server) Changes(followed keyspace.Set, values binlog.Values) source.Log {
	switch {
	case followed[0].Polls():
		return poll.New(s.Server, followed)
	case s.Postgres != nil:
		return wal.New(s.Postgres, s.opts.Publication, followed)
	default:
		return binlog.New(s.MySQL, s.opts, followed).Asking(values)
	}
}
