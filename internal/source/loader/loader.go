// Package loader asks an app for a keyspace's values over HTTP, one request an id. Nothing that it returns as
// an error or a cause quotes a URL, a header or a body.
package loader

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	// rateShare is how much of its rate a loader takes. Requests arrive less evenly than they are sent, and
	// the rest keeps each second within the limit.
	rateShare = 0.95

	// A batch aims to take batchTime, so that urgent work never waits long for a ticket.
	batchTime  = 500 * time.Millisecond
	batchBytes = 4 << 20
	firstBatch = 4
	maxBatch   = 100

	// witnesses is how many ids are remembered as having had a value.
	witnesses = 3
	// failingStreak is how many ids may fail in a row before the app is backed off from.
	failingStreak = 5
)

// Observer hears of every request. The error is nil if the app gave a value or said that there is none.
type Observer func(took time.Duration, err error)

// Loader is one keyspace's source. It is safe for concurrent use.
type Loader struct {
	ks        *keyspace.Keyspace
	transport *http.Transport
	observe   Observer
	budget    *budget.Budget
	// pace is apart from the budget, whose tokens are paid for ahead of their use and so may be spent in a burst.
	pace  *rate.Limiter
	usual usual

	mu        sync.Mutex
	each      time.Duration // what an id has lately taken, with its wait for the rate
	witnesses []string      // the latest first
	failing   int
}

// New returns the loader of a keyspace that has one. It does not connect. observe may be nil.
func New(ks *keyspace.Keyspace, observe Observer) *Loader {
	if observe == nil {
		observe = func(time.Duration, error) {}
	}
	return &Loader{
		ks: ks, transport: newTransport(ks.Loader), observe: observe, each: batchTime / firstBatch,
		budget: budget.New(ks.Loader.MaxConcurrency, 0), pace: rate.NewLimiter(rate.Limit(rateShare*ks.Loader.MaxRequestsPerSecond), 1),
	}
}

// Close closes the connections.
func (l *Loader) Close() { l.transport.CloseIdleConnections() }

// Budget implements source.Source.
func (l *Loader) Budget() *budget.Budget { return l.budget }

// Describe implements source.Source. Nothing is known of the values.
func (l *Loader) Describe(context.Context, *budget.Ticket) (source.Schema, error) {
	return source.Schema{IntegerID: l.ks.Keys.Integers() && !l.ks.Keys.Composite()}, nil
}

// BatchSize implements source.Source.
func (l *Loader) BatchSize() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int(min(max(batchTime/max(l.each, 1), 1), maxBatch))
}

// Load implements source.Source. Where the app writes, a row that is Found has no value.
//
// A 404 or an error for one id says something of that id only if the app goes on to give a value for another.
// Otherwise:
//  1. a deploy removes the route, or url is mistyped;
//  2. every id gets a 404, and every entry becomes a null marker.
func (l *Loader) Load(ctx context.Context, t *budget.Ticket, ids []string) ([]source.Row, error) {
	var rows []source.Row
	var unconfirmed []int // the rows since the last value
	size, start := 0, time.Now()
	for i, id := range ids {
		if i > 0 && (size >= batchBytes || time.Since(start) > 2*batchTime) {
			break
		}
		row, err := l.get(ctx, t, id, ids)
		if err != nil {
			return nil, err
		}
		rows, size = append(rows, row), size+len(row.Value)
		switch {
		case row.Outcome == source.Found:
			unconfirmed = nil
		case row.Outcome == source.Failed, row.Outcome == source.Absent && !l.ks.AppWrites(): // where a 404 changes nothing
			unconfirmed = append(unconfirmed, i)
		}
	}
	if len(rows) > 0 {
		if err := l.checkLastPage(ctx, t, rows[len(rows)-1]); err != nil {
			return nil, err
		}
	}
	if unconfirmed == nil {
		return rows, nil
	}
	works, err := l.confirm(ctx, t, ids[unconfirmed[0]:len(rows)])
	if err != nil {
		return nil, err
	}
	for _, i := range unconfirmed {
		if rows[i].Outcome == source.Absent && !works {
			rows[i].Outcome, rows[i].Problem = source.Failed, causeUnconfirmed
		}
	}
	return rows, nil
}

var causeUnconfirmed = problem.New("the loader answers 404, and has no value for any other id to show that the route is right; check loader.url")

// confirm asks again for ids that had values, other than some that just had none, and reports whether one still has.
// If those fail too, the fault is the whole app's.
func (l *Loader) confirm(ctx context.Context, t *budget.Ticket, without []string) (works bool, failure error) {
	l.mu.Lock()
	candidates := slices.DeleteFunc(slices.Clone(l.witnesses), func(id string) bool { return slices.Contains(without, id) })
	l.mu.Unlock()
	start := time.Now()
	for _, id := range candidates {
		row, err := l.get(ctx, t, id, nil)
		if err != nil || row.Outcome == source.Found {
			return err == nil, err
		}
		if row.Outcome == source.Failed {
			failure = fmt.Errorf("loader: ids that had values fail too: %w", row.Problem)
		}
		if time.Since(start) >= l.ks.Loader.Timeout {
			break
		}
	}
	if failure != nil {
		t.ServerFailed()
	}
	return false, failure
}

// ask requests one id, and learns from the answer unless there is a doubt about it.
func (l *Loader) ask(ctx context.Context, t *budget.Ticket, id string) (answer, error) {
	address, row := l.address(id)
	if address == "" {
		return answer{Row: row}, nil
	}
	began := time.Now()
	if err := l.pace.Wait(ctx); err != nil {
		return answer{}, fmt.Errorf("loader: waiting for max_requests_per_second: %w", err)
	}
	if wait := t.HeldOff(); wait > 0 {
		return answer{}, fmt.Errorf("loader: the app has asked to be left alone for another %v", wait.Round(time.Second))
	}
	a, err := l.request(ctx, t, id, address)
	if err != nil {
		return answer{}, err
	}
	l.mu.Lock()
	l.each += (time.Since(began) - l.each) / 4
	l.mu.Unlock()
	if !a.doubt.Exists() {
		l.note(t, a.Row)
	}
	return a, nil
}

// note records what a row says of the app's health.
func (l *Loader) note(t *budget.Ticket, row source.Row) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if row.Outcome == source.Failed {
		l.failing++
		if l.failing >= failingStreak {
			t.ServerFailed()
		}
		return
	}
	l.failing = 0
	t.Succeeded()
	l.witnesses = slices.DeleteFunc(l.witnesses, func(known string) bool { return known == row.ID })
	if row.Outcome == source.Found {
		l.witnesses = slices.Insert(l.witnesses[:min(len(l.witnesses), witnesses-1)], 0, row.ID)
	}
}

// address returns the URL of an id, or else the answer for it.
func (l *Loader) address(id string) (string, source.Row) {
	if _, claimed := l.ks.ID(l.ks.Key(id)); !claimed {
		return "", source.Row{ID: id, Outcome: source.Unfit, Problem: problem.New("the key is too long, is the name of a lock, or does not fit the pattern")}
	}
	parts, _ := l.ks.Keys.Split(id)
	address, safe := l.ks.Loader.URL.Of(parts)
	if !safe {
		return "", source.Row{ID: id, Outcome: source.Unfit,
			Problem: problem.New(`a part of the key has a slash, is a dot or runs into its neighbour, which could lead to another value; give it a parameter of its own in loader.url, as in ?id=<id>`)}
	}
	return address, source.Row{}
}
