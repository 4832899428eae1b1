package timers

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

var start = time.Unix(1798218220, 0)

func scheduler(t *testing.T, ttl time.Duration, labels ...keyspace.Label) (*Scheduler, keyspace.Set) {
	var set keyspace.Set
	for _, label := range labels {
		keys, err := keyspace.ParseTemplate(string(label)+":<id>", false)
		if err != nil {
			t.Fatal(err)
		}
		set = append(set, &keyspace.Keyspace{Label: label, Keys: keys, Timing: keyspace.Timing{TTL: ttl}})
	}
	return New(nil, set, func(*keyspace.Keyspace) { t.Error("a timer was dropped") }), set
}

func (s *Scheduler) fire(ks *keyspace.Keyspace, now time.Time) []string {
	return slices.Concat(slices.Collect(s.wheels[ks].fire(now, ks.Key))...)
}

func TestTimersPassToTheKeyspaceOfTheSameName(t *testing.T) {
	old, was := scheduler(t, time.Hour, "removed", "kept")
	next, is := scheduler(t, 2*time.Second, "kept", "added")
	at := start.Add(time.Minute)
	old.set(was[0], "removed:1", at, start)
	old.set(was[1], "kept:1", at, start)

	next.Inherit(old, start)
	early := next.fire(is[0], at.Add(-2*old.wheels[was[1]].step))
	due := next.fire(is[0], at)
	if len(early) > 0 || !slices.Equal(due, []string{"kept:1"}) || next.Len() != 0 {
		t.Errorf("%q fired early and %q in time, and %d are left", early, due, next.Len())
	}
}

func TestTimersFireEarliestFirstAndNeverLate(t *testing.T) {
	s, set := scheduler(t, time.Hour, "k")
	for _, minutes := range []int{2, 3, 1, 2} {
		s.set(set[0], "k:"+strconv.Itoa(minutes), start.Add(time.Duration(minutes)*time.Minute), start)
	}
	if keys := s.fire(set[0], start.Add(time.Minute-s.wheels[set[0]].step)); len(keys) > 0 {
		t.Errorf("%v fired a whole slot early", keys)
	}
	now := start.Add(2 * time.Minute)
	if keys := s.fire(set[0], now); !slices.Equal(keys, []string{"k:1", "k:2"}) || s.Len() != 1 {
		t.Errorf("%v fired, and %d are left", keys, s.Len())
	}
	s.set(set[0], "k:past", time.Unix(0, 0), now)
	if keys := s.fire(set[0], now); !slices.Equal(keys, []string{"k:past"}) {
		t.Errorf("of a timer that was set too late, %v fired", keys)
	}
}

func TestAnyIDComesBackOnceAsItWas(t *testing.T) {
	ids := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-+]?[0-9_]{1,21}`), rapid.Just("9223372036854775808"), rapid.StringN(60, 300, -1))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(ids).Draw(t, "ids")
		var set idSet
		for _, id := range slices.Concat(want, want) {
			set.add(id)
		}
		set.compact()
		slices.Sort(want)
		var got []string
		set.take(set.count, func(id string) { got = append(got, id) })
		if slices.Sort(got); !slices.Equal(got, slices.Compact(want)) || len(set.packed) > 0 {
			t.Fatalf("got %q, and %d bytes are left", got, len(set.packed))
		}
	})
}

func TestSweepAfterSweepNeedsNoMoreRoom(t *testing.T) {
	s, set := scheduler(t, time.Hour, "k")
	var first int64
	for sweep := range 20 {
		for id := range 3000 {
			s.set(set[0], fmt.Sprint("k:", id), start.Add(time.Duration(id)*time.Millisecond), start)
		}
		if sweep == 0 {
			first = s.used.bytes.Load()
		}
	}
	if used := s.used.bytes.Load(); used > first*3/2 {
		t.Errorf("%d bytes have grown to %d", first, used)
	}
	if n := len(s.fire(set[0], start.Add(time.Minute))); n != 3000 || s.used.bytes.Load() != 0 || s.Len() != 0 {
		t.Errorf("%d fired, which left %d timers in %d bytes", n, s.Len(), s.used.bytes.Load())
	}
}

func TestWithoutRoomTheFurthestTimersGoAndReachSaysSo(t *testing.T) {
	s, set := scheduler(t, time.Hour, "k")
	s.room = 20_000
	const n = 1000
	for i := range n {
		minutes := i * 7 % n
		s.set(set[0], fmt.Sprint("k:", minutes), start.Add(time.Duration(minutes)*time.Minute), start)
	}
	reach := s.Reach()
	if s.Extend(); reach < time.Hour || reach >= n*time.Minute || s.Reach() != reach {
		t.Fatalf("the reach is %v, and %v once extended with no room", reach, s.Reach())
	}
	if got, want := len(s.fire(set[0], start.Add(reach))), int(reach/time.Minute)+1; got < want || s.Len() > 0 {
		t.Errorf("%d timers were within reach, want %d; %d were beyond it", got, want, s.Len())
	}
	if s.Extend(); s.Reach() != 2*reach {
		t.Errorf("with room again, the reach is %v", s.Reach())
	}
}

func TestTimersThatAreAllAtHandAndFindNoRoomAreCounted(t *testing.T) {
	s, set := scheduler(t, time.Hour, "k")
	dropped := 0
	s.room, s.dropped = 1000, func(*keyspace.Keyspace) { dropped++ }
	for id := range 2000 {
		s.set(set[0], fmt.Sprint("k:", id), start.Add(time.Second), start)
	}
	if dropped == 0 || dropped+s.Len() != 2000 {
		t.Errorf("%d dropped, with %d timers", dropped, s.Len())
	}
}

func TestRetriesOfOneKeyMergeAndThoseOfManyAreSpread(t *testing.T) {
	w := newWheel(time.Second, &usage{})
	turns := map[time.Time]bool{}
	for id := range 1000 {
		key := strconv.Itoa(id)
		turn := w.turnOf(key, 20*time.Second, start)
		if wait := turn.Sub(start); wait <= 0 || wait > 20*time.Second {
			t.Fatalf("%s waits %v", key, wait)
		}
		if again := w.turnOf(key, 5*time.Second, turn.Add(-time.Millisecond)); !again.Equal(turn) {
			t.Fatalf("%s has turns at %v and %v", key, turn, again)
		}
		turns[turn] = true
	}
	if len(turns) < 10 {
		t.Errorf("all share %d turns", len(turns))
	}
}

func TestTheKeysOfASlotAreSpreadOverIt(t *testing.T) {
	s, set := scheduler(t, time.Hour, "k")
	for id := range 1000 {
		s.set(set[0], fmt.Sprint("k:", id), start, start)
	}
	var sizes []int
	for now := start.Add(time.Millisecond); s.Len() > 0; now = now.Add(portionEvery) {
		sizes = append(sizes, len(s.fire(set[0], now)))
	}
	if !slices.Equal(sizes, slices.Repeat([]int{100}, 10)) {
		t.Errorf("the portions were %v", sizes)
	}
}
