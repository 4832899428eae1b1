package refresher

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/tally"
)

// stuckAfter is how long a full queue may stand still before keys are dropped.
const stuckAfter = 2 * time.Second

// Due queues entries that are about to expire. While the queue is full but moving it waits for room,
// which paces the caller. When the queue is stuck it drops the keys; the next sweep finds them again.
func (r *Refresher) Due(ctx context.Context, ks *keyspace.Keyspace, keys []string) {
	hot, cold := r.split(ks, r.shelf.without(keys, time.Now()))
	r.dropped(ks, r.queue.offer(ks, hotDue, hot))
	for {
		_, _, changed := r.queue.state()
		if cold = r.queue.offer(ks, due, cold); len(cold) == 0 {
			return
		}
		_, moved, _ := r.queue.state()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		case <-time.After(stuckAfter - time.Since(moved)):
			r.dropped(ks, cold)
			return
		}
	}
}

// Restore queues keys that have gone, to be filled at once. They are loaded again after one second and
// after four, in case the app deleted them before it committed. It reports whether all found room.
func (r *Refresher) Restore(ks *keyspace.Keyspace, keys []string) bool {
	hot, cold := r.split(ks, keys)
	rest := append(r.queue.offer(ks, hotMissing, hot), r.queue.offer(ks, missing, cold)...)
	r.dropped(ks, rest)
	r.queue.offer(ks, earlyRecheck, keys)
	return len(r.queue.offer(ks, lateRecheck, keys)) == 0 && len(rest) == 0
}

// Queued returns how many keys are waiting.
func (r *Refresher) Queued() int {
	n, _, _ := r.queue.state()
	return n
}

func (r *Refresher) split(ks *keyspace.Keyspace, keys []string) (hot, cold []string) {
	for _, key := range keys {
		if r.opts.Hot(ks, key) {
			hot = append(hot, key)
		} else {
			cold = append(cold, key)
		}
	}
	return hot, cold
}

func (r *Refresher) dropped(ks *keyspace.Keyspace, keys []string) {
	if len(keys) > 0 {
		r.opts.Done(ks, tally.Counts{tally.Dropped: len(keys)}, nil)
	}
}

// Run works through the queue until ctx ends. It then finishes the batches that have begun, and spends
// up to a second on pending rechecks, which are the only work that a restart would not find again.
func (r *Refresher) Run(ctx context.Context) {
	var batches sync.WaitGroup
	troubles := map[*keyspace.Keyspace]*loop.Trouble{}
	// The ticket comes first, so that batches grow while the budget is short.
	dispatch := func(ctx context.Context, priority budget.Priority, early time.Duration) bool {
		t, err := r.opts.Source.Budget().Acquire(ctx, priority)
		if err != nil {
			return false
		}
		ks, e, keys := r.queue.take(time.Now().Add(early))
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
			r.serve(ctx, t, ks, e, keys, trouble)
		})
		return true
	}

	for ctx.Err() == nil {
		switch e, wait, changed := r.queue.peek(); {
		case wait > 0:
			select {
			case <-changed:
			case <-time.After(wait):
			case <-ctx.Done():
			}
		case e.hot():
			dispatch(ctx, budget.Hot, 0)
		default:
			dispatch(ctx, budget.Refresh, 0)
		}
	}
	batches.Wait()

	r.queue.keepRechecks()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for r.Queued() > 0 && dispatch(ctx, budget.Hot, lateRecheck.delay()) {
	}
	batches.Wait()
}

func (r *Refresher) serve(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, e errand, keys []string, trouble *loop.Trouble) {
	var counts tally.Counts
	var err error
	switch e {
	case lateRecheck:
		counts, err = r.settle(ctx, t, ks, keys)
	case earlyRecheck:
		counts, err = r.Reload(ctx, t, ks, keys, false)
	case missing, hotMissing:
		// A cold key gets no marker: its expiry would look like another delete, for ever.
		counts, err = r.Fill(ctx, t, ks, keys, e.hot())
	default:
		counts, err = r.run(ctx, ks, t, len(keys), func(ctx context.Context, b *batch) error {
			_, err := b.refresh(ctx, keys, false)
			return err
		})
	}
	// A batch that had nothing to load says nothing about whether MySQL is back.
	if err != nil || counts[tally.Refreshed]+counts[tally.Filled]+counts[tally.Nulled] > 0 {
		trouble.Note(err)
	}
}

// settle reloads keys that may hold an old row, and queues again those that it could not make sure of.
func (r *Refresher) settle(ctx context.Context, t *budget.Ticket, ks *keyspace.Keyspace, keys []string) (tally.Counts, error) {
	unsettled := make(map[string]bool, len(keys))
	for _, key := range keys {
		unsettled[key] = true
	}
	counts, err := r.run(ctx, ks, t, len(keys), func(ctx context.Context, b *batch) error {
		b.unsettled = unsettled
		return b.reload(ctx, keys, false)
	})
	r.doubt(ks, slices.Collect(maps.Keys(unsettled)))
	return counts, err
}

// doubt has keys reloaded until that succeeds.
func (r *Refresher) doubt(ks *keyspace.Keyspace, keys []string) {
	r.dropped(ks, r.queue.offer(ks, lateRecheck, keys))
}
