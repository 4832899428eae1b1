package delay

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// takeDue waits until something is due, and takes up to most items.
func takeDue(t *testing.T, q *Queue[string], most int) (taken []string) {
	t.Helper()
	if err := q.Await(t.Context()); err != nil {
		t.Fatal(err)
	}
	q.Take(time.Now(), func(item string) bool {
		if len(taken) == most {
			return false
		}
		taken = append(taken, item)
		return true
	})
	return taken
}

func TestItemsComeWhenTheyAreDueAndOtherwiseInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string]
		began := time.Now()
		q.Put(Wait{Least: 2 * time.Second}, "late")
		q.Put(Wait{Least: time.Second}, "a", "b")
		q.Put(Wait{Least: time.Second}, "c")
		if all := slices.Collect(q.All()); !slices.Equal(all, []string{"a", "b", "c", "late"}) || q.Len() != 4 {
			t.Errorf("the queue holds %q, and counts %d", all, q.Len())
		}
		for _, want := range []struct {
			after time.Duration
			items []string
		}{{time.Second, []string{"a", "b"}}, {time.Second, []string{"c"}}, {2 * time.Second, []string{"late"}}} {
			if got := takeDue(t, &q, 2); !slices.Equal(got, want.items) || time.Since(began) != want.after {
				t.Errorf("took %q after %v, want %+v", got, time.Since(began), want)
			}
		}
		if q.Len() != 0 || !q.Next().IsZero() {
			t.Errorf("%d items are left, due at %v", q.Len(), q.Next())
		}
	})
}

func TestAnEarlierItemEndsTheWaitForALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string]
		began := time.Now()
		q.Put(Wait{Least: time.Hour}, "late")
		time.AfterFunc(time.Second, func() { q.Put(Wait{}, "urgent") })
		if got := takeDue(t, &q, 9); !slices.Equal(got, []string{"urgent"}) || time.Since(began) != time.Second {
			t.Errorf("took %q after %v", got, time.Since(began))
		}
	})
}

func TestAGridGathersItemsAndNeverMakesOneEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[time.Time]
		wait := Wait{Least: time.Second, Grid: 100 * time.Millisecond}
		go func() {
			for range 1000 {
				q.Put(wait, time.Now())
				time.Sleep(time.Millisecond)
			}
		}()
		batches := 0
		for taken := 0; taken < 1000; batches++ {
			_ = q.Await(t.Context()) // which does not end
			q.Take(time.Now(), func(put time.Time) bool {
				if waited := time.Since(put); waited < wait.Least || waited >= wait.Least+wait.Grid {
					t.Errorf("an item waited %v", waited)
				}
				taken++
				return true
			})
		}
		if batches > 11 {
			t.Errorf("a second's items came in %d batches", batches)
		}
	})
}

func TestAwaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string]
		q.Put(Wait{Least: time.Hour}, "late")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := q.Await(ctx); err == nil {
			t.Error("Await reported an item that is not due")
		}
	})
}
