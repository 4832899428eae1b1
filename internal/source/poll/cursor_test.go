package poll

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"
)

type fakeRow struct {
	id   uint64
	mark string
}

// fakeTable implements rows.
type fakeTable struct {
	rows          []fakeRow
	changed       map[uint64]int
	read, queries int
	losses        int
}

func (f *fakeTable) commit(id uint64, at time.Time) {
	row := fakeRow{id, fmt.Sprint(at.UnixNano())}
	i, _ := slices.BinarySearchFunc(f.rows, row, func(a, b fakeRow) int { return cmp.Or(cmp.Compare(a.mark, b.mark), cmp.Compare(a.id, b.id)) })
	f.rows = slices.Insert(f.rows, i, row)
}

func (f *fakeTable) isCoarse(string) bool { return false }
func (f *fakeTable) isOld(string) bool    { return false }
func (f *fakeTable) lost(string)          { f.losses++ }

func (f *fakeTable) highest(without int) (string, error) {
	if without >= len(f.rows) {
		return "", nil
	}
	return f.rows[len(f.rows)-1-without].mark, nil
}

func (f *fakeTable) between(above, upTo string, isNew func(uint64, string) bool) error {
	f.queries++
	n := 0
	for _, row := range f.rows {
		if row.mark <= above || upTo != "" && row.mark > upTo {
			continue
		}
		if n, f.read = n+1, f.read+1; n > maxRows {
			return errTooMany
		}
		if isNew(row.id, row.mark) {
			f.changed[row.id]++
		}
	}
	return nil
}

func started(t *testing.T) (*fakeTable, *cursor, time.Time) {
	f, c, now := &fakeTable{changed: map[uint64]int{}}, &cursor{}, time.Unix(2e9, 0)
	f.commit(0, now)
	if err := c.poll(f, now); err != nil {
		t.Fatal(err)
	}
	return f, c, now
}

func TestALateCommitIsFoundOnceAndSoonAfterItsLateness(t *testing.T) {
	const lateID, polls = 1 << 40, 4500
	for _, lateness := range []time.Duration{0, time.Second, 7 * time.Second, time.Minute, 10 * time.Minute} {
		f, c, now := started(t)
		stamped := now.Add(time.Minute + time.Millisecond)
		var committed, found time.Time
		for id := uint64(1); id <= polls; id++ {
			now = now.Add(every)
			if f.commit(id, now); committed.IsZero() && now.After(stamped.Add(lateness)) {
				committed = now
				f.commit(lateID, stamped)
			}
			if _ = c.poll(f, now); found.IsZero() && f.changed[lateID] > 0 {
				found = now
			}
		}
		if found.IsZero() || found.Sub(committed) > 7*lateness {
			t.Errorf("a commit that was %v late was found after %v", lateness, found.Sub(committed))
		}
		for id, times := range f.changed {
			if times != 1 {
				t.Fatalf("row %d was named %d times", id, times)
			}
		}
		if len(f.changed) != polls+1 || f.read > (len(rereadAges)+1)*(polls+1) || f.queries > 4*polls {
			t.Errorf("%d rows were named, with %d read in %d queries", len(f.changed), f.read, f.queries)
		}
	}
}

func TestAtRestAPollReadsNoRowAndKeepsNone(t *testing.T) {
	f, c, now := started(t)
	f.commit(1, now.Add(time.Second))
	for end := now.Add(20 * time.Minute); now.Before(end); now = now.Add(every) {
		_ = c.poll(f, now)
	}
	f.read, f.queries = 0, 0
	if _ = c.poll(f, now); f.read != 0 || f.queries != 1 || len(c.passed) != 0 {
		t.Errorf("it read %d rows in %d queries, and keeps %d spans", f.read, f.queries, len(c.passed))
	}
}

func TestTooManyRowsAreOneResyncAndAreNotReadAgain(t *testing.T) {
	f, c, now := started(t)
	for id := range uint64(maxRows + 1) {
		f.commit(id+1, now.Add(time.Second))
	}
	for range 100 {
		now = now.Add(every)
		_ = c.poll(f, now)
	}
	f.commit(1<<40, now)
	if _ = c.poll(f, now); f.losses != 1 || f.read > maxRows+10 || f.changed[1<<40] != 1 {
		t.Errorf("%d resyncs, %d rows read, and the next change named %d times", f.losses, f.read, f.changed[1<<40])
	}
}

func TestATransactionThatIsOpenAtTheStartIsFound(t *testing.T) {
	const lateID = 1 << 40
	for _, rows := range []int{2, 3 * lookBack} {
		f, c, now := &fakeTable{changed: map[uint64]int{}}, &cursor{}, time.Unix(2e9, 0)
		for id := range rows {
			f.commit(uint64(id), now.Add(-time.Duration(id)*time.Second))
		}
		_ = c.poll(f, now)
		f.commit(lateID, now.Add(-time.Minute))
		for end := now.Add(20 * time.Minute); now.Before(end); now = now.Add(every) {
			_ = c.poll(f, now)
		}
		if len(f.changed) != 1 || f.changed[lateID] != 1 || f.read > len(rereadAges)*lookBack {
			t.Errorf("of %d rows, %d were named and %d read, and the late one was named %d times", rows, len(f.changed), f.read, f.changed[lateID])
		}
	}
}
