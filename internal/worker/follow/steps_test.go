package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const ms = time.Millisecond

// rig is one keyspace's track under a fake clock, with stand-ins for the log and the cache.
type rig struct {
	source.Log // of which only Await is called
	t          *testing.T
	track      *track
	began      time.Time

	budget *budget.Budget // which each Await and each load is paid from

	visibleAfter time.Duration // how long a commit takes to become visible
	cannotTell   bool          // the server cannot say when that is
	lockedFor    time.Duration // how long from the start the keys' locks are held
	// answer gives the outcome of a key's nth check, counted from 0. If it is nil, every key is refreshed.
	answer func(n int) outcome.Kind

	mu        sync.Mutex
	checks    map[string][]time.Duration // when each key was checked
	calls     int
	rechecked []bool // of each check
	loads     int    // of keys
	applied   []source.Update
	resyncs   []string
}

func items(t *testing.T, follow keyspace.Follow) *keyspace.Keyspace {
	keys, err := keyspace.ParseTemplate("item:<id>", false)
	if err != nil {
		t.Fatal(err)
	}
	return &keyspace.Keyspace{Label: "item", Keys: keys, Follow: &follow}
}

func withRig(t *testing.T, ks keyspace.Follow, test func(s *rig)) {
	synctest.Test(t, func(t *testing.T) {
		s := &rig{t: t, began: time.Now(), checks: map[string][]time.Duration{}, budget: budget.New(4, 200)}
		session := &session{Follower: New(Options{
			Spellings: func(*keyspace.Keyspace) func(string) []string { return func(string) []string { return nil } },
			Changes:   s, Cache: s, Resync: s.resync, CanJudgeValues: func(*keyspace.Keyspace) bool { return true }, Log: hclog.NewNullLogger(), Budget: s.budget,
		})}
		s.track = newTrack(session, items(t, ks), Record{})
		for i := range s.track.stations {
			go func() { _ = s.track.serve(t.Context(), &s.track.stations[i]) }()
		}
		test(s)
	})
}

func (s *rig) Await(ctx context.Context, _ source.Commit) (bool, error) {
	time.Sleep(s.visibleAfter - time.Since(s.began))
	return !s.cannotTell, s.query(ctx)
}

func (s *rig) query(ctx context.Context) error {
	return s.budget.Do(ctx, budget.Refresh, func(*budget.Ticket) error { return nil })
}

func (s *rig) Submit(ctx context.Context, w intent.Work) (_ outcome.Counts, err error) {
	checks := w.Checks
	if w.Updates == nil && slices.ContainsFunc(checks, func(c outcome.Check) bool { return c.Known == 0 }) {
		err = s.query(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	for i, c := range checks {
		checks[i].Kind, checks[i].Loaded, checks[i].Known = outcome.Refreshed, c.Known == 0 && w.Updates == nil, 2
		if checks[i].Loaded {
			s.loads++
		}
		if u, known := w.Updates[c.Key]; known {
			s.applied = append(s.applied, u)
		}
		if s.answer != nil {
			checks[i].Kind = s.answer(len(s.checks[c.Key]))
		}
		if checks[i].Kind == outcome.Failed {
			err = errors.New("the source is down")
		}
		s.checks[c.Key], s.rechecked = append(s.checks[c.Key], time.Since(s.began)), append(s.rechecked, c.Rechecked)
	}
	return outcome.Counts{}, err
}

func (s *rig) Locks(_ context.Context, _ *keyspace.Keyspace, keys []string) (map[string]time.Duration, error) {
	locks := map[string]time.Duration{}
	for _, key := range keys {
		if time.Since(s.began) < s.lockedFor {
			locks[key] = 10 * time.Second
		}
	}
	return locks, nil
}

func (s *rig) resync(_ context.Context, _ *keyspace.Keyspace, reason string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resyncs = append(s.resyncs, reason)
	return nil
}

func at(offset int) source.Position {
	return source.Position{File: "binlog.000001", Offset: uint64(offset)}
}

// commit hands over a change to one id, in a transaction that begins at an offset of the log.
func (s *rig) commit(offset int, id any) {
	s.track.take(source.Change{Commit: source.Commit{From: at(offset)}, IDs: []string{fmt.Sprint(id)}})
}

// wantChecks lets two minutes pass, and compares when a key was checked. Each wait may be rounded up to its grid.
func (s *rig) wantChecks(key string, waits ...time.Duration) {
	s.t.Helper()
	time.Sleep(2 * time.Minute)
	synctest.Wait()
	got, last := s.checks[key], time.Duration(0)
	right := len(got) == len(waits)
	for i := 0; right && i < len(got); i++ {
		right, last = got[i]-last >= waits[i] && got[i]-last <= waits[i]+100*ms, got[i]
	}
	if !right {
		s.t.Errorf("%s was checked at %v, want waits of %v", key, got, waits)
	}
	if pending := s.track.session.pending.Load(); pending != 0 {
		s.t.Errorf("%d bytes are still counted as pending", pending)
	}
}

func TestAChangedKeyIsCheckedOnceItsCommitIsVisibleAndTwiceMore(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.visibleAfter = 300 * ms
		s.commit(100, 1)
		s.wantChecks("item:1", 300*ms, time.Second, 4*time.Second)
	})
}

