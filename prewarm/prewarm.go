// Package prewarm streams a keyspace's ids into fills. It decides which keys and in what order; the
// refresher does the writing.
package prewarm

import (
	"context"
	"errors"
	"fmt"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Options is one prewarm.
type Options struct {
	Store    *redisconn.Store
	Source   source.Source
	Lister   source.Lister // nil for a single key with no query
	Submit   intent.Submit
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
	Counts outcome.Counts
	Total  int           // of keys; 0 unless an ids query has told
	Cursor source.Cursor // every id up to here is done
}

// ErrNothingLoaded ends a prewarm whose loader gives no value, before it has asked for every id in vain.
var ErrNothingLoaded = errors.New("the loader filled none of the first keys; run `stoker check`, and have the query list only ids that the app serves")

// hopeless is after how many keys that is.
const hopeless = 100

// A batch is some keys that have been chosen: by their ids, or with their rows.
type batch struct {
	ids   []string
	page  *source.Page
	next  source.Cursor
	total int
	last  bool
}

type written struct {
	batch
	counts outcome.Counts
	err    error
}

// Run fills the keyspace. Batches are chosen one after another and written side by side, as far as the
// budget allows. Keys on a shard that is down are counted as failed and passed over; any other failure
// ends the run, which can then be resumed from its last Progress.
func Run(ctx context.Context, opts Options) (outcome.Counts, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pending := make(chan chan written, opts.Source.Budget().State().Connections)
	var chooseErr error
	go func() {
		defer close(pending)
		chooseErr = opts.dispatch(ctx, pending)
	}()

	progress := opts.From
	if opts.ids() != "" {
		progress = Progress{} // the list is chosen anew, and keys that are filled already cost no query
	}
	var writeErr error
	for result := range pending {
		o := <-result
		progress.Counts.Add(o.counts)
		if o.err == nil && opts.Keyspace.Loader != nil && (nothingLoaded(progress.Counts, hopeless) || o.last && nothingLoaded(progress.Counts, 1)) {
			o.err = ErrNothingLoaded
		}
		if o.err != nil && !errors.Is(o.err, redisconn.ErrShardDown) && writeErr == nil {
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

// nothingLoaded reports whether some keys were asked for, and none got a value.
func nothingLoaded(counts outcome.Counts, least int) bool {
	return counts.Total() >= least && counts.Total() == counts[outcome.Unfit]+counts[outcome.NoRow]
}

func (o *Options) dispatch(ctx context.Context, pending chan<- chan written) error {
	next := o.batches()
	for {
		if err := o.Store.CheckRoom(ctx); err != nil {
			return fmt.Errorf("%w; raise maxmemory, or choose fewer keys with prewarm's ids", err)
		}
		b, t, err := next(ctx)
		if err != nil {
			return err
		}
		result := make(chan written, 1)
		go func() {
			defer t.Release()
			counts, err := o.write(ctx, t, b)
			result <- written{b, counts, err}
		}()
		pending <- result
		if b.last {
			return nil
		}
	}
}

// batches returns what chooses the next batch, and gives it with the ticket that is to write it.
func (o *Options) batches() func(context.Context) (batch, *budget.Ticket, error) {
	choose, values := o.chooser(), o.Source.Budget()
	if o.Lister != nil && o.Lister.Budget() == values {
		return func(ctx context.Context) (batch, *budget.Ticket, error) {
			t, err := values.Acquire(ctx, budget.Bulk)
			if err != nil {
				return batch{}, nil, err
			}
			b, err := choose(ctx, t)
			if err != nil {
				t.Release()
			}
			return b, t, err
		}
	}

	// The ids come from the query and the values from a loader, which takes fewer at a time.
	rest, done := batch{next: o.From.Cursor}, o.From.Cursor
	if o.Lister == nil { // a single key
		rest = batch{ids: []string{""}, last: true}
	}
	return func(ctx context.Context) (batch, *budget.Ticket, error) {
		if len(rest.ids) == 0 {
			done = rest.next
			err := o.Lister.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
				rest, err = choose(ctx, t)
				return err
			})
			if err != nil {
				return batch{}, nil, err
			}
		}
		t, err := values.Acquire(ctx, budget.Bulk)
		b, n := rest, min(len(rest.ids), o.Source.BatchSize())
		b.ids, rest.ids = rest.ids[:n], rest.ids[n:]
		if len(rest.ids) > 0 {
			b.next, b.last = done, false
		}
		return b, t, err
	}
}

func (o *Options) write(ctx context.Context, t *budget.Ticket, b batch) (outcome.Counts, error) {
	w := intent.Work{Keyspace: o.Keyspace, Why: intent.Prewarm, Ticket: t}
	if o.Overwrite {
		w.Why = intent.Overwrite
	}
	for _, id := range b.ids {
		w.Keys = append(w.Keys, o.Keyspace.Key(id))
	}
	if b.page != nil {
		w.Rows = b.page.Rows
		w.Reread = func(ctx context.Context) ([]source.Row, error) { return o.Source.(pager).Reread(ctx, t, *b.page) }
	}
	return o.Submit(ctx, w)
}
