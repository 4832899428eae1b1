package mysql

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	ShortestStride = shortestStride
	StrideTries    = strideTries
	ErParse        = erParse
)

var (
	ServerFailed   = serverFailed
	HasNumber      = hasNumber
	Past           = past
	ParseWallClock = parseWallClock
	InZone         = inZone
	NextStride     = nextStride
)

func (s *Server) DB() *sqlx.DB                 { return s.db }
func (s *Server) Observe(observe Observer)     { s.observe = observe }
func (tb *Table) Keyspace() *keyspace.Keyspace { return tb.ks }

func (tb *Table) BatchQuery(ctx context.Context, t *budget.Ticket, ids []string) (string, []any, error) {
	l, err := tb.layout(ctx, t)
	if err != nil {
		return "", nil, err
	}
	_, ask := l.screen(ids)
	st := l.batch(ask)
	return st.text, st.args, nil
}
