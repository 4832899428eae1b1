package client

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/clientsync"
)

// Stats counts what a Cache has done. Each read of a valid id is one of Hits, LocalHits and Misses.
type Stats struct {
	Hits           int64 // answered by Redis, with a value or a null marker
	LocalHits      int64
	Misses         int64
	Rejections     int64 // misses that the filter turned away, or that it lacked and that had no row
	FalsePositives int64 // ids that the filter passed and that had no row
	Loads          int64 // calls of the loader
	Refusals       int64 // misses that ended in ErrOverloaded or ErrTimeout
}

// maxSamples is about how many reads are sampled for one report, and bounds the keys held meanwhile.
const maxSamples = 20_000

// meter gathers a Cache's reports. A hit touches only atomics, unless it is sampled.
type meter struct {
	hits, localHits atomic.Int64 // since the last report
	skip            atomic.Int64 // one read in skip+1 is sampled

	mu            sync.Mutex
	past, pending clientsync.Totals
	samples       map[string]float64
}

func (m *meter) sample(key string) {
	if skip := m.skip.Load(); skip > 0 && rand.Int64N(skip+1) > 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.samples == nil {
		m.samples = map[string]float64{}
	}
	if len(m.samples) < maxSamples || m.samples[key] > 0 {
		m.samples[key]++
	}
}

func (m *meter) add(counts clientsync.Totals) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending.Add(counts)
}

func (m *meter) lockWait(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending.LockWait.Observe(d)
}

func (m *meter) lockHold(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending.LockHold.Observe(d)
}

func (m *meter) stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.past
	t.Add(m.pending)
	return Stats{
		Hits: t.Hits + m.hits.Load(), LocalHits: t.LocalHits + m.localHits.Load(), Misses: t.Misses,
		Rejections: t.Rejections, FalsePositives: t.FalsePositives, Loads: t.Loads, Refusals: t.Refusals,
	}
}

// drain returns the report of all since the last call, and fits the sampling to that many reads.
func (m *meter) drain() clientsync.Report {
	m.mu.Lock()
	totals, samples := m.pending, m.samples
	totals.Hits, totals.LocalHits = m.hits.Swap(0), m.localHits.Swap(0)
	m.past.Add(totals)
	m.pending, m.samples = clientsync.Totals{}, nil
	weight := float64(1 + m.skip.Swap(totals.Reads()/maxSamples))
	m.mu.Unlock()

	if weight > 1 { // one sample, multiplied, is no evidence
		maps.DeleteFunc(samples, func(_ string, n float64) bool { return n == 1 })
	}
	r, room := clientsync.Report{Totals: totals, Keys: map[string]float64{}}, clientsync.MaxKeyBytes
	for _, key := range slices.SortedFunc(maps.Keys(samples), func(a, b string) int { return cmp.Compare(samples[b], samples[a]) }) {
		room -= len(key)
		if room < 0 {
			break
		}
		r.Keys[key] = samples[key] * weight
	}
	return r
}
