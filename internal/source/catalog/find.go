package catalog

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
// each row's first columns until yield returns an error. If the query is at fault, the error is a FindError.
func (s *Server) Find(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, parts []string, values []any, yield func(id string) error) error {
	query, args := s.withList(parts, values)
	err := s.Table(ks).ReadIDs(ctx, t, query, args, yield)
	if err != nil && (!s.Fault(err).OfServer() || errors.Is(err, source.ErrConfig)) {
		return FindError{err}
	}
	return err
}

// FindError is the failure of an ids query that is at fault itself. It matches source.ErrLost.
type FindError struct{ Err error }

func (e FindError) Error() string {
	return fmt.Sprintf("%v: an ids query in follow failed: %v", source.ErrLost, e.Err)
}

func (e FindError) Unwrap() []error { return []error{source.ErrLost, e.Err} }

// ExplainFind returns the plan of what Find would run.
func (s *Server) ExplainFind(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, parts []string, values []any) ([]sqldb.Step, error) {
	query, args := s.withList(parts, values)
	return s.Table(ks).ExplainQuery(ctx, t, query, args...)
}

func (s *Server) withList(parts []string, values []any) (query string, args []any) {
	var text strings.Builder
	for _, part := range parts[:len(parts)-1] {
		text.WriteString(part)
		for i, value := range values {
			if i > 0 {
				text.WriteByte(',')
			}
			args = append(args, value)
			text.WriteString(s.Dialect().Placeholder(len(args)))
		}
	}
	return text.String() + parts[len(parts)-1], args
}

// maxFound is the most ids that one call of a Finder returns. A resync costs less than holding more.
const maxFound = 100_000

// Finder returns the source.Finder of a block with an ids query, whose column is of some kind.
func (s *Server) Finder(ks *keyspace.Keyspace, block keyspace.FollowedTable, kind sqldb.IDKind) source.Finder {
	return &finder{s, ks, block, kind}
}

type finder struct {
	server *Server
	ks     *keyspace.Keyspace
	block  keyspace.FollowedTable
	kind   sqldb.IDKind
}

func (f *finder) Find(ctx context.Context, values []string) (ids []string, err error) {
	keep := func(id string) error {
		ids = append(ids, id)
		if len(ids) > maxFound {
			return fmt.Errorf("%w: a change to %s concerns more than %d keys", source.ErrLost, f.block, maxFound)
		}
		return nil
	}
	for batch := range slices.Chunk(values, source.MaxBatch) {
		args := make([]any, len(batch))
		for i, value := range batch {
			args[i] = f.kind.Arg(value)
		}
		err := f.server.Budget().Do(ctx, budget.Refresh, func(t *budget.Ticket) error {
			return f.server.Find(ctx, t, f.ks, f.block.IDs, args, keep)
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}
