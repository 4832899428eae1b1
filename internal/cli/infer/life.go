package infer

import (
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// usualTTL stands in when no entry shows its life.
const usualTTL = 30 * time.Minute

// togetherWithin is how far an envelope's expiry may be from the end of its TTL, when its app set both alike.
const togetherWithin = 3 * time.Second

func (s *specimen) neverExpires() bool { return s.ttl == entries.NoTTL }

func (s *specimen) mayBeCounter() bool { return s.neverExpires() && codec.IsNumber(s.raw) }

// askForCounters is for entries that Redis could count in. No sample can show that the app does not.
func (d *draft) askForCounters() {
	counts := func(s *specimen) bool {
		if d.shape != keyspace.Hash {
			return s.mayBeCounter() || keyspace.IsInteger(s.raw)
		}
		for name, text := range codec.Fields(s.raw) {
			if c := d.column(name); keyspace.IsInteger(text) && (c == nil || !d.isPart(c.Name)) {
				return true
			}
		}
		return false
	}
	if slices.ContainsFunc(d.specimens, counts) {
		d.note("counters", "the entries hold numbers. Name the columns that the app changes in Redis, as with DECR, or set [] if all are copies. "+
			"Until then a number is replaced only if it equals what its changed row had before")
	}
}

// findLife chooses the TTL from what the entries have left, and the margin of envelopes that Redis expires.
func (d *draft) findLife() {
	if d.Zone == "" && !d.format.Expiry.HasOffset() {
		d.unsure("time_zone", "the expiries have no zone and nothing else shows the app's. With the wrong one, entries are refreshed hours early or late; run init again with --time-zone")
		d.note("ttl", "without the zone the entries do not show their life, so this is a default")
		return
	}
	var longest, margin time.Duration
	for _, s := range d.specimens {
		left := s.ttl
		if expiry, ok := d.format.Expiry.Parse(s.expiry, d.format.Zone); ok {
			left = expiry.Sub(d.now)
			if s.ttl > 0 {
				margin = max(margin, s.ttl-left, time.Second)
			}
		}
		longest = max(longest, left)
	}
	if longest > 0 {
		d.ttl = roundUp(longest)
	} else {
		d.note("ttl", "no sampled entry has time left, or an end at all, so this is a default")
	}
	if margin > 0 {
		d.maxStale = roundUp(margin)
	}
	if margin > 0 && margin <= togetherWithin {
		d.unsure("mode", "Redis drops these envelopes when they expire, so keys that nobody reads go away. Stoker refreshes every envelope, "+
			`read or not, and would keep each for as long as its row exists. To let them expire, keep only key and follow { action = "delete" } with its table`)
	}
}

// roundUp returns the next duration that someone would choose. An expiry in whole seconds can overshoot by one.
func roundUp(d time.Duration) time.Duration {
	const day = 24 * time.Hour
	d -= 2 * time.Second
	for _, step := range [...]struct{ unit, upTo time.Duration }{
		{10 * time.Second, time.Minute}, {time.Minute, 5 * time.Minute}, {5 * time.Minute, time.Hour}, {time.Hour, day},
	} {
		if d <= step.upTo {
			return max(d-1, 0).Truncate(step.unit) + step.unit
		}
	}
	return min(d-1, 3649*day).Truncate(day) + day
}
