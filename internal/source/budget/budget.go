// Package budget shares one allowance of connections and queries a second among all work on one server,
// and holds work back while that server is failing.
package budget

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/timing"
)

// Priority says who gets the database first.
type Priority int

// The priorities, most urgent first.
const (
	Hot Priority = iota
	Refresh
	Bulk
)

// burstSeconds is how much unused rate can be saved up: enough to absorb a late timer, and so little
// that no second sees much more than the limit.
const burstSeconds = 0.05

// Budget hands out connection slots and query tokens. It is safe for concurrent use.
type Budget struct {
	connections      int
	queriesPerSecond float64

	mu        sync.Mutex
	tokens    *rate.Limiter
	waiters   []*waiter // oldest first
	timer     *time.Timer
	inUse     int
	bulkInUse int
	jumped    bool // the last grant went to a waiter for its age
	paused    bool
	backoff   timing.Backoff
	heldUntil time.Time
}

// State is a snapshot of a Budget.
type State struct {
	InUse, Connections, Waiting int
	QueriesPerSecond            float64 // the limit; 0 for none
	Paused                      bool
}

// New returns a budget of at least one connection. A queriesPerSecond of 0 is no limit.
func New(connections int, queriesPerSecond float64) *Budget {
	tokens := rate.NewLimiter(rate.Inf, 0)
	if queriesPerSecond > 0 {
		tokens = rate.NewLimiter(rate.Limit(queriesPerSecond), max(1, int(queriesPerSecond*burstSeconds)))
	}
	return &Budget{
		connections: max(1, connections), queriesPerSecond: queriesPerSecond, tokens: tokens,
		backoff: timing.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second, Jitter: 0.5},
	}
}

// Acquire waits for a connection slot and the first query's token, and for the end of any pause or
// back-off. Take the ticket before any Redis lock, so that no lock runs out during the wait.
func (b *Budget) Acquire(ctx context.Context, p Priority) (*Ticket, error) {
	err := b.wait(ctx, &waiter{priority: p, wantsSlot: true})
	if err != nil {
		return nil, err
	}
	return &Ticket{budget: b, priority: p}, nil
}

// Do runs work under a ticket of its own.
func (b *Budget) Do(ctx context.Context, p Priority, work func(*Ticket) error) error {
	t, err := b.Acquire(ctx, p)
	if err != nil {
		return err
	}
	defer t.Release()
	return work(t)
}

// IdleIn returns how soon the budget will have saved up all the queries that it can, unless someone takes one. Work that
// goes only then takes nothing from any other.
func (b *Budget) IdleIn() time.Duration {
	if b.queriesPerSecond == 0 {
		return 0
	}
	missing := float64(b.tokens.Burst()) - b.tokens.Tokens()
	return time.Duration(missing / b.queriesPerSecond * float64(time.Second))
}

// SetPaused stops or resumes the handing out of tickets. Those already out keep working.
func (b *Budget) SetPaused(paused bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.paused = paused
	b.dispatch()
}

// State returns a snapshot.
func (b *Budget) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	return State{
		InUse: b.inUse, Connections: b.connections, Waiting: len(b.waiters),
		QueriesPerSecond: b.queriesPerSecond,
		Paused:           b.paused,
	}
}
