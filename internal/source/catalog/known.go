package catalog

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Known is what a feed last learnt of its keyspaces' tables. Its zero value is ready, and it is safe for concurrent use.
type Known struct {
	last      sync.Map // of *keyspace.Keyspace to Coverage
	inspected atomic.Bool
}

// Inspect returns each keyspace's coverage, after amend has added what only the feed knows. The first inspection takes every connection, since
// no change is followed until it ends, so amend may run for several keyspaces at once.
func (k *Known) Inspect(ctx context.Context, s *Server, all keyspace.Set, amend func(*budget.Ticket, *keyspace.Keyspace, *Coverage) error) (map[*keyspace.Keyspace]source.Coverage, error) {
	found := make([]Coverage, len(all))
	group, unfailed := errgroup.WithContext(ctx)
	group.SetLimit(1)
	if !k.inspected.Swap(true) {
		group.SetLimit(s.Budget().State().Connections)
	}
	for i, ks := range all {
		group.Go(func() error {
			return s.Budget().Do(unfailed, budget.Refresh, func(t *budget.Ticket) (err error) {
				if found[i], err = k.coverage(ctx, t, s, ks); err != nil {
					return err
				}
				return amend(t, ks, &found[i])
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	covered := map[*keyspace.Keyspace]source.Coverage{}
	for i, c := range found {
		// A write may leave a polled column as it is.
		covered[all[i]] = source.Coverage{Tables: c.Tables, Gaps: c.Gaps, Complete: c.Complete() && !all[i].Polls(), IDs: c.IDs}
	}
	return covered, nil
}

// AddGap adds one, unless it is none or is there.
func (c *Coverage) AddGap(gap problem.Problem) {
	if gap.Exists() && !slices.Contains(c.Gaps, gap) {
		c.Gaps = append(slices.Clip(c.Gaps), gap)
	}
}

// coverage asks for a keyspace's coverage. While its query cannot be analysed, as when a table has been dropped, the
// tables that it last read are still followed, since they may be back at any moment.
func (k *Known) coverage(ctx context.Context, t *budget.Ticket, s *Server, ks *keyspace.Keyspace) (Coverage, error) {
	c, err := s.Coverage(ctx, t, ks)
	if err != nil {
		return c, err
	}
	if stored, known := k.last.Load(ks); known && ks.Query != "" && c.Uses == nil {
		last := stored.(Coverage)
		c.Tables, c.IDs = last.Tables, last.IDs
	}
	k.last.Store(ks, c)
	return c, nil
}
