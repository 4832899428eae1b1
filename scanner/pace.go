package scanner

import (
	"context"
	"math"
	"time"

	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

const (
	// At rest a sweep reads no faster than this, which takes about 0.3% of a Redis.
	restKeysPerSecond  = 400
	restBytesPerSecond = 200_000

	// shortestHorizon allows for a sweep that takes far longer than the last, as when a prewarm has just filled the cache.
	shortestHorizon = 2 * time.Minute

	// A slow sweep estimates the coming expiries whenever it has seen this many more pages.
	samplePages = 60
	// leastSample is how many entries of a keyspace that takes.
	leastSample = 100
)

// RestCycle returns how long a sweep of some keys takes at rest, if their values are small.
func RestCycle(keys int64) time.Duration {
	return time.Duration(keys) * time.Second / restKeysPerSecond
}

// pace is where a sweep stands in time.
type pace struct {
	start    time.Time
	slow     bool      // its pages are spread over the cycle
	lastPage time.Time // when the latest page was due
	polled   time.Time
}

// begin decides whether a sweep may be slow.
func (w *sweep) begin() {
	now, last := time.Now(), w.shard.last
	hurry := w.shard.hurry.Swap(false)
	w.pace = pace{start: now, lastPage: now, polled: now}
	w.pace.slow = w.opts.Adaptive && last != nil && !hurry && !resized(last.keys, w.keys)
	w.opts.Timers.Extend()
	w.horizon = math.MaxInt64
	w.cover()
}

// resized reports whether a shard has gained or lost so many keys that its counts and its pace are out of date.
func resized(before, now int64) bool { return max(now-before, before-now) > before/4+pageSize }

// restCycle is the time over which a sweep is spread when nothing calls for haste.
func (w *sweep) restCycle() time.Duration {
	cycle := RestCycle(w.keys)
	if last := w.shard.last; last != nil {
		cycle = max(RestCycle(w.keys+last.fields), time.Duration(last.bytes)*(time.Second/restBytesPerSecond))
	}
	return cycle
}

// cover has timers set until the next visit, whatever the pace of the next sweep, with room for one that runs late.
func (w *sweep) cover() {
	// Without the projection, the first sweep of a large cache would set timers for one interval only.
	projected := float64(time.Since(w.pace.start)) * max(1, float64(w.keys)/float64(max(w.pages, 1)*pageSize))
	next := max(w.opts.Interval, time.Duration(projected))
	if last := w.shard.last; last != nil && last.Cycle == 0 {
		next = max(next, last.Took)
	}
	if w.opts.Adaptive {
		next = max(next, w.restCycle())
	}
	horizon := max(next*3/2+3*time.Second, shortestHorizon)
	w.opts.Timers.Cover(w.target, horizon)
	w.horizon = min(w.horizon, horizon, w.opts.Timers.Reach())
}

// cycle returns the time over which to spread a visit to every key; 0 for full pace.
func (w *sweep) cycle() time.Duration {
	if !w.pace.slow || w.shard.hurry.Load() {
		return 0
	}
	last := w.shard.last
	cycle := min(w.restCycle(), min(last.horizon, w.horizon)/3*2)
	if heard := w.Heard(); w.shard.listener.Load() == nil && len(heard) > 0 {
		// Only the sweep finds what apps write. It slows down by steps, and sees an entry twice within its TTL.
		cycle = min(cycle, 2*max(last.Took, w.opts.Interval))
		for _, ks := range heard {
			if ks.Logical || last.Keyspaces[ks.Label].Envelopes > 0 {
				cycle = min(cycle, ks.Timing.TTL/2)
			}
		}
	}
	if cycle <= w.opts.Interval {
		return 0
	}
	return cycle
}

// await waits until the next page is due. A slow sweep meanwhile looks for reasons to hurry.
func (w *sweep) await(ctx context.Context) error {
	for {
		w.cover()
		cycle := w.cycle()
		if cycle == 0 {
			w.pace.slow, w.sample = false, nil
			return nil
		}
		if time.Since(w.pace.polled) >= w.opts.Interval {
			if err := w.poll(ctx); err != nil {
				return err
			}
			continue
		}
		due := w.pace.lastPage.Add(cycle / time.Duration(w.shard.last.pages+w.shard.last.fieldPages))
		if !time.Now().Before(due) {
			w.pace.lastPage = due
			w.estimate(ctx, cycle)
			return nil
		}
		if err := loop.Sleep(ctx, min(time.Until(due), loop.Tick)); err != nil {
			return err
		}
	}
}

// poll has the sweep hurry if the shard is no longer as the sweeps found it.
func (w *sweep) poll(ctx context.Context) error {
	w.pace.polled = time.Now()
	keys, err := w.opts.Store.Node(w.target.Addr).DBSize(ctx).Result()
	if err != nil {
		return err
	}
	if resized(w.shard.last.keys, keys) || w.outdated(ctx, w.shard.last.findings) || w.outdated(ctx, w.findings) {
		w.shard.hurry.Store(true)
	}
	return nil
}

// estimate reports the coming expiries from the latest pages, which are a random sample of the keys. Those
// that the last sweep counted may all have passed.
func (w *sweep) estimate(ctx context.Context, cycle time.Duration) {
	if w.opts.Sampled == nil || (w.pages+w.fieldPages)%samplePages != 0 {
		return
	}
	last := w.shard.last.Result
	last.Cycle, last.Keyspaces = cycle, map[keyspace.Label]*keystats.Stats{}
	for label, whole := range w.shard.last.Keyspaces {
		last.Keyspaces[label] = whole
		if sample := w.sample[label]; sample != nil && sample.Entries() >= leastSample {
			last.Keyspaces[label] = whole.WithExpiriesOf(sample)
		}
	}
	w.opts.Sampled(ctx, w.target, last)
	w.sample = w.newStats()
}
