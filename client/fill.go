package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/timing"
)

// A waiter's pause between polls doubles from the first to the last.
const firstPoll, lastPoll = 2 * time.Millisecond, 50 * time.Millisecond

// runFlights finishes a group of flights. It loads those whose locks it can take, and polls for the others.
func (c *core) runFlights(ctx context.Context, group []*flight) {
	began := time.Now()
	group = c.fill(ctx, group, forMiss)
	if len(group) == 0 {
		return
	}
	blocked := time.Now()
	var waited time.Duration
	poll := timing.Backoff{First: firstPoll, Longest: lastPoll, Jitter: 0.5}
	for len(group) > 0 {
		if !sleep(ctx, poll.Fail(time.Now())) || time.Since(began) >= c.opts.MaxWait {
			for _, f := range group {
				f.err, f.asOf = ErrTimeout, began // whoever came later has time left
			}
			c.finish(group...)
			waited = time.Since(blocked)
			break
		}
		group = c.recheck(ctx, group, c.opts.Strict)
		waited = time.Since(blocked)
		group = c.fill(ctx, group, forMiss)
	}
	c.meter.lockWait(waited)
}

// fill is the protocol: lock, check again, load, write, release. It finishes every flight but those whose
// locks someone else holds, which it returns.
func (c *core) fill(ctx context.Context, group []*flight, why purpose) (blocked []*flight) {
	claim := c.lock(ctx, group)
	var held, bypassing []*flight
	for _, f := range group {
		switch {
		case claim.holds(f):
			held = append(held, f)
		case f.bypass:
			bypassing = append(bypassing, f)
		default:
			blocked = append(blocked, f)
		}
	}
	stopRenewing := claim.keep(ctx)
	wanted := append(c.recheck(ctx, held, c.opts.Strict || why == forRefresh), bypassing...)
	if why == forRefresh { // nobody is waiting, so a value that cannot be written is of no use
		wanted = slices.DeleteFunc(wanted, func(f *flight) bool { return f.bypass })
	}
	c.load(ctx, wanted, why)
	stopRenewing()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), entries.LockTTL)
	defer cancel()
	added, unsure := c.write(ctx, claim, wanted)
	releasing := time.Now()
	heldFor := claim.release(ctx)
	if heldFor > 0 {
		c.meter.lockHold(heldFor)
	}
	for _, f := range wanted {
		if claim.holds(f) && f.err == nil {
			f.asOf = releasing
		}
	}
	// A lock that is gone means that an invalidation may have passed between the load and the write.
	// Whatever the key holds goes, not only our own bytes: a promotion may have wrapped them.
	for _, f := range added {
		if !claim.holds(f) {
			unsure = append(unsure, f.key)
		}
	}
	c.takeBack(ctx, unsure)
	c.finish(wanted...)
	return blocked
}

// takeBack deletes keys that may hold an old row. It has its own deadline, since a write that used up the
// fill's is one that must be taken back.
func (c *core) takeBack(ctx context.Context, keys []string) {
	if len(keys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), entries.LockTTL)
	defer cancel()
	if err := c.entries.Delete(ctx, keys); err != nil {
		c.warn(fmt.Errorf("%q may hold an old row until it expires: %w", keys[0], err))
	}
}

// recheck reads the flights' keys again. It finishes the flights that this answers, and returns the others.
func (c *core) recheck(ctx context.Context, group []*flight, mustBeFresh bool) (open []*flight) {
	keys := make([]string, len(group))
	for i, f := range group {
		keys[i] = f.key
	}
	asked := time.Now()
	replies := c.get(ctx, keys...)
	for i, f := range group {
		f.old, f.bypass = c.parse(ctx, f.key, replies[i])
		switch {
		case f.bypass || f.old.Form == codec.Missing || mustBeFresh && c.expired(&f.old):
			open = append(open, f)
		case f.old.Form != codec.Marker && c.source.decodes(f.old.Value) != nil:
			f.bypass = true
			open = append(open, f)
		default:
			f.entry, f.asOf = f.old, asked
			c.finish(f)
		}
	}
	return open
}

// write stores what was loaded. It returns the flights whose keys it created, and the keys that it
// may have created.
func (c *core) write(ctx context.Context, claim *claim, loaded []*flight) (added []*flight, unsure []string) {
	loaded = slices.DeleteFunc(slices.Clone(loaded), func(f *flight) bool { return f.err != nil || f.bypass })
	if len(loaded) == 0 {
		return nil, nil
	}
	// Correctness rests on the check after the write. This one spares readers the old row in between.
	claim.renew(ctx)
	var adds, swaps []entries.Write
	var adding []*flight
	for _, f := range loaded {
		if !claim.holds(f) {
			continue
		}
		w := entries.Write{Key: f.key, Old: entries.Entry{Entry: f.old}, New: c.content(f)}
		if f.old.Form != codec.Missing {
			swaps = append(swaps, w)
		} else if !w.New.Remove {
			adds, adding = append(adds, w), append(adding, f)
		}
	}
	if _, err := c.stepsFor(len(swaps)).Swap(ctx, swaps); err != nil {
		c.warn(fmt.Errorf("writing %q: %w", swaps[0].Key, err))
	}
	results, err := c.stepsFor(len(adds)).Add(ctx, adds)
	if err != nil {
		c.warn(fmt.Errorf("writing %q: %w", adds[0].Key, err))
	}
	for i, result := range results {
		switch result {
		case entries.Done:
			added = append(added, adding[i])
		case entries.Unknown:
			unsure = append(unsure, adding[i].key)
		}
	}
	return added, unsure
}

// content returns what a flight's key should hold, which is nothing if its outcome cannot be cached.
func (c *core) content(f *flight) entries.Content {
	timing, nothing := c.profile.Load().timing, entries.Content{Remove: true}
	if f.entry.Form == codec.Marker {
		if f.unlikely { // the filter stands in for a marker, which would hide the row if it came
			return nothing
		}
		if f.old.Form == codec.Missing && !c.limits.markers.Allow() {
			return nothing
		}
		return entries.Absence(&c.ks.Format, timing.NullTTL)
	}
	content, ok := entries.Renewal(c.ks, timing, entries.Entry{Entry: f.old}, f.entry.Value, c.clock.Now())
	switch {
	case len(content.Raw) > codec.MaxValueBytes:
		c.warn(fmt.Errorf("%q is not cached: its value is longer than %d bytes", f.key, codec.MaxValueBytes))
	case !ok || c.ks.Format.Parse(content.Raw).Form != content.Form:
		c.warn(fmt.Errorf("%q is not cached: its value would not be read back as it is, as when it looks like a marker or an envelope", f.key))
	default:
		return content
	}
	return nothing
}

// sleep reports whether ctx is still alive after a pause.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
