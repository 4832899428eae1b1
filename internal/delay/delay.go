// Package delay is the queue in which work waits for its time. It does no I/O.
package delay

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"
)

// Wait is how long an item stays in a queue before it is due.
type Wait struct {
	Least time.Duration
	// Grid, unless it is 0, rounds the time up, so that items which come at about the same time are due together.
	Grid time.Duration
}

// gridStart is what times are rounded from. Unlike Time.Truncate, that keeps them on the monotonic clock.
var gridStart = time.Now()

func (w Wait) end() time.Time {
	at := time.Now().Add(w.Least)
	if w.Grid == 0 {
		return at
	}
	return at.Add((w.Grid - at.Sub(gridStart)%w.Grid) % w.Grid)
}

// Queue holds items in the order in which they are due, and otherwise in the order in which they came.
// The zero value is empty. It is safe for concurrent use, but only one goroutine may Await.
type Queue[T any] struct {
	mu     sync.Mutex
	groups []group[T]
	length int
	wake   chan struct{} // closed when the first due time changes; nil while nobody waits
}

// group is items that are due at the same time.
type group[T any] struct {
	due   time.Time
	items []T
}

// Put adds items. The queue keeps the slice.
func (q *Queue[T]) Put(wait Wait, items ...T) {
	if len(items) == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	due := wait.end()
	i, found := slices.BinarySearchFunc(q.groups, due, func(g group[T], due time.Time) int { return g.due.Compare(due) })
	if found {
		q.groups[i].items = append(q.groups[i].items, items...)
	} else {
		q.groups = slices.Insert(q.groups, i, group[T]{due, slices.Clip(items)})
	}
	q.length += len(items)
	if i == 0 && q.wake != nil {
		close(q.wake)
		q.wake = nil
	}
}

// Len returns how many items wait.
func (q *Queue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.length
}

// Next returns when the first item is due; zero if there is none.
func (q *Queue[T]) Next() time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.groups) == 0 {
		return time.Time{}
	}
	return q.groups[0].due
}

// Await returns once an item is due, or ctx has ended.
func (q *Queue[T]) Await(ctx context.Context) error {
	for ctx.Err() == nil {
		wake := make(chan struct{})
		q.mu.Lock()
		q.wake = wake
		q.mu.Unlock()

		var due <-chan time.Time
		if next := q.Next(); !next.IsZero() {
			if !next.After(time.Now()) {
				return nil
			}
			due = time.After(time.Until(next))
		}
		select {
		case <-due:
		case <-wake:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Take offers take the items that are due by some time, in order, and removes each that it accepts. It stops at the
// first that is refused.
func (q *Queue[T]) Take(by time.Time, take func(T) (accepted bool)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.groups) > 0 && !q.groups[0].due.After(by) {
		first := &q.groups[0]
		for len(first.items) > 0 {
			if !take(first.items[0]) {
				return
			}
			clear(first.items[:1])
			first.items, q.length = first.items[1:], q.length-1
		}
		q.groups = q.groups[1:]
	}
}

// All yields every item. The queue is locked meanwhile.
func (q *Queue[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, g := range q.groups {
			for _, item := range g.items {
				if !yield(item) {
					return
				}
			}
		}
	}
}
