package catalog

import (
	"context"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/reads"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// FindPlain sets a coverage's Plain. A feed calls it once it has added its own gaps.
func (s *Server) FindPlain(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, c *Coverage, syntax sqltext.Syntax) {
	// A number that may be a counter waits for its app, and so gains nothing.
	refreshed := ks.Loader == nil && !ks.DeletesChanged() && !ks.MayHaveCounters()
	oneRow := len(c.Names) == 1 && len(c.Uses) == 1 && ks.Shape != keyspace.Rows && !ks.Keys.Single()
	plain := reads.PlainColumns(ks.Query, syntax)
	if !refreshed || !oneRow || !c.Complete() || plain == nil {
		return
	}
	indexes, _ := s.Indexes(ctx, t, c.Uses[0].Name) // with none, the query is asked
	if UniqueIn(indexes, c.Uses[0].IDColumns()) {
		c.Plain = plain
	}
}
