package engine

import (
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Refresh gives each key its row anew, whether it is due, fresh or absent.
func (e *Engine) Refresh(ctx context.Context, ks *keyspace.Keyspace, keys []string) (outcome.Counts, error) {
	if err := e.review(ctx, ks); err != nil {
		return outcome.Counts{}, err
	}
	return e.write(ctx, budget.Refresh, ks, keys, intent.Asked)
}

// fillHot fills those of a keyspace's hot keys that are absent, ahead of all other database work.
func (e *Engine) fillHot(ctx context.Context, ks *keyspace.Keyspace) (outcome.Counts, error) {
	var keys []string
	for key := range e.hot.Of(ks).Hot {
		if e.hot.IsHot(ks, key) {
			keys = append(keys, key)
		}
	}
	return e.write(ctx, budget.Hot, ks, keys, intent.Deleted)
}

// write hands any number of keys to the refresher, a batch at a time.
func (e *Engine) write(ctx context.Context, p budget.Priority, ks *keyspace.Keyspace, keys []string, why intent.Reason) (total outcome.Counts, err error) {
	for batch := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(keys))), source.MaxBatch) {
		err := e.spaces[ks].source.Budget().Do(ctx, p, func(t *budget.Ticket) error {
			counts, err := e.refresher.Write(ctx, t, ks, batch, why)
			total.Add(counts)
			return err
		})
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
