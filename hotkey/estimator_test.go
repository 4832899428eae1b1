package hotkey

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
)

// simulation is one keyspace's traffic on a clock of its own, with a window each second.
type simulation struct {
	*traffic
	now time.Time
}

func simulate() *simulation {
	now := time.Unix(1798218220, 0)
	return &simulation{newTraffic(&keyspace.Hotkey{MinQPS: 100, MaxKeys: 1000}, now), now}
}

func (s *simulation) windows(n int, reads counts, open time.Duration) {
	for range n {
		s.now = s.now.Add(time.Second)
		s.observe(s.now, reads, open)
	}
}

func (s *simulation) judge(coolDown time.Duration, hot map[string]hotset.Member) verdict {
	return judge(s.traffic, coolDown, hotset.Snapshot{Hot: hot}, s.now, func(string) bool { return true })
}

func TestAKeyRead1000TimesASecondIsPromotedWithinTwoSeconds(t *testing.T) {
	// The reads begin too late for one window; the next finds the key, and the next Keep promotes it.
	if worst := monitor.WindowTime + monitor.MaxGap + monitor.WindowTime + keepEvery; worst >= 2*time.Second {
		t.Errorf("promotion can take %v", worst)
	}
	for range 10_000 {
		if gap := Gap(); gap < monitor.MinGap || gap > monitor.MaxGap {
			t.Fatalf("a gap of %v", gap)
		}
	}
	// One window is enough, also when 100,000 commands a second cut it short, and after a long quiet.
	for _, open := range []time.Duration{monitor.WindowTime, monitor.WindowCommands * time.Second / 100_000} {
		s := simulate()
		s.windows(600, nil, monitor.WindowTime)
		s.windows(1, counts{"k": 1000 * open.Seconds()}, open)
		if rate := s.proven()["k"]; rate < 100 {
			t.Errorf("after a window of %v the proven rate is %v", open, rate)
		}
	}
}

func TestAFewReadsInAShortWindowProveNothing(t *testing.T) {
	s := simulate()
	s.windows(1, counts{"k": minReads - 1}, 50*time.Microsecond)
	if proven := s.proven(); len(proven) > 0 {
		t.Errorf("proven: %v", proven)
	}
}

func TestEvidenceAddsUpOverWindows(t *testing.T) {
	s, reads := simulate(), counts{"above": 3, "below": 1.9}
	if s.windows(3, reads, 20*time.Millisecond); len(s.proven()) > 0 {
		t.Errorf("proven too soon: %v", s.proven())
	}
	s.windows(60, reads, 20*time.Millisecond)
	if proven := s.proven(); len(proven) != 1 || math.Abs(proven["above"]-150) > 0.01 {
		t.Errorf("proven: %v, want above at 150", proven)
	}
}

func TestARateHalvesInAHalfLifeAndEndsWithItsSource(t *testing.T) {
	s := simulate()
	s.windows(300, counts{"k": 100}, 100*time.Millisecond)
	if s.windows(10, nil, 100*time.Millisecond); math.Abs(s.rate("k")-500) > 1 {
		t.Errorf("rate %v, want 500", s.rate("k"))
	}
	if s.windows(1, nil, 0); s.rate("k") != 0 {
		t.Errorf("rate %v with no window, want 0", s.rate("k"))
	}
}

func TestARateIsTheHigherOfTheTwoSources(t *testing.T) {
	s := simulate()
	for range 200 {
		s.report("local", 900)
		s.report("both", 200)
		s.windows(1, counts{"local": 1, "both": 30}, 100*time.Millisecond)
	}
	if local, both := s.rate("local"), s.rate("both"); math.Abs(local-900) > 1 || math.Abs(both-300) > 1 {
		t.Errorf("rates %v and %v, want 900 and 300", local, both)
	}
}

func TestTwoReportsInOneGapDoNotDoubleARate(t *testing.T) {
	s := simulate()
	s.report("k", 90)
	s.report("k", 90)
	if s.windows(1, nil, 0); len(s.proven()) > 0 {
		t.Errorf("proven: %v", s.proven())
	}
}

func TestAFloodOfDistinctKeysIsBoundedAndHidesNoHotKey(t *testing.T) {
	s, flood := simulate(), counts{"seen": 100}
	s.report("reported", 1000)
	for i := range 5 * candidates / 2 {
		flood[strconv.Itoa(i)] = 1
		s.report(strconv.Itoa(i), 1)
	}
	limit := s.reports.limit
	if len(s.pending) > 2*limit {
		t.Errorf("%d reports are pending", len(s.pending))
	}
	if s.windows(1, flood, monitor.WindowTime); len(s.monitor.reads) > limit || len(s.reports.reads) > limit {
		t.Errorf("%d and %d keys are tracked", len(s.monitor.reads), len(s.reports.reads))
	}
	if got := slices.Sorted(maps.Keys(s.proven())); !slices.Equal(got, []string{"reported", "seen"}) {
		t.Errorf("proven: %q", got)
	}
}

func TestAHotKeyStaysAtHalfTheThresholdAndCoolsBelowIt(t *testing.T) {
	const coolDown = 10 * time.Minute
	s, writes := simulate(), 0
	start := s.now
	hot := map[string]hotset.Member{"half": {Until: start.Add(coolDown)}, "less": {Until: start.Add(coolDown)}}
	for range 3600 {
		s.windows(1, counts{"half": 5.1, "less": 4.9}, 100*time.Millisecond)
		v := s.judge(coolDown, hot)
		for _, key := range v.extended {
			hot[key], writes = hotset.Member{Until: v.until}, writes+1
		}
		if left := hot["half"].Until.Sub(s.now); left < coolDown {
			t.Fatalf("the key would cool in %v", left)
		}
	}
	if writes > 60 || !hot["less"].Until.Equal(start.Add(coolDown)) {
		t.Errorf("%d writes in an hour; the record is %v", writes, hot)
	}
}

func TestAStartLowersNoRateUntilItHasSeenEnough(t *testing.T) {
	s := simulate()
	hot := map[string]hotset.Member{"k": {Until: s.now.Add(time.Hour), Rate: 500}}
	if s.windows(1, nil, monitor.WindowTime); len(s.judge(time.Minute, hot).rerated) > 0 {
		t.Error("one window lowered the rate")
	}
	s.windows(10, nil, monitor.WindowTime)
	if got := s.judge(time.Minute, hot).rerated; !slices.Equal(got, []hotset.Rate{{Key: "k"}}) {
		t.Errorf("rerated: %v", got)
	}
}
