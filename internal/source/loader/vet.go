package loader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// answer is what the app said for one id. With a doubt, its row is Found but must not be cached as it is.
type answer struct {
	source.Row
	doubt doubt
}

// get requests one id of a batch, and settles any doubt about the answer by asking for other ids. If none
// of those has a value either, the app is down, and get fails.
func (l *Loader) get(ctx context.Context, t *budget.Ticket, id string, batch []string) (source.Row, error) {
	first, err := l.ask(ctx, t, id)
	if err != nil || !first.doubt.Exists() {
		return first.Row, err
	}
	others := l.others(id, batch)
	if len(others) == 0 && first.doubt == firstHTML {
		return l.lonePage(t, first), nil
	}
	start := time.Now()
	for _, otherID := range others {
		other, err := l.ask(ctx, t, otherID)
		if err != nil {
			return source.Row{}, err
		}
		hasValue := other.Outcome == source.Found && (!other.doubt.Exists() || other.doubt == firstHTML)
		if hasValue && other.Value != first.Value {
			return l.askAgain(ctx, t, first, other)
		}
		if time.Since(start) >= l.ks.Loader.Timeout {
			break
		}
	}
	return source.Row{}, down(t, first.doubt)
}

// askAgain settles a doubt, once another id has had a value. It repeats the first request because:
//  1. the first id gets a maintenance page;
//  2. the maintenance ends;
//  3. the other id gets its value, and the page would seem to be the first id's own.
func (l *Loader) askAgain(ctx context.Context, t *budget.Ticket, first, other answer) (source.Row, error) {
	again, err := l.ask(ctx, t, first.ID)
	if err != nil {
		return source.Row{}, err
	}
	changed := again.Outcome != source.Found || codec.Encoding(again.Value) != codec.Encoding(first.Value) ||
		first.doubt == samePage && again.Value != first.Value
	switch {
	case changed, again.doubt == firstHTML && !dependsOnID(first.Value, again.Value, other.Value):
		return source.Row{}, down(t, first.doubt)
	case !again.doubt.Exists(), again.doubt == samePage: // some ids do share a page
		return again.Row, nil
	case again.doubt == firstHTML, again.doubt == otherKind && mayMix(again.Value, other.Value):
		return l.accept(t, again), nil
	default:
		return again.failed(), nil
	}
}

// lonePage judges the keyspace's first HTML where no other id is known.
func (l *Loader) lonePage(t *budget.Ticket, a answer) source.Row {
	if l.ks.Keys.Single() { // there will never be one
		return l.accept(t, a)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.witnesses = []string{a.ID} // for the next id to be compared with
	return a.failed()
}

// accept takes an answer for a value in spite of its doubt, and later ones of its kind without any.
func (l *Loader) accept(t *budget.Ticket, a answer) source.Row {
	l.usual.learn(a.Value)
	l.note(t, a.Row)
	return a.Row
}

// others returns the ids with which to compare one: those that had values, and the last few of its batch.
func (l *Loader) others(id string, batch []string) []string {
	l.mu.Lock()
	ids := slices.Clone(l.witnesses)
	l.mu.Unlock()
	for _, other := range batch[max(len(batch)-witnesses, 0):] {
		if !slices.Contains(ids, other) {
			ids = append(ids, other)
		}
	}
	return slices.DeleteFunc(ids, func(other string) bool { return other == id })
}

// checkLastPage asks for one more id after a batch that ends in a whole HTML page. Where the values are
// such pages, only the next answer can show that the last one was a maintenance page.
func (l *Loader) checkLastPage(ctx context.Context, t *budget.Ticket, last source.Row) (err error) {
	if others := l.others(last.ID, nil); isPage(last.Value) && len(others) > 0 {
		_, err = l.get(ctx, t, others[0], nil)
	}
	return err
}

func (a answer) failed() source.Row {
	return source.Row{ID: a.ID, Outcome: source.Failed, Problem: answered(a.doubt)}
}

func answered(d doubt) problem.Problem { return problem.New("the app answers 200 with %v", d) }

// down starts a back-off, as for a 503.
func down(t *budget.Ticket, d doubt) error {
	t.ServerFailed()
	return fmt.Errorf("loader: %w", answered(d))
}
