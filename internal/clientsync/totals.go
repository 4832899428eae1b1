// Package clientsync is what Go clients and daemons tell each other through Redis: clients send counts
// and most read keys through a stream, and a keyspace's leader publishes the profile that they follow.
package clientsync

import (
	"slices"
	"strconv"
	"time"
)

// Totals counts what clients did. Each read is one of Hits, LocalHits and Misses.
type Totals struct {
	Hits           int64 // reads that Redis answered, with a value or a null marker
	LocalHits      int64
	Misses         int64
	Rejections     int64 // misses that the filter turned away
	FalsePositives int64 // ids that the filter passed and that had no row
	Loads          int64 // calls of the loader
	Refusals       int64 // misses that a limit or a deadline left unanswered

	LockWait Histogram // for a lock that someone else held
	LockHold Histogram
}

// Reads is the number of reads.
func (t Totals) Reads() int64 { return t.Hits + t.LocalHits + t.Misses }

// Add adds other totals to these.
func (t *Totals) Add(other Totals) {
	t.Hits += other.Hits
	t.LocalHits += other.LocalHits
	t.Misses += other.Misses
	t.Rejections += other.Rejections
	t.FalsePositives += other.FalsePositives
	t.Loads += other.Loads
	t.Refusals += other.Refusals
	t.LockWait.add(other.LockWait)
	t.LockHold.add(other.LockHold)
}

// field is a number and its name in a report.
type field struct {
	name string
	n    *int64
}

func (t *Totals) fields() []field {
	return slices.Concat([]field{
		{"hits", &t.Hits}, {"local_hits", &t.LocalHits}, {"misses", &t.Misses}, {"rejections", &t.Rejections},
		{"false_positives", &t.FalsePositives}, {"loads", &t.Loads}, {"refusals", &t.Refusals},
	}, t.LockWait.fields("lock_wait:"), t.LockHold.fields("lock_hold:"))
}

// Bounds are the upper bounds of a Histogram's buckets, but for the last, which has none.
var Bounds = [...]time.Duration{
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second, 5 * time.Second, 10 * time.Second,
}

// Histogram counts durations.
type Histogram struct {
	Buckets [len(Bounds) + 1]int64 // not cumulative
	Micros  int64                  // the sum
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	i, _ := slices.BinarySearch(Bounds[:], d)
	h.Buckets[i]++
	h.Micros += d.Microseconds()
}

func (h *Histogram) add(other Histogram) {
	for i, n := range other.Buckets {
		h.Buckets[i] += n
	}
	h.Micros += other.Micros
}

// Count is the number of durations.
func (h Histogram) Count() (n int64) {
	for _, b := range h.Buckets {
		n += b
	}
	return n
}

// Seconds is the sum of the durations.
func (h Histogram) Seconds() float64 { return float64(h.Micros) / 1e6 }

func (h *Histogram) fields(prefix string) []field {
	fields := []field{{prefix + "sum_us", &h.Micros}, {prefix + "inf", &h.Buckets[len(Bounds)]}}
	for i, bound := range Bounds {
		fields = append(fields, field{prefix + strconv.FormatInt(bound.Milliseconds(), 10), &h.Buckets[i]})
	}
	return fields
}
