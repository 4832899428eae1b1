package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/clientsync"
	"github.com/cache-stoker/stoker/internal/codec"
)

// maxFlights bounds the ids that wait for a load, and with them the goroutines and the locks.
const maxFlights = 10_000

// flight is this process's one attempt to get an id's value, shared by all who miss it meanwhile.
type flight struct {
	id, key          string
	bypass, passed   bool        // as in a read
	direct, unlikely bool        // as in a read, and never changed
	old              codec.Entry // what the key held under the lock

	done  chan struct{}
	entry codec.Entry // a Marker if there is no row
	err   error
	// asOf is a moment at which the outcome was still good: it reflects every Invalidate that had
	// returned by then, in any process.
	asOf time.Time
}

// resolve gives each read that missed its entry or its error.
func (c *core) resolve(ctx context.Context, missed []*read) {
	if len(missed) == 0 {
		return
	}
	began := time.Now()
	wait, cancel := context.WithTimeoutCause(ctx, c.opts.MaxWait, ErrTimeout)
	defer cancel()
	open := c.askFilter(ctx, missed)
	counts := clientsync.Totals{Misses: int64(len(missed)), Rejections: int64(len(missed) - len(open))}

	// A caller that joins a flight late goes round once more, or else:
	//  1. the flight loads the old row;
	//  2. a writer commits and invalidates;
	//  3. a read that begins only now joins the flight, and gets the old row.
	for len(open) > 0 {
		var late, refused []*read
		refunded := false
		for i, f := range c.joinFlights(wait, open) {
			switch r := open[i]; {
			case f == nil:
				if errors.Is(r.err, ErrNotFound) {
					refused = append(refused, r)
				}
			case !f.await(wait):
				r.err = context.Cause(wait)
			case f.asOf.Before(began):
				late = append(late, r)
			default:
				r.entry, r.err = f.entry, f.err
				if r.err == nil && (!f.unlikely || f.foundNewRow()) {
					c.local.put(r)
				}
				refunded = refunded || f.foundNewRow()
			}
		}
		open = late
		if refunded { // many new rows in one GetMany are no flood
			open = append(open, refused...)
		}
	}
	for _, r := range missed {
		if r.unlikely && (errors.Is(r.err, ErrNotFound) || r.entry.Form == codec.Marker) {
			counts.Rejections++
		}
		if errors.Is(r.err, ErrOverloaded) || errors.Is(r.err, ErrTimeout) {
			counts.Refusals++
		}
	}
	c.meter.add(counts)
}

// askFilter answers the reads whose keys the filter calls absent, and returns the others.
func (c *core) askFilter(ctx context.Context, missed []*read) (open []*read) {
	var asked []*read
	var keys []string
	for _, r := range missed {
		if r.bypass || r.entry.Form != codec.Missing {
			open = append(open, r)
		} else {
			asked, keys = append(asked, r), append(keys, r.key)
		}
	}
	if len(asked) == 0 || c.unreachable(c.sharedKey) || !c.awaitSync(ctx) || c.ks.Keys.Single() || c.profile.Load().foreign {
		return missed
	}
	answers, err := c.tests.ask(ctx, keys...)
	if err != nil {
		return missed
	}
	for i, r := range asked {
		r.passed, r.unlikely = answers[i] == filter.Maybe, answers[i] == filter.Unlikely
		if answers[i] == filter.Absent {
			r.err = ErrNotFound
		} else {
			open = append(open, r)
		}
	}
	return open
}

// testFilter returns the filter's answer for each key, which is Unfiltered where it could not be read.
func (c *core) testFilter(ctx context.Context, keys []string) []filter.Answer {
	answers, err := c.filter.Test(ctx, keys...)
	if ctx.Err() == nil {
		c.warn(err)
	}
	return answers
}

// joinFlights returns each read's flight, and starts those that are new. A read that gets none has its error.
func (c *core) joinFlights(ctx context.Context, reads []*read) []*flight {
	flights := make([]*flight, len(reads))
	var fresh []*flight
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, r := range reads {
		switch f := c.flights[r.key]; {
		case ctx.Err() != nil:
			r.err = context.Cause(ctx)
		case c.life.Err() != nil:
			r.err = ErrClosed
		case f != nil && (f.direct || !r.direct):
			flights[i] = f
		case len(c.flights) >= maxFlights:
			r.err = ErrOverloaded
		case r.unlikely && !c.allowance.take(time.Now()):
			r.err = ErrNotFound
		default:
			f = &flight{
				id: r.id, key: r.key, bypass: r.bypass, direct: r.direct, passed: r.passed, unlikely: r.unlikely,
				done: make(chan struct{}),
			}
			c.flights[r.key], flights[i], fresh = f, f, append(fresh, f)
		}
	}
	for group := range slices.Chunk(fresh, c.source.perLoad) {
		c.detach(ctx, func(ctx context.Context) {
			c.runFlights(ctx, group)
			c.announceNewRows(ctx, group)
		})
	}
	return flights
}

// detach runs work that must outlive its caller's context, though not the Cache. c.mu must be held.
func (c *core) detach(ctx context.Context, work func(context.Context)) {
	c.work.Go(func() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(c.life, cancel)()
		work(ctx)
	})
}

func (f *flight) await(ctx context.Context) bool {
	select {
	case <-f.done:
		return true
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// finish hands flights' outcomes to their callers.
func (c *core) finish(flights ...*flight) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range flights {
		if c.flights[f.key] == f {
			delete(c.flights, f.key)
		}
		if f.err != nil && c.life.Err() != nil {
			f.err = ErrClosed
		}
		if f.foundNewRow() {
			c.allowance.refund()
		}
		close(f.done)
	}
}
