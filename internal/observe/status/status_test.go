package status

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hitrate"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

func TestRatesAreRecentAndTheRecordIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewActivity()
		for i := range 1000 {
			if a.Query("product", 0, nil); i >= 995 {
				a.Batch("product", outcome.Counts{outcome.Refreshed: 100, outcome.Changed: 7}, nil)
				a.Apps(hitrate.Counts{Hits: 60, Misses: 20})
			}
			time.Sleep(Step)
			a.Turn()
		}
		r := a.Rates()
		if got := fmt.Sprintln(display.Rate(r.AllRefreshes()), display.Rate(r.Queries), display.Percent(*r.HitRate()), len(a.Slices())); got != "50 0.5 75% 150\n" {
			t.Errorf("got %s", got)
		}
	})
}

func TestEachProblemHasItsThreshold(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	usable := func(rate float64) *Filter {
		return &Filter{filter.State{Present: true, Sealed: true, FalsePositiveRate: rate}, 0.01}
	}
	peak := func(n int) *keystats.Stats {
		return &keystats.Stats{Plain: 1_000_000, PeakExpiries: n, PeakAt: now.Unix() + 90}
	}
	slot := func(ago time.Duration) []Job { return []Job{{Kind: jobs.Prewarm, Next: now.Add(-ago)}} }
	for want, pair := range map[string][2]Keyspace{ // well, and not
		"1 entry is overdue, by up to 1m 1s": {
			{Stats: &keystats.Stats{Overdue: 9, OverdueSeconds: 60}}, {Stats: &keystats.Stats{Overdue: 1, OverdueSeconds: 61}},
		},
		"50,000 entries expire in the same second, in 1m 30s":   {{Stats: peak(5700)}, {Stats: peak(50_000)}},
		"the filter's error rate is 2%, against a target of 1%": {{Filter: usable(0.011)}, {Filter: usable(0.02)}},
		"prewarm was due 1d 2h ago":                             {{Jobs: slot(time.Minute)}, {Jobs: slot(26 * time.Hour)}},
		`bloom failed: no\x1b[2J`:                               {{}, {Jobs: []Job{{Kind: jobs.Bloom, Unfinished: &Run{Error: "no\x1b[2J"}}}}},
		`2 entries are unreadable, such as "ill 7": it is not a Redis string`: {
			{Stats: &keystats.Stats{Plain: 9, Foreign: 2}},
			{Stats: &keystats.Stats{Unreadable: 2, Causes: map[string]string{"it is not a Redis string": "ill 7", "its envelope is odd": "ill:8"}}},
		},
		"1 entry is longer than 4 MiB, and never refreshed": {{}, {Stats: &keystats.Stats{Oversize: 1}}},
		"the last audit found 9 matching, 1 stale": {
			{Audit: &audit.Report{Cached: 9, Matching: 9}}, {Audit: &audit.Report{Cached: 10, Matching: 9, Stale: 1}},
		},
	} {
		pair[0].Name, pair[0].TTLSeconds, pair[1].Name, pair[1].TTLSeconds = "well", 1800, "ill", 1800
		r := Report{Time: now, Instances: []Instance{{}}, Keyspaces: pair[:]}
		if got := r.problems(); !slices.Equal(got, []Problem{{"ill", want}}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
