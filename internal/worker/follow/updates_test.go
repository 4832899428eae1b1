package follow

import (
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// update hands over a change to item:1 from "a" to "b".
func (s *rig) update(commit source.Commit) {
	s.track.take(source.Change{Commit: commit, IDs: []string{"1"}, Updates: source.Updates{"1": {Before: "a", After: "b"}}})
}

func (s *rig) wantApplied(loads int, updates ...source.Update) {
	s.t.Helper()
	time.Sleep(time.Minute)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loads != loads || !slices.Equal(s.applied, updates) {
		s.t.Errorf("%d loads, and %v applied; want %d, and %v", s.loads, s.applied, loads, updates)
	}
}

func TestAnUpdateIsAppliedAtOnceAndCheckedWithNoLoad(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.visibleAfter = 100 * ms
		s.update(source.Commit{From: at(100)})
		s.wantChecks("item:1", 0, 100*ms, time.Second, 4*time.Second)
		s.wantApplied(0, source.Update{Before: "a", After: "b"})
	})
}

func TestAProvisionalUpdateWaitsUntilItIsVisibleAndIsLoadedIfThatTakesLong(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.visibleAfter = 150 * ms
		s.update(source.Commit{From: at(100), Provisional: true})
		s.wantChecks("item:1", 150*ms, 0, time.Second, 4*time.Second)
		s.wantApplied(0, source.Update{Before: "a", After: "b"})
	})
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.visibleAfter = time.Second
		s.update(source.Commit{From: at(100), Provisional: true})
		s.wantApplied(1)
	})
}

func TestAFollowerThatIsBehindAppliesNoUpdate(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.track.session.ends = []logEnd{{Position: at(200), seen: time.Now()}}
		s.update(source.Commit{From: at(100)})
		s.wantApplied(1)
	})
}

func TestMergedUpdatesAreChainedUnlessAChangeWithNoValuesComesLast(t *testing.T) {
	change := func(updates source.Updates) *batch {
		return &batch{checks: (&track{ks: items(t, keyspace.Follow{})}).checksOf("item", []string{"1"}, nil), updates: updates}
	}
	b := change(source.Updates{"item:1": {Before: "a", After: "b"}})
	b.merge(change(source.Updates{"item:1": {Before: "b", After: "c"}}))
	if got := b.updates["item:1"]; got != (source.Update{Before: "a", After: "c"}) {
		t.Errorf("two updates make %v", got)
	}
	if b.merge(change(nil)); len(b.updates) > 0 {
		t.Errorf("%v is left", b.updates)
	}
}
