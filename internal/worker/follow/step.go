package follow

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
)

// batchKeys is where a batch stops growing. If a tenth of its keys are cached, they fill a query.
const batchKeys = 4000

// item is a key that is not settled.
type item struct {
	key   string
	known uint64 // see outcome.Check, for both

	transitions []source.Transition
}

// origin is what keys carry from step to step.
type origin struct {
	from   source.Position // reading from here repeats all their changes
	last   source.Commit   // the latest of those
	unsure bool            // a row that was loaded may be older than them

	looked  time.Time // when their first look began
	failing time.Time // since when their looks have failed, if they have
}

func (o *origin) merge(other origin) {
	if other.from.Compare(o.from) < 0 {
		o.from = other.from
	}
	if other.last.From.Compare(o.last.From) > 0 {
		o.last = other.last
	}
	if other.looked.After(o.looked) {
		o.looked = other.looked
	}
	if o.failing.IsZero() || !other.failing.IsZero() && other.failing.Before(o.failing) {
		o.failing = other.failing
	}
	o.unsure = o.unsure || other.unsure
}

// batch is some changes on their way through the steps.
type batch struct {
	origin
	items   []item
	toFind  map[source.Finder][]string
	unknown string // why some of the changes named no keys

	lockedUntil time.Time // how long to wait for the keys' locks

	due         time.Time
	size, bytes int
}

// measure counts a batch's keys and values, and the memory that they take.
func (b *batch) measure() {
	const overhead = 40
	b.size, b.bytes = len(b.items), 0
	for _, it := range b.items {
		b.bytes += overhead + len(it.key) + 2*overhead*len(it.transitions)
	}
	for _, values := range b.toFind {
		b.size += len(values)
		for _, value := range values {
			b.bytes += overhead + len(value)
		}
	}
}

func (b *batch) merge(other *batch) {
	b.origin.merge(other.origin)
	b.items, b.unknown = append(b.items, other.items...), cmp.Or(b.unknown, other.unknown)
	for finder, values := range other.toFind {
		if b.toFind == nil {
			b.toFind = map[source.Finder][]string{}
		}
		b.toFind[finder] = append(b.toFind[finder], values...)
	}
	b.size, b.bytes = b.size+other.size, b.bytes+other.bytes
}

// distinct keeps the last item of each key, with the transitions of all.
func distinct(items []item) []item {
	if len(items) < 2 {
		return items
	}
	at, kept := make(map[string]int, len(items)), items[:0]
	for _, it := range items {
		if i, seen := at[it.key]; seen {
			it.transitions = append(kept[i].transitions, it.transitions...)
			kept[i] = it
		} else {
			at[it.key], kept = len(kept), append(kept, it)
		}
	}
	return kept
}

// step is a queue of batches, and the goroutine that works on each when it is due. A batch stays in its
// queue until the work has handed its keys on, so every change that is not settled is in some queue.
type step struct {
	track *track
	work  func(context.Context, *batch)

	// A batch is due after the delay, rounded up to the grid so that batches merge.
	delay, grid time.Duration
	// paced has the step wait for its turn at the source before each batch.
	paced bool
	// late says that its keys have yet to be given their rows, and so count toward the lag.
	late bool

	queue []*batch // guarded by the track's mutex, as is busy
	busy  bool     // the first is being worked on
	wake  chan struct{}
}

// push queues a batch, unless it is empty.
func (s *step) push(b *batch) {
	b.measure()
	if b.size == 0 && b.unknown == "" {
		return
	}
	s.track.session.pending.Add(int64(b.bytes))
	s.track.mu.Lock()
	defer s.track.mu.Unlock()
	b.due = time.Time{}
	if s.grid > 0 {
		now := time.Now()
		at := now.Add(s.delay + s.grid)
		b.due = at.Add(-at.Sub(s.track.began) % s.grid)
	}
	if n := len(s.queue); n > 1 || n == 1 && !s.busy {
		if last := s.queue[n-1]; last.size < batchKeys && last.due.Equal(b.due) && last.lockedUntil.Equal(b.lockedUntil) {
			last.merge(b)
			return
		}
	}
	s.queue = append(s.queue, b)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// pushItems queues keys that come from another batch.
func (s *step) pushItems(from origin, items []item) { s.push(&batch{origin: from, items: items}) }

func (s *step) run(ctx context.Context) error {
	for s.await(ctx) == nil {
		s.track.mu.Lock()
		s.busy = true
		b := *s.queue[0] // the work may change its copy
		s.track.mu.Unlock()

		b.items = distinct(b.items)
		bytes := b.bytes
		s.work(ctx, &b)
		if ctx.Err() != nil { // the work may be unfinished, so the position must not pass it
			break
		}

		s.track.mu.Lock()
		s.queue, s.busy = slices.Delete(s.queue, 0, 1), false
		s.track.mu.Unlock()
		s.track.session.pending.Add(-int64(bytes))
	}
	return nil
}

// await returns when the first batch is to be worked on.
func (s *step) await(ctx context.Context) error {
	for {
		s.track.mu.Lock()
		var due time.Time
		waiting := len(s.queue) > 0
		if waiting {
			due = s.queue[0].due
		}
		s.track.mu.Unlock()
		if !waiting {
			select {
			case <-s.wake:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if time.Now().Before(due) {
			_ = loop.Sleep(ctx, time.Until(due))
		}
		if s.paced {
			return s.track.session.rounds.Wait(ctx)
		}
		return ctx.Err()
	}
}
