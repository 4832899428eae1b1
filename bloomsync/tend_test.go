package bloomsync

import (
	"slices"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func (f *fixture) floor() string {
	rec, err := f.loadRecord(f.t.Context())
	testenv.Must(f.t, err)
	return rec.Floor
}

func TestLateCommitsAreCaughtAcrossBuildsAndRestarts(t *testing.T) {
	f := setUp(t, 10)
	f.insert(12)
	f.rebuild()
	f.insert(11, 15) // 11 was in flight during the first build
	f.tend("")
	f.expect(filter.Maybe, 11, 15)
	f.rebuild()
	f.insert(14, 16)
	f.restart()
	f.tend("")
	f.expect(filter.Maybe, 14, 15, 16)
	f.expect(filter.Unlikely, 13, 17)
}

func TestRowsInsertedDuringTheFirstBuildAreFollowed(t *testing.T) {
	f := setUp(t, 10)
	f.tend("not been built")
	queries := 0
	f.AfterQuery(func() {
		if queries++; queries == 6 { // the layout, the plan, the floor, two for the count, and the ids
			f.insert(11)
			f.tend("")
			f.insert(12)
		}
	})
	if b := f.rebuild(); b.IDs != 10 {
		t.Fatalf("the build met the new rows: %v", b)
	}
	f.expect(filter.Maybe, 11)
	f.tend("")
	f.expect(filter.Maybe, 12)
}

func TestAFailedBuildLeavesThePollWhereItWas(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.insert(11)
	l := f.lease()
	f.afterWalk(func(int) { l.Release() })
	if _, err := f.Rebuild(t.Context(), l); err == nil {
		t.Fatal("the build did not fail")
	}
	f.tend("")
	f.expect(filter.Maybe, 11)
}

func TestTheFloorWaitsBelowAGapForAWhile(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	expectFloor := func(want string) {
		t.Helper()
		if f.tend(""); f.floor() != want {
			t.Fatalf("the floor is %s, want %s", f.floor(), want)
		}
	}
	f.insert(11, 13, 14, 20)
	expectFloor("11")
	f.seen["13"] = time.Now().Add(-gapWait)
	expectFloor("14")
	f.DB.Do("INSERT INTO product SELECT 100 + 2*(a.id + 10*b.id + 100*c.id + 1000*d.id), '' FROM product a, product b, product c, product d" +
		" WHERE GREATEST(a.id, b.id, c.id, d.id) <= 10")
	expectFloor("20")
}

func TestMoreNewIDsThanThePollCanFollowUnsealTheFilter(t *testing.T) {
	f := setUp(t, 250)
	f.rebuild()
	f.DB.Do("INSERT INTO product SELECT 250*a.id + b.id, '' FROM product a, product b")
	f.tend("more new ids")
	f.expect(filter.Unfiltered, 251)
	f.rebuild()
	f.tend("")
	f.expect(filter.Maybe, 251, 62_750)
}

func TestALostFilterIsWantedBack(t *testing.T) {
	t.Parallel()
	for part, reason := range map[string]string{"bloom": "bitmap was lost", "bloom:added": "added keys was lost", "bloom:info": "not been built"} {
		t.Run(part, func(t *testing.T) {
			f := setUp(t, 10)
			f.rebuild()
			f.tend("")
			f.do("DEL", f.ks.Label.Key(part))
			f.insert(11)
			f.tend(reason)
			f.expect(filter.Unfiltered, 1, 11, 12)
			f.rebuild()
			f.expect(filter.Maybe, 1, 11)
			f.expect(filter.Unlikely, 12)
		})
	}
}

func TestARestartedRedisIsUnsealedWithoutMySQL(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.do("SAVE")
	f.announce(-1)
	f.Nodes[0].Kill()
	testenv.Must(t, f.Nodes[0].Restart())
	f.expect(filter.Unlikely, -1)
	f.MySQL.Budget().SetPaused(true)
	f.tend("restarted or failed over")
	f.expect(filter.Unfiltered, -1)
}

func TestAnotherQueryUnsealsTheFilter(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.reconfigure(everyProduct+" WHERE id < 3", exact)
	f.tend("query or the key changed")
	f.expect(filter.Unfiltered, 1)
	f.rebuild() // the old query's count is no cause for doubt
	f.expect(filter.Unlikely, 3)
}

func TestAPollThatStaysSlowRests(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	now := time.Now()
	for i, step := range []struct{ took, want time.Duration }{
		{time.Second, 0}, {time.Second, 0}, {time.Second, 20 * time.Second},
		{time.Millisecond, 20 * time.Millisecond},
		{5 * time.Second, 20 * time.Millisecond}, {5 * time.Second, 20 * time.Millisecond}, {5 * time.Second, longestRest},
	} {
		f.rest.after(now, now.Add(step.took), f.share())
		if got := f.rest.pause; got != step.want {
			t.Errorf("query %d: a rest of %v, want %v", i, got, step.want)
		}
	}
	f.AfterQuery(func() { t.Error("MySQL was asked during the rest") })
	if _, err := f.Tend(t.Context(), false); err != nil {
		t.Error(err)
	}
}

func TestAnnouncedTextIDsNeedNoPoll(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, announced(textIDs), 10)
	f.rebuild()
	f.do("EXPIRE", f.ks.Label.Bloom(), 600)
	f.AfterQuery(func() { t.Error("MySQL was asked") })
	if f.tend(""); f.App.TTL(t.Context(), f.ks.Label.Bloom()).Val() <= 10*time.Minute {
		t.Error("the filter was not renewed")
	}
	f.expect(filter.Maybe, span(1, 10)...)
}

