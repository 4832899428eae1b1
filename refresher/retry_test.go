package refresher

import (
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
)

func (w *world) awaitRetries(want ...string) {
	w.t.Helper()
	var got []string
	testenv.Eventually(w.t, "retries", func() bool {
		got = nil
		for key := range w.retried.Range {
			got = append(got, key.(string))
		}
		return len(got) >= len(want)
	})
	if slices.Sort(got); !slices.Equal(got, want) {
		w.t.Errorf("%q are to be tried again, want %q", got, want)
	}
}

// At rest the next sweep is far off, so no due entry may be left to it unnoticed.
func TestADueEntryThatIsNotRefreshedIsTriedAgain(t *testing.T) {
	w := newWorld(t, logical)
	keys := append(keyRange(1, 4), "product:007")
	for _, key := range keys {
		w.set(key, envelope("{}", -time.Second), 0)
	}
	w.set(key(1)+":updating", "app", time.Minute)
	w.set(key(2)+":updating", "app", 0)
	w.duringLoad(func() { w.set(key(3), envelope("{}", -time.Minute), 0) })
	w.start()
	w.due(w.Keyspace, keys)
	w.awaitRetries("product:007", key(1), key(2), key(3))

	w.retried.Clear()
	w.due(w.Keyspace, []string{"product:007"}) // which is held back for a while
	w.awaitRetries("product:007")

	w.retried.Clear()
	w.DB.Do("DROP TABLE product")
	w.due(w.Keyspace, []string{key(3)})
	w.awaitRetries(key(3))
	if w.missed.Load() {
		t.Error("a sweep was asked for")
	}
}

func TestDueEntriesThatFindNoRoomAreLeftToASweep(t *testing.T) {
	w := newWorld(t, logical)
	w.due(w.Keyspace, keyRange(1, laneLimit+1))
	if !w.missed.Load() {
		t.Error("no sweep was asked for")
	}
}
