package scanner

import (
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

func TestTimersPassToTheKeyspaceOfTheSameName(t *testing.T) {
	scanner := func(ttl time.Duration, labels ...keyfmt.Label) (*Scanner, keyspace.Set) {
		var set keyspace.Set
		for _, label := range labels {
			set = append(set, &keyspace.Keyspace{Label: label, Timing: keyspace.Timing{TTL: ttl}})
		}
		return &Scanner{opts: Options{Keyspaces: set}, timers: newTimers(set)}, set
	}
	old, was := scanner(time.Hour, "removed", "kept")
	heir, is := scanner(2*time.Second, "kept", "added")
	at := time.Unix(1_800_000_000, 0)
	old.timers.set(was[0], "removed:1", at)
	old.timers.set(was[1], "kept:1", at)

	heir.Inherit(old)
	early := heir.timers.fire(is[0], at.Add(-2*slotOf(was[1])))
	due := heir.timers.fire(is[0], at)
	if len(early) > 0 || !slices.Equal(due, []string{"kept:1"}) || heir.Timers() != 0 {
		t.Errorf("%q fired early and %q in time, and %d are left", early, due, heir.Timers())
	}
}