func TestALargeAddedSetIsFoldedIn(t *testing.T) {
	f := setUp(t, 10)
	f.rebuild()
	f.announce(span(2, largeAddedMin)...)
	f.tend("")
	f.announce(1)
	l := f.lease()
	f.tend("") // a build is running
	l.Release()
	f.tend("20000 keys were added")
	if f.rebuild(); f.state().Added != 0 {
		t.Errorf("got %+v", f.state())
	}
	f.expect(filter.Maybe, 11, largeAddedMin)
}

func TestRequestsThatDoNotHelpSlowDown(t *testing.T) {
	p := newPace()
	var asked []int
	start := time.Now()
	for second := range 1200 {
		if now := start.Add(time.Duration(second) * time.Second); !p.Waiting(now) {
			p.asked(now)
			asked = append(asked, second)
		}
	}
	if want := []int{0, 2, 6, 14, 30, 62, 126, 254, 510, 810, 1110}; !slices.Equal(asked, want) {
		t.Errorf("asked at %v, want %v", asked, want)
	}
	now := start.Add(time.Hour)
	if p.asked(now); p.Left(now) != shortestGap {
		t.Errorf("after a calm the gap is %v", p.Left(now))
	}
}

func TestALowerTargetIsDrift(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, products(everyProduct, 0.01), 20_000)
	f.rebuild()
	f.tend("")
	f.reconfigure(everyProduct, 0.001)
	f.tend("against a target of 0.1%")
	f.pace = newPace()
	f.tend("")
}

func TestAnObservedRateEarnsOneRebuildUntilItRecovers(t *testing.T) {
	t.Parallel()
	f := setUpOn(t, redisconn.Standalone, products(everyProduct, 0.01), 10)
	f.rebuild()
	observe := func(falsePositives, rejections int64, want string) {
		t.Helper()
		f.pace, f.drift.asked = newPace(), time.Time{} // as if much later
		f.Observe(falsePositives, rejections)
		f.tend(want)
	}
	observe(120, 9880, "")
	observe(500, 500, "") // too few to judge
	observe(0, 9000, "rate is 5%")
	f.rebuild()
	f.tend("")
	observe(9000, 1000, "") // rebuilding was not the cure
	observe(100, 9900, "")
	observe(1000, 9000, "rate is 10%")
}
