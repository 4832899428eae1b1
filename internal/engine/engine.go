// Package engine joins the workers to one configuration's servers. The daemon and the one-shot commands
// both do their work through it.
package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/lookups"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
	"github.com/cache-stoker/stoker/internal/vitals"
	"github.com/cache-stoker/stoker/refresher"
)

// Engine is a configuration, connected.
type Engine struct {
	Config    *config.Config
	Log       hclog.Logger
	DryRun    bool
	Store     *store.Store
	Source    *source.Source
	Hot       *hotset.View
	Refresher *refresher.Refresher
	Lookups   *lookups.Own
}

// Options is what an Engine needs besides its configuration.
type Options struct {
	// Refresher gives the log, the dry run and the callbacks. The Engine supplies the rest.
	Refresher refresher.Options
	Queried   source.Observer
}

// Open connects to Redis. MySQL is not asked until it is needed.
func Open(ctx context.Context, cfg *config.Config, opts Options) (*Engine, error) {
	src, err := source.Open(cfg.MySQL, opts.Queried)
	if err != nil {
		return nil, err
	}
	own, server := &lookups.Own{}, cfg.Redis
	server.Hooks = []redis.Hook{own, vitals.Hook{}}
	st, err := store.Connect(ctx, server)
	if err != nil {
		return nil, errors.Join(err, src.Close())
	}
	own.Attach(st)
	r := opts.Refresher
	e := &Engine{Config: cfg, Log: r.Log, DryRun: r.DryRun, Store: st, Source: src, Hot: hotset.NewView(st), Lookups: own}
	r.Store, r.Source, r.Hot = st, src, e.Hot.IsHot
	e.Refresher = refresher.New(r)
	return e, nil
}

// Close closes every connection.
func (e *Engine) Close() {
	e.Store.Close()
	_ = e.Source.Close()
}

// Refresh gives each key its row anew, whether it is due, fresh or absent.
func (e *Engine) Refresh(ctx context.Context, ks *keyspace.Keyspace, keys []string) (tally.Counts, error) {
	return e.inBatches(ctx, budget.Refresh, keys, func(t *budget.Ticket, batch []string) (tally.Counts, error) {
		return e.Refresher.Reload(ctx, t, ks, batch, true)
	})
}

// FillHot fills those of a keyspace's hot keys that are absent, ahead of all other database work.
func (e *Engine) FillHot(ctx context.Context, ks *keyspace.Keyspace) (tally.Counts, error) {
	var keys []string
	for key := range e.Hot.Of(ks).Hot {
		if e.Hot.IsHot(ks, key) {
			keys = append(keys, key)
		}
	}
	return e.inBatches(ctx, budget.Hot, keys, func(t *budget.Ticket, batch []string) (tally.Counts, error) {
		return e.Refresher.Fill(ctx, t, ks, batch, true)
	})
}

func (e *Engine) inBatches(ctx context.Context, p budget.Priority, keys []string, write func(*budget.Ticket, []string) (tally.Counts, error)) (total tally.Counts, err error) {
	for batch := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(keys))), source.MaxBatch) {
		t, err := e.Source.Budget().Acquire(ctx, p)
		if err != nil {
			return total, err
		}
		counts, err := write(t, batch)
		t.Release()
		if total.Add(counts); err != nil {
			return total, err
		}
	}
	return total, nil
}
