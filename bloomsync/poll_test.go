package bloomsync

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func announced(query string) string {
	return strings.Replace(products(query, exact), "bloom { false_positive_rate = 1e-09 }", "bloom {\nfalse_positive_rate = 1e-09\nannounced = true\n}", 1)
}

func (f *fixture) pause() {
	f.t.Helper()
	_, err := f.Tend(f.t.Context(), true)
	testenv.Must(f.t, err)
}

// failPoll runs a pass whose poll fails, some time after the last good one.
func (f *fixture) failPoll(after time.Duration) {
	f.t.Helper()
	f.DB.Do("RENAME TABLE product TO away")
	defer f.DB.Do("RENAME TABLE away TO product")
	f.rested()
	f.polled = time.Now().Add(-after)
	if _, err := f.Tend(f.t.Context(), false); err == nil {
		f.t.Fatal("the poll did not fail")
	}
}

func TestOneFailedPollLeavesTheFilterInUse(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.failPoll(-time.Hour) // however slow the machine
	f.expect(filter.Absent, 11)
	f.failPoll(behindAfter)
	f.expect(filter.Unfiltered, 11)
}

func TestAPollThatHangsSuspendsTheFilter(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.AfterQuery(func() {
		f.await(filter.Unfiltered, 11)
		f.expectReason("still waiting")
	})
	f.tend("")
}

func TestKeysAnnouncedDuringASuspensionAreKept(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		f := setUpOn(t, topology, products(everyProduct, exact), 10)
		f.rebuild()
		f.tend("")
		f.pause()
		if s := f.state(); !s.Suspended || s.Added != 0 || f.life() <= shortLife {
			t.Errorf("the filter has %v to live, and the state %+v", f.life(), s)
		}
		f.announce(-1)
		f.tend("")
		f.expect(filter.Maybe, -1)
		f.expect(filter.Absent, -2)
	})
}

func TestASuspendedFilterThatMayLackAKeyIsRebuilt(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(f *fixture){
		"the set is evicted, and an app adds to it": func(f *fixture) {
			f.do("DEL", f.ks.Label.Added())
			f.do("SADD", f.ks.Label.Added(), "product:-1")
		},
		"a build sets a floor where there was none, and fails": func(f *fixture) {
			f.do("HDEL", filter.InfoKey(f.ks.Label), "floor")
			f.do("SET", f.ks.Label.Key("lease:bloom"), "token")
			testenv.Must(f.t, f.step(f.t.Context(), "begin", f.ks.Label.Key("staging"), "token", 500).Err())
			f.do("DEL", f.ks.Label.Key("lease:bloom"))
		},
		"Redis restarts from a snapshot": func(f *fixture) {
			f.do("SAVE")
			f.Nodes[0].Kill()
			testenv.Must(f.t, f.Nodes[0].Restart())
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 10)
			f.rebuild()
			f.pause()
			lose(f)
			if reason, err := f.Tend(t.Context(), false); reason == "" {
				t.Errorf("no rebuild was asked for (%v)", err)
			}
			f.expect(filter.Unfiltered, 11)
		})
	}
}

func TestABuildEndsASuspensionOnlyWhereNoDaemonRuns(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.pause()
	f.do("SET", fleet.LeaderLease(f.ks.Label), "a daemon")
	f.rebuild()
	f.expect(filter.Unfiltered, 11)
	f.tend("")
	f.expect(filter.Absent, 11)

	f.Leave(t.Context())
	f.do("DEL", fleet.LeaderLease(f.ks.Label))
	f.rebuild()
	f.expect(filter.Absent, 11)
	if f.life() <= shortLife || f.state().Added != 0 {
		t.Errorf("the filter has %v to live, and the state %+v", f.life(), f.state())
	}
}

func TestAFullRedisStillSuspendsAndResumes(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.do("CONFIG", "SET", "maxmemory", 1)
	f.pause()
	f.expect(filter.Unfiltered, 11)
	f.tend("")
	f.expect(filter.Absent, 11)
}

func TestAnAnnouncedFilterKeepsItsHour(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, announced(everyProduct), 10)
	f.rebuild()
	f.insert(11)
	f.tend("")
	f.pause()
	f.failPoll(time.Minute)
	f.Leave(t.Context())
	f.expect(filter.Maybe, 11)
	f.expect(filter.Absent, 12)
	if f.life() <= shortLife {
		t.Errorf("the filter has %v to live", f.life())
	}
}

func TestAnAppsFilterThatIsNotKeptUpSaysSo(t *testing.T) {
	f := setUpApp(t, 10)
	f.rebuild()
	f.failPoll(behindAfter)
	if s, err := f.loadState(t.Context()); err != nil || s.Usable() || !strings.Contains(s.Reason, "doesn't exist") {
		t.Errorf("got %+v (%v)", s, err)
	}
	f.tend("")
	if s, err := f.loadState(t.Context()); err != nil || !s.Usable() {
		t.Errorf("got %+v (%v)", s, err)
	}
}

func TestPollsThatAreTooSlowSuspendTheFilter(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	now := time.Now()
	for range 3 {
		f.rest.after(now, now.Add(time.Second), f.share())
	}
	_, err := f.Tend(t.Context(), false)
	testenv.Must(t, err)
	f.expectReason("an index")
	f.tend("")
	f.expect(filter.Absent, 11)
}

func TestOnlyTheHighestRangesWithGapsAreKept(t *testing.T) {
	var g gaps
	note := func(ids ...string) {
		for _, id := range ids {
			g.note([]byte(id))
		}
	}
	note("-5", "0", "1", "2", "4", "5", "4", "9")
	if want := []idRange{{After: 2, Last: 9, IDs: 3}}; !slices.Equal(g.Ranges, want) {
		t.Errorf("got %v", g.Ranges)
	}
	for i := range 20 * pageIDs {
		note(strconv.Itoa(100 + 2*i))
	}
	note("18446744073709551615", "18446744073709551616")
	if len(g.Ranges) != maxRanges || g.Ranges[maxRanges-1].Last != 1<<64-1 {
		t.Errorf("got %v", g.Ranges)
	}
}