func TestAKeyIsDeletedBeforeItsCommitIsVisibleAndAgainAfter(t *testing.T) {
	withRig(t, keyspace.Follow{Delete: true}, func(s *rig) {
		s.visibleAfter = 300 * ms
		s.commit(100, 1)
		s.wantChecks("item:1", 0, 300*ms, time.Second, 4*time.Second)
	})
}

func TestACommitOfUnknownVisibilityGetsAnEarlyRecheck(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.cannotTell = true
		s.commit(100, 1)
		s.wantChecks("item:1", 0, 25*ms, time.Second, 4*time.Second)
	})
}

func TestALockedKeyIsCheckedAgainOnceItsLockHasGoneOrOutlivedItsTTL(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.lockedFor = 7 * time.Second
		s.commit(100, 1)
		s.wantChecks("item:1", 0, 7*time.Second, time.Second, 4*time.Second)
	})
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.lockedFor = time.Hour
		s.commit(100, 1)
		s.wantChecks("item:1", 0, 11*time.Second, time.Second, 4*time.Second)
	})
}

func TestAKeyWhoseRecheckIsRefusedBeginsAgain(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.answer = func(n int) outcome.Kind { return map[int]outcome.Kind{2: outcome.Changed}[n] }
		s.commit(100, 1)
		s.wantChecks("item:1", 0, time.Second, 4*time.Second, 0, time.Second, 4*time.Second)
		if want := []bool{false, true, true, true, true, true}; !slices.Equal(s.rechecked, want) { // or the gate would write over the app's new value
			t.Errorf("the checks were marked as after a recheck: %v", s.rechecked)
		}
	})
}

func TestChecksThatGoOnFailingGiveWayToOneResync(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.answer = func(int) outcome.Kind { return outcome.Failed }
		s.commit(100, 1)
		time.Sleep(time.Minute)
		synctest.Wait()
		tries := s.checks["item:1"]
		if last := tries[len(tries)-1]; len(tries) > 63 || last < patience || last > patience+time.Second {
			s.t.Errorf("%d tries, the last after %v", len(tries), last)
		}
		if len(s.resyncs) != 1 || !strings.Contains(s.resyncs[0], "the source is down") {
			s.t.Errorf("the resyncs are %q", s.resyncs)
		}
	})
}

func TestARowThatChangesAllTheTimeIsLoadedAFewTimesASecondAndAfterItsLastChange(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		for i := range 10_000 {
			s.commit(100+i, 1)
			time.Sleep(ms)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		checks := s.checks["item:1"]
		afterwards := slices.DeleteFunc(slices.Clone(checks), func(at time.Duration) bool { return at < 9999*ms })
		if len(checks) > 50 || len(afterwards) < 3 || afterwards[0] > 10*time.Second+2*reloadGap {
			s.t.Errorf("%d checks, of which these came after the last change: %v", len(checks), afterwards)
		}
	})
}

func TestChangesThatComeFasterThanTheBudgetShareTheirChecksAndLeaveHalfToOtherWork(t *testing.T) {
	for _, others := range []bool{false, true} {
		withRig(t, keyspace.Follow{}, func(s *rig) {
			var theirs atomic.Int64
			go func() {
				for others && s.query(s.t.Context()) == nil {
					theirs.Add(1)
				}
			}()
			for i := range 900 {
				s.commit(100+i, i)
				time.Sleep(ms)
			}
			time.Sleep(50 * ms)
			synctest.Wait()
			// A batch costs two of the 190 queries in this time, and a few more had been saved up.
			shared := others && s.calls <= 60 && theirs.Load() >= 80
			alone := !others && s.calls >= 85 && s.calls <= 100
			if len(s.checks) != 900 || !shared && !alone {
				s.t.Errorf("%d keys were checked in %d batches, beside %d other queries", len(s.checks), s.calls, theirs.Load())
			}
		})
	}
}

func TestThePositionPassesAChangeOnlyAfterItsLastRecheck(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.visibleAfter = time.Second
		read, ends := at(300), []logEnd{{Position: at(300), at: s.began}}
		want := func(after time.Duration, position, passed int) {
			s.t.Helper()
			time.Sleep(after - time.Since(s.began))
			synctest.Wait()
			if n := s.track.advance(read, ends); n != passed || s.track.snapshot().Position != at(position) {
				s.t.Errorf("after %v the position is %v, with %d ends passed; want %d and %d", after, s.track.snapshot().Position, n, position, passed)
			}
		}
		s.commit(100, 1)
		want(500*ms, 100, 0)
		want(1500*ms, 100, 1)
		s.commit(200, 2)
		want(5900*ms, 100, 1)
		want(6300*ms, 200, 1)
		want(7*time.Second, 300, 1)
	})
}

func TestANumberThatMayBeACounterWaitsForTheAppsOwnCount(t *testing.T) {
	withRig(t, keyspace.Follow{}, func(s *rig) {
		s.track.take(source.Change{IDs: []string{"1", "2"}, Transitions: map[string][]source.Transition{"1": {{Column: "stock", From: "100", To: "99"}}}})
		s.wantChecks("item:1", 0, 500*ms, time.Second, 4*time.Second)
		s.wantChecks("item:2", 0, time.Second, 4*time.Second)
	})
}
