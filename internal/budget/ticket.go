package budget

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Ticket is the right to one connection, for one query at a time.
type Ticket struct {
	budget   *Budget
	priority Priority
	spent    atomic.Bool
	released atomic.Bool
}

// Spend pays for one query. The first is prepaid. Later ones wait for the rate but not for a pause or
// a back-off, because their caller may hold locks or be half way through a protocol.
func (t *Ticket) Spend(ctx context.Context) error {
	if t.released.Load() {
		return errors.New("the budget ticket was already released")
	}
	if !t.spent.Swap(true) {
		return nil
	}
	return t.budget.wait(ctx, t.priority, false)
}

// Report records how a query ended. A failure of the server as a whole starts or lengthens the
// back-off, and a success ends it. A query that its caller cancelled says nothing either way.
func (t *Ticket) Report(err error) {
	b := t.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queries++
	switch {
	case err == nil:
		b.backoff = backoff{}
	case !errors.Is(err, context.Canceled):
		b.failures++
		if serverFailed(err) {
			b.backoff.fail(time.Now())
		}
	}
	b.dispatch()
}

// Release gives the slot back. Further calls do nothing.
func (t *Ticket) Release() {
	if t.released.Swap(true) {
		return
	}
	b := t.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.addSlots(t.priority, -1)
	b.dispatch()
}
