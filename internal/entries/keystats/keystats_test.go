package keystats

import (
	"maps"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
)

var now = time.Unix(1_800_000_000, 0)

func TestOverdueEnvelopesAreCountedWithTheWorstDelay(t *testing.T) {
	c := New(time.Hour)
	for _, late := range []time.Duration{time.Minute, time.Second, 0} {
		c.Count("k", codec.Entry{Form: codec.Envelope, Expiry: now.Add(-late)}, now)
		c.CountOverdue(late)
	}
	c.Count("k", codec.Entry{Form: codec.Plain}, now) // has no TTL
	c.Count("k", codec.Entry{}, now)
	if c.Overdue != 3 || c.OverdueSeconds != 60 || c.Entries() != 4 || c.Gone != 1 {
		t.Errorf("got %+v", c)
	}
}

func TestComingExpiriesAreBucketedAndTheirPeakFound(t *testing.T) {
	c := New(time.Hour)
	for _, seconds := range []time.Duration{-5, 10, 70, 70, 119, 3600, 3601} {
		c.Count("k", codec.Entry{Form: codec.Plain, Expiry: now.Add(seconds * time.Second)}, now)
	}
	at := now.Unix()
	if want := (map[int64]int{at: 1, at + 60: 3, at + 3600: 1}); !maps.Equal(c.Expiries, want) || c.PeakExpiries != 2 || c.PeakAt != at+70 {
		t.Errorf("got %+v", c)
	}
}

func TestFewKeysAreNamedHoweverManyAreCounted(t *testing.T) {
	c := New(2 * time.Second)
	for range 100 {
		c.CountLongLock("lock")
		c.Count("k", codec.Entry{Form: codec.Unreadable, Cause: "why"}, now)
	}
	if c.LongLocks != 100 || len(c.LongLockNames) != examples || c.Unreadable != 100 || !maps.Equal(c.Causes, map[string]string{"why": "k"}) {
		t.Errorf("got %+v", c)
	}
}

func TestMergeAddsShardsUpAndFindsTheirCommonPeak(t *testing.T) {
	shard := func(taken time.Time, expiries ...time.Duration) *Stats {
		c := New(time.Hour)
		for _, in := range expiries {
			c.Count("k", codec.Entry{Form: codec.Envelope, Expiry: now.Add(in)}, now)
			if in < 0 {
				c.CountOverdue(-in)
			}
		}
		c.Taken = taken
		return c
	}
	const m = time.Minute
	c := Merge([]*Stats{shard(now, 2*m, 2*m, 2*m, -m), shard(now.Add(-m), m, m, -2*m), shard(now, m, m)})
	if c.Entries() != 9 || c.Overdue != 2 || c.OverdueSeconds != 120 || !c.Taken.Equal(now.Add(-m)) || c.PeakExpiries != 4 ||
		c.PeakAt != now.Unix()+60 || !maps.Equal(c.Expiries, map[int64]int{now.Unix() + 60: 4, now.Unix() + 120: 3}) {
		t.Errorf("got %+v", c)
	}
}

func TestASampleShowsAnAvalancheAndMakesNoneOfChance(t *testing.T) {
	whole := &Stats{Plain: 10_000_000, Overdue: 7}
	estimate := func(together int) *Stats {
		sample := New(time.Hour)
		for i := range 1000 {
			second := max(i+1, together)
			sample.Count("k", codec.Entry{Form: codec.Plain, Expiry: now.Add(time.Duration(second) * time.Second)}, now)
		}
		return whole.WithExpiriesOf(sample)
	}
	if c := estimate(4); c.PeakExpiries > 4 || c.Overdue != 7 || c.Expiries[now.Unix()+60] != 600_000 {
		t.Errorf("by chance: %+v", c)
	}
	if c := estimate(400); c.PeakExpiries < 3_000_000 || c.PeakExpiries > 4_000_000 || c.PeakAt != now.Unix()+400 {
		t.Errorf("of 4 million in one second: %+v", c)
	}
}
