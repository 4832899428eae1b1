package refresher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	// stuckAfter is how long a full queue may stand still before keys are dropped.
	stuckAfter = 2 * time.Second
	// retryWithin is how soon an entry that came due is tried again, if it was locked or its refresh failed.
	retryWithin = 4 * time.Second
)

// enqueue queues keys for their batches, and counts those that found no room.
func (r *Refresher) enqueue(ctx context.Context, w intent.Work) outcome.Counts {
	ks, q := w.Keyspace, r.queueOf(w.Keyspace)
	var rest []string
	switch {
	case w.Why == intent.Due:
		rest = r.enqueueDue(ctx, ks, w.Keys)
	case ks.AppWrites():
		rest = q.offer(ks, lateRequests, w.Keys)
	default:
		hot, cold := r.split(ks, w.Keys)
		rest = append(q.offer(ks, hotMissing, hot), q.offer(ks, missing, cold)...)
	}
	r.dropped(ks, len(rest))
	return outcome.Counts{outcome.Dropped: len(rest)}
}

// enqueueDue returns the keys that found no room, which the next sweep finds again. While the queue is full but moving it
// waits, which paces the caller, unless that serves other sources too.
func (r *Refresher) enqueueDue(ctx context.Context, ks *keyspace.Keyspace, keys []string) (rest []string) {
	if !r.isOpen(ks, intent.Due) {
		r.opts.Missed()
		return nil
	}
	keys, waiting := r.cooldown.split(keys, time.Now())
	r.opts.Retry(ks, waiting, cooldownOf(ks.Timing.TTL))
	hot, cold := r.split(ks, keys)
	cold, unread := r.idle.Split(ctx, ks, cold)
	if len(unread) > 0 {
		r.opts.Retry(ks, unread, ks.WakeWithin())
		r.opts.Done(ks, outcome.Counts{outcome.Idle: len(unread)}, nil)
	}
	rest = slices.Concat(r.queueOf(ks).offer(ks, hotDue, hot), r.offerDue(ctx, ks, cold))
	if len(rest) > 0 {
		r.opts.Missed()
	}
	return rest
}

// offerDue returns the keys that found no room.
func (r *Refresher) offerDue(ctx context.Context, ks *keyspace.Keyspace, cold []string) []string {
	q := r.queueOf(ks)
	for {
		_, _, changed := q.state()
		cold = q.offer(ks, due, cold)
		if len(cold) == 0 || len(r.queues) > 1 {
			return cold
		}
		_, moved, _ := q.state()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		case <-time.After(stuckAfter - time.Since(moved)):
			return cold
		}
	}
}

// Queued returns how many keys are waiting.
func (r *Refresher) Queued() (total int) {
	for _, q := range r.queues {
		n, _, _ := q.state()
		total += n
	}
	return total
}

func (r *Refresher) queueOf(ks *keyspace.Keyspace) *queue {
	return r.queues[r.opts.Sources[ks].Budget()]
}

func (r *Refresher) split(ks *keyspace.Keyspace, keys []string) (hot, cold []string) {
	cold = make([]string, 0, len(keys))
	for _, key := range keys {
		if r.opts.Hot(ks, key) {
			hot = append(hot, key)
		} else {
			cold = append(cold, key)
		}
	}
	return hot, cold
}

func (r *Refresher) dropped(ks *keyspace.Keyspace, n int) {
	if n > 0 {
		r.opts.Done(ks, outcome.Counts{outcome.Dropped: n}, nil)
	}
}

// Run works through the queues until ctx ends. It then finishes the batches that have begun, and spends
// up to a second on pending rechecks, which are the only work that a restart would not find again.
func (r *Refresher) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for b, q := range r.queues {
		wg.Go(func() { r.dispatch(ctx, q, b) })
	}
	wg.Wait()
}

func (r *Refresher) dispatch(ctx context.Context, q *queue, b *budget.Budget) {
	var batches sync.WaitGroup
	troubles := map[*keyspace.Keyspace]*loop.Trouble{}
	// The ticket comes first, so that batches grow while the budget is short.
	start := func(ctx context.Context, priority budget.Priority, early time.Duration) bool {
		if waiting, _, _ := q.state(); waiting == 0 {
			return false
		}
		t, err := b.Acquire(ctx, priority)
		if err != nil {
			return false
		}
		ks, c, items := q.take(time.Now().Add(early), r.batchSize)
		if ks == nil {
			t.Release()
			return false
		}
		if troubles[ks] == nil {
			troubles[ks] = &loop.Trouble{Log: r.opts.Log.With("keyspace", ks.Label)}
		}
		trouble := troubles[ks]
		batches.Go(func() {
			defer t.Release()
			defer q.done(ks)
			r.serve(ctx, t, ks, c, items, trouble)
		})
		return true
	}

	for ctx.Err() == nil {
		switch c, wait, changed := q.peek(); {
		case wait > 0:
			select {
			case <-changed:
			case <-time.After(wait):
			case <-ctx.Done():
			}
		case c.hot:
			start(ctx, budget.Hot, 0)
		default:
			start(ctx, budget.Refresh, 0)
		}
	}
	batches.Wait()

	q.close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for start(ctx, budget.Hot, time.Minute) {
	}
	batches.Wait()
}

func (r *Refresher) serve(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, c class, items []item, trouble *loop.Trouble) {
	counts, err := r.submitQueued(ctx, t, ks, c.why, items)
	// A hold is reported by whoever imposes it. A batch that had nothing to load says nothing about
	// whether the source is back.
	loaded := counts[outcome.Refreshed]+counts[outcome.Filled]+counts[outcome.Nulled] > 0
	if !judge.IsHeld(err) && (err != nil || loaded) {
		trouble.Note(err)
	}
}

// submitQueued submits keys that have had their wait, and sees that those which need it come again.
func (r *Refresher) submitQueued(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, why intent.Reason, items []item) (outcome.Counts, error) {
	w := intent.Work{Keyspace: ks, Why: why, Ticket: t}
	restores := why == intent.Deleted || why == intent.Restored
	if restores {
		w.Checks = checksOf(items)
	} else {
		w.Keys = keysOf(items)
	}
	if why == intent.Due && r.Queued() < source.MaxBatch { // there is time, since entries come due ahead of their expiry
		ctx = entries.InSmallSteps(ctx, time.Now().Add(ks.Timing.Lead()/10))
	}
	counts, err := r.Submit(ctx, w)
	switch {
	case restores && !judge.IsHeld(err):
		r.queueRechecks(ks, nextRechecks(items, w))
	case why == intent.Due && err != nil: // those that were written are found not to be due
		r.opts.Retry(ks, w.Keys, retryWithin)
	}
	return counts, err
}

func (r *Refresher) batchSize(ks *keyspace.Keyspace) int { return r.opts.Sources[ks].BatchSize() }
