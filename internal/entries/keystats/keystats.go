// Package keystats is what a sweep saw of a keyspace.
package keystats

import (
	"maps"
	"math"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
)

// examples bounds the keys that are named.
const examples = 10

// DefaultSpan is how far ahead expiries are counted where the app chooses the TTLs.
const DefaultSpan = time.Hour

// Stats counts a keyspace's keys. SCAN may return a key twice, so the counts can be a little high.
type Stats struct {
	// The counts were made from Began until Taken.
	Began time.Time `json:"began,omitzero"`
	Taken time.Time `json:"taken"`

	Plain      int `json:"plain"`
	Envelopes  int `json:"envelopes"`
	Markers    int `json:"markers"`
	Unreadable int `json:"unreadable"`
	Oversize   int `json:"oversize"`
	Gone       int `json:"gone"`    // deleted between the SCAN and the read
	Foreign    int `json:"foreign"` // under the prefix, but neither an entry nor a lock
	Locks      int `json:"locks"`

	// Causes maps each reason for an unreadable entry to one such key.
	Causes map[string]string `json:"causes,omitempty"`

	Overdue        int     `json:"overdue"`
	OverdueSeconds float64 `json:"overdue_seconds"` // of the most overdue entry
	Idle           int     `json:"idle"`            // envelopes that have expired because nobody read them, and are not overdue

	LongLocks     int      `json:"long_locks"`
	LongLockNames []string `json:"long_lock_names,omitempty"`

	// Expiries counts the coming expiries by the Unix time at which their bucket starts.
	Expiries      map[int64]int `json:"expiries,omitempty"`
	BucketSeconds int64         `json:"bucket_seconds"`
	// PeakExpiries is the most entries that expire in one second, the one at Unix time PeakAt.
	PeakExpiries int   `json:"peak_expiries"`
	PeakAt       int64 `json:"peak_at"`

	bySecond map[int64]int
	span     time.Duration
}

// New returns empty Stats whose histogram of expiries looks span ahead.
func New(span time.Duration) *Stats {
	const buckets = 60
	unit := time.Second
	for unit < time.Hour && span > buckets*60*unit { // so that a bucket is a round length
		unit *= 60
	}
	return &Stats{
		Causes: map[string]string{}, Expiries: map[int64]int{}, bySecond: map[int64]int{},
		span: span, BucketSeconds: int64((span + buckets*unit - 1) / (buckets * unit) * (unit / time.Second)),
	}
}

// Entries returns the number of entries in any form.
func (s *Stats) Entries() int { return s.Plain + s.Envelopes + s.Markers + s.Unreadable + s.Oversize }

// Count adds one entry. Whether it is overdue is for the caller to say.
func (s *Stats) Count(key string, e codec.Entry, now time.Time) {
	switch e.Form {
	case codec.Missing:
		s.Gone++
	case codec.Marker:
		s.Markers++
	case codec.Oversize:
		s.Oversize++
	case codec.Unreadable:
		s.Unreadable++
		s.Causes[e.Cause] = key
	case codec.Plain:
		s.Plain++
		s.countExpiry(e.Expiry, now)
	case codec.Envelope:
		s.Envelopes++
		s.countExpiry(e.Expiry, now)
	}
}

func (s *Stats) countExpiry(expiry, now time.Time) {
	left, second := expiry.Sub(now), expiry.Unix()
	if left <= 0 || left > s.span {
		return
	}
	s.Expiries[second-second%s.BucketSeconds]++
	if left > 24*time.Hour { // bounds bySecond
		return
	}
	s.bySecond[second]++
	if s.bySecond[second] > s.PeakExpiries {
		s.PeakExpiries, s.PeakAt = s.bySecond[second], second
	}
}

// CountOverdue notes that an envelope should have been refreshed some time ago.
func (s *Stats) CountOverdue(late time.Duration) {
	s.Overdue++
	s.OverdueSeconds = max(s.OverdueSeconds, late.Seconds())
}

// WithExpiriesOf returns a copy whose coming expiries are estimated from a later, random sample of the entries.
func (s *Stats) WithExpiriesOf(sample *Stats) *Stats {
	scale := float64(s.Entries()) / float64(max(sample.Entries(), 1))
	estimate := *s
	estimate.Expiries = map[int64]int{}
	for start, n := range sample.Expiries {
		estimate.Expiries[start] = int(float64(n) * scale)
	}
	// The busiest of many seconds owes something to chance, which would be scaled up into an avalanche.
	peak := float64(sample.PeakExpiries)
	estimate.PeakAt, estimate.PeakExpiries = sample.PeakAt, int(max(peak, (peak-2*math.Sqrt(peak))*scale))
	return &estimate
}

// CountLongLock adds a lock that has no TTL or has been held for too long.
func (s *Stats) CountLongLock(name string) {
	s.LongLocks++
	if len(s.LongLockNames) < examples {
		s.LongLockNames = append(s.LongLockNames, name)
	}
}

// Merge adds up the Stats of a keyspace's shards. They date from when the oldest were taken.
func Merge(shards []*Stats) *Stats {
	if len(shards) == 0 {
		return nil
	}
	sum := &Stats{Began: shards[0].Began, Taken: shards[0].Taken, BucketSeconds: max(shards[0].BucketSeconds, 1), Causes: map[string]string{}, Expiries: map[int64]int{}}
	peaks := map[int64]int{}
	for _, s := range shards {
		if s.Taken.Before(sum.Taken) {
			sum.Taken = s.Taken
		}
		if s.Began.Before(sum.Began) {
			sum.Began = s.Began
		}
		sum.Idle += s.Idle
		sum.Plain += s.Plain
		sum.Envelopes += s.Envelopes
		sum.Markers += s.Markers
		sum.Unreadable += s.Unreadable
		sum.Oversize += s.Oversize
		sum.Gone += s.Gone
		sum.Foreign += s.Foreign
		sum.Locks += s.Locks
		sum.Overdue += s.Overdue
		sum.OverdueSeconds = max(sum.OverdueSeconds, s.OverdueSeconds)
		sum.LongLocks += s.LongLocks
		sum.LongLockNames = append(sum.LongLockNames, s.LongLockNames...)
		maps.Copy(sum.Causes, s.Causes)
		for start, n := range s.Expiries {
			sum.Expiries[start-start%sum.BucketSeconds] += n
		}
		// An avalanche is the peak of every shard, so the sum of the peaks finds it.
		peaks[s.PeakAt] += s.PeakExpiries
		if peaks[s.PeakAt] > sum.PeakExpiries {
			sum.PeakExpiries, sum.PeakAt = peaks[s.PeakAt], s.PeakAt
		}
	}
	sum.LongLockNames = sum.LongLockNames[:min(len(sum.LongLockNames), examples)]
	return sum
}
