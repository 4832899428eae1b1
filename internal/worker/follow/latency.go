package follow

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
)

// The last hour is kept in periods, so it is up to one of those longer.
const periodLength = 5 * time.Minute

// histogram counts keys by how long their changes took to reach the cache. The first bucket ends at a
// millisecond, and every second one doubles that.
type histogram []int64

func bucketOf(took time.Duration) int {
	return int(math.Ceil(2 * math.Log2(max(float64(took)/float64(time.Millisecond), 1))))
}

func (h *histogram) add(bucket int, keys int64) {
	if missing := bucket + 1 - len(*h); missing > 0 {
		*h = append(*h, make(histogram, missing)...)
	}
	(*h)[bucket] += keys
}

func (h *histogram) merge(other histogram) {
	for bucket, keys := range other {
		h.add(bucket, keys)
	}
}

// secondsFor returns the end of the bucket that holds the nth fastest key.
func (h histogram) secondsFor(nth float64) float64 {
	var bucket int
	for below := int64(0); float64(below+h[bucket]) < nth; bucket++ {
		below += h[bucket]
	}
	return math.Round(1000*math.Exp2(float64(bucket)/2)) / 1e6
}

// period is a histogram and when it began, on Redis's clock.
type period struct {
	Began time.Time `json:"began"`
	Keys  histogram `json:"keys"`
}

func lastHour(periods []period, now time.Time) []period {
	return slices.DeleteFunc(slices.Clone(periods), func(p period) bool { return now.Sub(p.Began) >= time.Hour+periodLength })
}

// Latency is how long changes took to reach the cache. Each time is rounded up, by at most 42%.
type Latency struct {
	Keys       int64   `json:"keys"` // that were timed
	P50Seconds float64 `json:"p50_seconds"`
	P99Seconds float64 `json:"p99_seconds"`
}

// Latency returns that of the last hour, or nil if no key has changed in it.
func (r *Record) Latency(now time.Time) *Latency {
	var all histogram
	for _, p := range lastHour(r.Latencies, now) {
		all.merge(p.Keys)
	}
	var total int64
	for _, keys := range all {
		total += keys
	}
	if total <= 0 {
		return nil
	}
	return &Latency{Keys: total, P50Seconds: all.secondsFor(0.5 * float64(total)), P99Seconds: all.secondsFor(0.99 * float64(total))}
}

// knownSince returns the earliest time at which a change that arrives now is known to have been in the log. If the
// follower is behind, that is when the log was first seen to end beyond it.
func (s *session) knownSince(from source.Position) (since time.Time, behind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := sort.Search(len(s.ends), func(i int) bool { return s.ends[i].Compare(from) > 0 }); i < len(s.ends) {
		return s.ends[i].seen, true
	}
	return time.Now(), false
}

// reached counts some of a batch's keys as having reached the cache now, each as late as the batch's oldest change.
// Their later checks are not timed.
func (t *track) reached(b *batch, keys int) {
	if !b.since.IsZero() && keys > 0 {
		t.mu.Lock()
		t.timed.add(bucketOf(time.Since(b.since)), int64(keys))
		t.mu.Unlock()
	}
	b.since = time.Time{}
}

// recordLatency moves the keys that have been timed to the record. It works on copies, since snapshots share the periods.
func (t *track) recordLatency(now time.Time) {
	t.update(func(r *Record) {
		r.Latencies = lastHour(r.Latencies, now)
		if len(t.timed) == 0 {
			return
		}
		latest := period{Began: now.Truncate(periodLength), Keys: t.timed}
		if last := len(r.Latencies) - 1; last >= 0 && !r.Latencies[last].Began.Before(latest.Began) {
			latest.Keys.merge(r.Latencies[last].Keys)
			r.Latencies = r.Latencies[:last]
		}
		r.Latencies, t.timed = append(r.Latencies, latest), nil
	})
}
