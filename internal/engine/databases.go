package engine

import (
	"context"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/binlog"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// database is a SQL server, with what each kind of database does in its own way.
type database struct {
	*sqldb.Server
	// changes returns the log of changes to some of its keyspaces.
	changes func(followed keyspace.Set, values followedValues) follow.Log
	// tryChanges fails, with the cure, unless that log can be read.
	tryChanges func(ctx context.Context, followed keyspace.Set) error
	// FollowedIDs returns what tells which ids have rows, for a followed keyspace that has no query, or nil.
	FollowedIDs func(context.Context, *budget.Ticket, *keyspace.Keyspace) (*sqldb.Table, error)
}

// healthOf names a source's server in problems and in status.
func healthOf(src config.Source) health.Server {
	return health.Server{Kind: health.MySQL, Name: src.Name}
}

// openDatabase does not connect, and observe may be nil. No other file of the engine knows a kind of database,
// so a new one is wired in here.
func openDatabase(src config.Source, observe sqldb.Observer) (*database, error) {
	server, err := mysql.Open(src.Options, observe)
	if err != nil {
		return nil, err
	}
	return &database{
		Server: server.Server,
		changes: func(followed keyspace.Set, values followedValues) follow.Log {
			return binlog.New(server, src.Options, followed).Asking(values)
		},
		tryChanges: func(ctx context.Context, followed keyspace.Set) error {
			return binlog.New(server, src.Options, followed).Try(ctx)
		},
		FollowedIDs: server.FollowedIDs,
	}, nil
}
