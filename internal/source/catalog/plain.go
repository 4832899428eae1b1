package catalog

import (
	"context"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// PlainColumns returns what a keyspace's query selects, if each value is no more than those columns of one row, so that a
// log's rows can give it.
func (s *Server) PlainColumns(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, c Coverage, syntax sqltext.Syntax) reads.Plain {
	// A number that may be a counter waits for its app, and so gains nothing.
	refreshed := ks.Loader == nil && !ks.DeletesChanged() && !ks.MayHaveCounters()
	oneRow := len(c.Names) == 1 && len(c.Uses) == 1 && ks.Shape != keyspace.Rows && !ks.Keys.Single()
	plain := reads.PlainColumns(ks.Query, syntax)
	if !refreshed || !oneRow || !c.Complete() || plain == nil {
		return nil
	}
	indexes, _ := s.Indexes(ctx, t, c.Uses[0].Name) // with none, the query is asked
	if !UniqueIn(indexes, c.Uses[0].IDColumns()) {
		return nil
	}
	return plain
}
