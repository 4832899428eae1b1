package bloomsync

import (
	"fmt"
	"sync"
	"time"
)

const (
	// A rate has drifted when it is this many times the target.
	driftFactor = 1.5
	// Reports are judged once they add up to driftMisses, with driftSlack false positives put down to chance.
	driftMisses = 5000
	driftSlack  = 50
	// driftGap is the least time between two rebuilds for drift.
	driftGap = 10 * time.Minute
)

// drift decides whether a filter lets too much through.
type drift struct {
	mu              sync.Mutex
	build           string // that the counts are about
	passed, refused int64
	observed        float64 // the last rate that was judged, if it was too high
	// tried means that a rebuild was asked for and no good rate has been seen since. Then the cause is
	// none that rebuilding cures, such as one unlucky id that is asked for again and again.
	tried bool
	asked time.Time
}

// Observe takes clients' counts of keys with no row: those that the filter let through, and those that
// it refused. Tend asks for one rebuild when their rate is clearly past the target, and for another
// only if the rate has been good in between.
func (f *Filter) Observe(falsePositives, rejections int64) {
	d := &f.drift
	d.mu.Lock()
	defer d.mu.Unlock()
	d.passed += max(falsePositives, 0)
	d.refused += max(rejections, 0)
	passed, misses := float64(d.passed), float64(d.passed)+float64(d.refused)
	if misses < driftMisses {
		return
	}
	d.passed, d.refused, d.observed = 0, 0, passed/misses
	if passed <= driftFactor*f.ks.Bloom.FalsePositiveRate*misses+driftSlack {
		d.observed, d.tried = 0, false
	}
}

// noteBuild drops the counts, if they are of an earlier build.
func (d *drift) noteBuild(build string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.build != "" && d.build != build {
		d.passed, d.refused, d.observed = 0, 0, 0
	}
	d.build = build
}

// take returns a reason to rebuild, if there is one, and counts on its being acted on.
func (d *drift) take(now time.Time, estimated, target float64) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	rate := estimated
	switch {
	case now.Sub(d.asked) < driftGap:
		return ""
	case estimated > driftFactor*target:
	case d.observed > 0 && !d.tried:
		rate, d.tried = d.observed, true
	default:
		return ""
	}
	d.asked = now
	return fmt.Sprintf("its false-positive rate is %.3g%%, against a target of %.3g%%", 100*rate, 100*target)
}
