package client

import (
	"context"
	"sync"
	"time"
)

const (
	// maxTrips is how many round trips a batcher has under way before callers start to share them.
	maxTrips = 4
	// maxDelay is the longest that a batch waits for one of those to end, so that a slow connection or a
	// frozen shard costs the other callers no more than this.
	maxDelay = 5 * time.Millisecond
	// batchTimeout stands in for the callers' deadlines, if the app's Redis client heeds deadlines.
	batchTimeout = 10 * time.Second
)

// batcher lets concurrent callers share a round trip, which costs both ends far more than one more request in it.
// A caller joins only a batch that has not been sent, so its answer is never older than its call.
type batcher[R, A any] struct {
	// send returns an answer for each request.
	send func(ctx context.Context, requests []R) []A
	// group names the requests that may share a batch. A batch waits for its slowest server.
	group func(ctx context.Context, request R) string
	// spawn runs work in the background, unless the Cache is closed.
	spawn func(work func()) bool

	trips chan struct{} // holds a token for each round trip under way

	mu   sync.Mutex
	open map[string]*batch[R, A] // by group
}

type batch[R, A any] struct {
	requests []R
	answers  []A
	done     chan struct{}
}

func newBatcher[R, A any](c *core, send func(context.Context, []R) []A, group func(context.Context, R) string) *batcher[R, A] {
	return &batcher[R, A]{send: send, group: group, spawn: c.spawn, trips: make(chan struct{}, maxTrips), open: map[string]*batch[R, A]{}}
}

// ask returns an answer for each request. It fails only if ctx ends during a shared round trip, which goes on.
func (b *batcher[R, A]) ask(ctx context.Context, requests ...R) ([]A, error) {
	return b.askUntil(ctx, ctx.Done(), requests)
}

// askUntil is ask for a caller that leaves a shared round trip only when leave is closed.
func (b *batcher[R, A]) askUntil(ctx context.Context, leave <-chan struct{}, requests []R) ([]A, error) {
	// Several requests are a batch already, and one whose context has ended is for go-redis to refuse.
	if len(requests) != 1 || ctx.Err() != nil {
		return b.send(ctx, requests), nil
	}
	select {
	case b.trips <- struct{}{}:
		defer b.endTrip()
		return b.send(ctx, requests), nil
	default:
	}
	shared, i := b.join(b.group(ctx, requests[0]), requests[0])
	if shared == nil { // the Cache is closing, and still has locks to release
		return b.send(ctx, requests), nil
	}
	select {
	case <-shared.done:
		return shared.answers[i : i+1], nil
	case <-leave:
		return nil, ctx.Err()
	}
}

func (b *batcher[R, A]) endTrip() { <-b.trips }

// join adds a request to its group's next batch, and returns its place there. The batch is nil if none can be started.
func (b *batcher[R, A]) join(group string, request R) (*batch[R, A], int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := b.open[group]
	if next == nil || len(next.requests) == batchSize {
		next = &batch[R, A]{done: make(chan struct{})}
		if !b.spawn(func() { b.dispatch(group, next) }) {
			return nil, 0
		}
		b.open[group] = next
	}
	next.requests = append(next.requests, request)
	return next, len(next.requests) - 1
}

// dispatch sends a batch when its turn comes.
func (b *batcher[R, A]) dispatch(group string, next *batch[R, A]) {
	select {
	case b.trips <- struct{}{}:
		defer b.endTrip()
	case <-time.After(maxDelay):
	}
	b.mu.Lock()
	if b.open[group] == next {
		delete(b.open, group)
	}
	b.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	next.answers = b.send(ctx, next.requests)
	close(next.done)
}
