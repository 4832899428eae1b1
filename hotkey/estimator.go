package hotkey

import (
	"maps"
	"math"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	halfLife = 10 * time.Second

	// minReads is the least evidence on which a key becomes hot, however short the windows are.
	minReads = 10
	// faded is the count below which a key is forgotten: what is left of one read after two half-lives.
	faded = 0.25
)

// counts is a number of reads by key.
type counts map[string]float64

// thin drops the faded keys, and then the least read until no more than limit are left.
func (c counts) thin(limit int) {
	for floor := faded; floor == faded || len(c) > limit; floor *= 2 {
		maps.DeleteFunc(c, func(_ string, n float64) bool { return n < floor })
	}
}

// estimator turns one source's windows into rates. Reads and the time in which they were seen decay
// together, so their ratio is a rate whatever share of the time the windows cover.
type estimator struct {
	limit int
	// lag is how much older than its window a read can be.
	lag time.Duration

	at      time.Time
	reads   counts
	seconds float64

	last        counts
	lastSeconds float64
}

// add takes a window that ended now. One of no length says that the source is silent, and ends its estimates.
func (e *estimator) add(now time.Time, window counts, open time.Duration) {
	if e.reads == nil || open <= 0 {
		e.at, e.reads, e.seconds, e.last = now, counts{}, e.lag.Seconds(), nil
	}
	if open <= 0 {
		return
	}
	decay := math.Exp2(-now.Sub(e.at).Seconds() / halfLife.Seconds())
	for key := range e.reads {
		e.reads[key] *= decay
	}
	for key, n := range window {
		e.reads[key] += n
	}
	e.reads.thin(e.limit)
	e.at, e.seconds = now, e.seconds*decay+open.Seconds()
	e.last, e.lastSeconds = window, (open + e.lag).Seconds()
}

// rate returns a key's reads a second: the decayed average, or what the last window alone proves.
func (e *estimator) rate(key string) float64 {
	n, ok := e.reads[key]
	if !ok {
		return 0
	}
	return max(n/e.seconds, atLeast(e.last[key], e.lastSeconds))
}

// proves reports whether there is enough evidence that a key is read minQPS times a second.
func (e *estimator) proves(key string, minQPS float64) bool {
	n := e.reads[key]
	return n >= minReads &&
		(atLeast(e.last[key], e.lastSeconds) >= minQPS || n/e.seconds >= minQPS && atLeast(n, e.seconds) >= minQPS/2)
}

// atLeast returns the rate that n reads show beyond chance: three standard deviations of a Poisson count down.
func atLeast(n, seconds float64) float64 { return (n - 3*math.Sqrt(n)) / seconds }

const (
	// candidates is how many keys each source tracks beyond those that may be hot.
	candidates = 50_000
	// reportEvery is how long a client gathers reads before it reports them.
	reportEvery = time.Second
)

// traffic is what is known of the reads of one keyspace on one shard.
type traffic struct {
	minQPS           float64
	since, observed  time.Time
	monitor, reports estimator
	judged           time.Time       // when the snapshot that was last judged was loaded
	announced        map[string]bool // in a dry run

	mu      sync.Mutex
	pending counts // reported since the last window
}

func newTraffic(h *keyspace.Hotkey, now time.Time) *traffic {
	limit := h.MaxKeys + candidates
	return &traffic{
		minQPS: h.MinQPS, since: now, observed: now,
		monitor: estimator{limit: limit}, reports: estimator{limit: limit, lag: reportEvery},
		announced: map[string]bool{}, pending: counts{},
	}
}

func (tr *traffic) report(key string, n float64) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.pending[key] += n
	if len(tr.pending) > 2*tr.reports.limit {
		tr.pending.thin(tr.reports.limit)
	}
}

// observe takes a MONITOR window, and the reports that have come since the last one.
func (tr *traffic) observe(now time.Time, window counts, open time.Duration) {
	tr.mu.Lock()
	reported := tr.pending
	tr.pending = counts{}
	tr.mu.Unlock()

	tr.monitor.add(now, window, open)
	tr.reports.add(now, reported, now.Sub(tr.observed))
	tr.observed = now
	maps.DeleteFunc(tr.announced, func(key string, _ bool) bool { return !tr.warm(key) })
}

// rate is the higher of the sources' rates. Their sum would count a reporting client's GETs twice.
func (tr *traffic) rate(key string) float64 { return max(tr.monitor.rate(key), tr.reports.rate(key)) }

// warm reports whether a key is read often enough to stay hot.
func (tr *traffic) warm(key string) bool { return tr.rate(key) >= tr.minQPS/2 }

// settled reports whether watching has gone on long enough for a low rate to mean something.
func (tr *traffic) settled() bool { return tr.observed.Sub(tr.since) >= halfLife }

// proven returns the rates of the keys that are read often enough to become hot.
func (tr *traffic) proven() map[string]float64 {
	rates := map[string]float64{}
	for _, e := range []*estimator{&tr.monitor, &tr.reports} {
		for key := range e.reads {
			if e.proves(key, tr.minQPS) {
				rates[key] = tr.rate(key)
			}
		}
	}
	return rates
}
