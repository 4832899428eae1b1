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
	return e.submit(ctx, ks, intent.Asked, keys)
}

// fillHot fills those of a keyspace's hot keys that are absent, ahead of all other database work.
func (e *Engine) fillHot(ctx context.Context, ks *keyspace.Keyspace) error {
	var keys []string
	for key := range e.hot.Of(ks).Hot {
		if e.hot.IsHot(ks, key) {
			keys = append(keys, key)
		}
	}
	for batch := range slices.Chunk(keys, source.MaxBatch) {
		err := e.spaces[ks].source.Budget().Do(ctx, budget.Hot, func(t *budget.Ticket) error {
			_, err := e.refresher.Submit(ctx, intent.Work{Keyspace: ks, Why: intent.Deleted, Keys: batch, Ticket: t})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// submit hands the refresher some keys, which may repeat.
func (e *Engine) submit(ctx context.Context, ks *keyspace.Keyspace, why intent.Reason, keys []string) (outcome.Counts, error) {
	return e.refresher.Submit(ctx, intent.Work{Keyspace: ks, Why: why, Keys: slices.Compact(slices.Sorted(slices.Values(keys)))})
}
