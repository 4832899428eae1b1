// Package prewarm streams a keyspace's ids into fills. It decides which keys and in what order; the
// Writer does the writing.
package prewarm

import (
	"context"
	"errors"
	"fmt"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
)

// Writer runs the write protocols on one batch.
type Writer interface {
	Fill(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, keys []string, mark bool) (tally.Counts, error)
	FillPage(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, page source.Page) (tally.Counts, error)
	Reload(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, keys []string, mark bool) (tally.Counts, error)
}

// Options is one prewarm.
type Options struct {
	Store    *store.Store
	Source   *source.Source
	Writer   Writer
	Keyspace *keyspace.Keyspace

	// Overwrite refreshes the entries that exist, instead of passing over them.
	Overwrite bool
	// From is where an earlier run stopped.
	From Progress
	// Progress is told of each batch, in order, from one goroutine.
	Progress func(Progress)
}

// Progress is how far a prewarm has come.
type Progress struct {
	Counts tally.Counts
	Total  int           // of keys; 0 unless an ids query has told
	Cursor source.Cursor // every id up to here is done
}

// A batch is some keys that have been chosen, and the ticket-holding call that writes them.
type batch struct {
	write func(*budget.Ticket) (tally.Counts, error)
	next  source.Cursor
	total int
	last  bool
}

type outcome struct {
	batch
	counts tally.Counts
	err    error
}

// Run fills the keyspace. Batches are chosen one after another and written side by side, as far as the
// budget allows. Keys on a shard that is down are counted as failed and passed over; any other failure
// ends the run, which can then be resumed from its last Progress.
func Run(ctx context.Context, opts Options) (tally.Counts, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pending := make(chan chan outcome, opts.Source.Budget().State().Connections)
	var chooseErr error
	go func() {
		defer close(pending)
		chooseErr = opts.dispatch(ctx, pending)
	}()

	progress := opts.From
	if opts.ids() != "" {
		progress = Progress{} // the list is chosen anew, and keys that are filled already cost MySQL nothing
	}
	var writeErr error
	for result := range pending {
		o := <-result
		progress.Counts.Add(o.counts)
		if o.err != nil && !errors.Is(o.err, store.ErrShardDown) && writeErr == nil {
			writeErr = o.err
			stop(o.err)
		}
		if writeErr == nil && opts.Progress != nil {
			progress.Cursor, progress.Total = o.next, o.total
			opts.Progress(progress)
		}
	}
	if writeErr != nil {
		return progress.Counts, writeErr
	}
	return progress.Counts, chooseErr
}

func (o *Options) dispatch(ctx context.Context, pending chan<- chan outcome) error {
	choose := o.chooser()
	for {
		if err := o.Store.CheckRoom(ctx); err != nil {
			return fmt.Errorf("%w; raise maxmemory, or choose fewer keys with prewarm's ids", err)
		}
		t, err := o.Source.Budget().Acquire(ctx, budget.Bulk)
		if err != nil {
			return err
		}
		b, err := choose(ctx, t)
		if err != nil {
			t.Release()
			return err
		}
		result := make(chan outcome, 1)
		go func() {
			defer t.Release()
			counts, err := b.write(t)
			result <- outcome{b, counts, err}
		}()
		pending <- result
		if b.last {
			return nil
		}
	}
}
