package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// Find runs a follow block's ids query, whose parts take the list of values between them, and yields the id in
// each row's first columns until yield returns an error. If the query is at fault, the error matches ErrLost.
func (s *Server) Find(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, parts []string, values []any, yield func(id string) error) error {
	query, args := withList(parts, values)
	err := s.Table(ks).ReadIDs(ctx, t, query, args, yield)
	if err != nil && (!serverFailed(err) || errors.Is(err, source.ErrConfig)) {
		return fmt.Errorf("%w: an ids query in follow failed: %w", source.ErrLost, err)
	}
	return err
}

// ExplainFind returns the plan of what Find would run.
func (s *Server) ExplainFind(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, parts []string, values []any) ([]sqldb.Step, error) {
	query, args := withList(parts, values)
	return s.Table(ks).ExplainQuery(ctx, t, query, args...)
}

func withList(parts []string, values []any) (query string, args []any) {
	return strings.Join(parts, "?"+strings.Repeat(",?", len(values)-1)), slices.Repeat(values, len(parts)-1)
}
