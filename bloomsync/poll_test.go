package bloomsync

import (
	"context"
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

const textIDs = "SELECT CAST(id AS CHAR) AS id, name FROM product"

// failPolls runs two passes whose polls fail. The second records the failure of the first.
func (f *fixture) failPolls() {
	f.t.Helper()
	f.DB.Do("RENAME TABLE product TO away")
	defer f.DB.Do("RENAME TABLE away TO product")
	for range 2 {
		f.rested()
		if _, err := f.Tend(f.t.Context(), false); err == nil {
			f.t.Fatal("the poll did not fail")
		}
	}
}

var (
	current = Follower{Complete: true}
	behind  = Follower{Complete: true, Behind: "the follower is behind"}
)

// tendBeside runs a pass beside a follower in some state.
func (f *fixture) tendBeside(follower Follower) {
	f.t.Helper()
	f.opts.Follower = func(context.Context) (Follower, error) { return follower, nil }
	f.tend("")
}

// expectLacking checks the answer for an id that the filter lacks, and that a reader which knows only the
// seal refuses it only if that answer is Absent.
func (f *fixture) expectLacking(want filter.Answer, id int) {
	f.t.Helper()
	f.expect(want, id)
	if sealed := f.App.SIsMember(f.t.Context(), f.ks.Label.Added(), "").Val(); sealed != (want == filter.Absent) {
		f.t.Fatalf("product:%d is %v, and the set has the seal: %v", id, want, sealed)
	}
}

func TestPollsNeverMakeAFilterComplete(t *testing.T) {
	t.Parallel()
	for _, query := range []string{everyProduct, textIDs} {
		f := setUpOn(t, redisconn.Standalone, products(query, exact), 10)
		f.rebuild()
		f.expectLacking(filter.Unlikely, 0)
		f.insert(0)
		f.tend("")
		f.expectLacking(filter.Unlikely, 0)
		if s := f.state(); !s.Usable() || f.life() <= shortLife {
			t.Errorf("%s: the filter has %v to live, and the state %+v", query, f.life(), s)
		}
	}
}

func TestAFilterIsCompleteWhileItsFollowerIsCurrent(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	for _, room := range []string{"0", "1"} { // a full Redis changes nothing
		f.do("CONFIG", "SET", "maxmemory", room)
		for _, doubt := range []func(){
			func() { f.tendBeside(behind); f.expectReason(behind.Behind) },
			func() { f.tendBeside(Follower{}) }, // whose log does not show every row
			func() { f.pause(); f.expectReason("paused") },
			func() { f.Leave(t.Context()); f.expectReason("no daemon") },
		} {
			f.tendBeside(current)
			f.expectLacking(filter.Absent, 11)
			if life := f.life(); life > shortLife || !f.state().Usable() {
				t.Fatalf("the seal would outlast its daemon by %v, with the state %+v", life, f.state())
			}
			doubt()
			f.expectLacking(filter.Unlikely, 11)
		}
	}
}

func TestABuildLeavesASealOnlyWhereADaemonRuns(t *testing.T) {
	f := setUp(t, 10)
	f.do("SET", fleet.LeaderLease(f.ks.Label), "a daemon")
	f.rebuild()
	f.expectLacking(filter.Unlikely, 11)
	f.tendBeside(current)
	f.rebuild()
	f.expectLacking(filter.Absent, 11)
	if f.life() > shortLife {
		t.Errorf("the seal would outlast its daemon by %v", f.life())
	}

	f.do("DEL", fleet.LeaderLease(f.ks.Label))
	f.rebuild()
	f.expectLacking(filter.Unlikely, 11)
	if f.life() <= shortLife || f.state().Added != 0 {
		t.Errorf("the filter has %v to live, and the state %+v", f.life(), f.state())
	}
}

func TestAnAnnouncedFilterIsCompleteWhateverTheDaemonDoes(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, announced(everyProduct), 10)
	f.rebuild()
	f.expectLacking(filter.Absent, 11)
	f.insert(11)
	f.tend("")
	f.expect(filter.Maybe, 11)
	for _, trouble := range []func(){f.pause, f.failPolls, func() { f.tendBeside(behind) }, func() { f.Leave(t.Context()) }} {
		trouble()
		f.expectLacking(filter.Absent, 12)
		if f.life() <= shortLife {
			t.Errorf("the filter has %v to live", f.life())
		}
	}
}

func TestKeysAnnouncedDuringAPauseAreKept(t *testing.T) {
	t.Parallel()
	testenv.Topologies(t, func(t *testing.T, topology redisconn.Topology) {
		f := setUpOn(t, topology, products(everyProduct, exact), 10)
		f.rebuild()
		f.tend("")
		f.pause()
		if s := f.state(); !s.Unsure || s.Usable() || s.Added != 0 || f.life() <= shortLife {
			t.Errorf("the filter has %v to live, and the state %+v", f.life(), s)
		}
		f.announce(-1)
		f.tend("")
		f.expect(filter.Maybe, -1)
		f.expect(filter.Unlikely, -2)
	})
}

func TestAPausedFilterThatMayLackAKeyIsRebuilt(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(f *fixture){
		"the set is evicted, and an app adds to it": func(f *fixture) {
			f.do("DEL", f.ks.Label.Added())
			f.do("SADD", f.ks.Label.Added(), "product:-1")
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

func TestAnAppsFilterThatIsNotKeptUpSaysSo(t *testing.T) {
	f := setUpApp(t, 10)
	f.rebuild()
	f.failPolls()
	if s, err := f.loadState(t.Context()); err != nil || s.Usable() || !strings.Contains(s.Reason, "doesn't exist") {
		t.Errorf("got %+v (%v)", s, err)
	}
	f.tend("")
	f.tend("")
	if s, err := f.loadState(t.Context()); err != nil || !s.Usable() {
		t.Errorf("got %+v (%v)", s, err)
	}

	now := time.Now()
	for range 3 {
		f.rest.after(now, now.Add(time.Second), f.share())
	}
	_, err := f.Tend(t.Context(), false)
	testenv.Must(t, err)
	if s, err := f.loadState(t.Context()); err != nil || !strings.Contains(s.Reason, "an index") {
		t.Errorf("with slow polls: %+v (%v)", s, err)
	}
}
