package mysql

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

const ErParse = erParse

var (
	ServerFailed = serverFailed
	HasNumber    = hasNumber
)

func (s *Server) DB() *sqlx.DB { return s.db }

// spy is the dialect, and keeps the last statement that it explained.
type spy struct {
	dialect
	query string
	args  []any
}

func (s *spy) Explain(ctx context.Context, db *sqlx.DB, query string, args []any) (*sqldb.Explanation, error) {
	s.query, s.args = query, args
	return s.dialect.Explain(ctx, db, query, args)
}

// BatchQuery returns the statement that would load the ids 1 and 2.
func (s *Server) BatchQuery(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace) (string, []any, error) {
	seen := &spy{}
	_, err := sqldb.New(seen, sqldb.Endpoint{DB: s.db}, sqldb.Options{}, nil).Table(ks).ExplainLookup(ctx, t)
	return seen.query, seen.args, err
}
