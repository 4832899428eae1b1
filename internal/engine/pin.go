package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// MaxPins is the most pins that a keyspace may have, in force and scheduled together. It is as many as the
// highest max_keys, since daemons and clients hold every hot key in memory and read the list again and again.
const MaxPins = 100_000

// These size the time that pinned keys are given to become warm. They are generous: a key that is hot a little
// early costs little, and one that is late is a miss when the load is highest.
const (
	// warmUpMargin covers a daemon's restart, and two reloads of the longest list of hot keys.
	warmUpMargin = 2 * time.Minute
	// warmUpPerKey allows for a slow query, where the budget's rate is not what limits.
	warmUpPerKey = 10 * time.Millisecond
	// A fill loads each key twice, and its rechecks seven times more; a promotion loads it once.
	loadsPerKey = 10
	// keysPerQuery is a fifth of a full batch.
	keysPerQuery = 100
)

// PinPlan is how some keys of a keyspace are to be pinned.
type PinPlan struct {
	Keyspace *keyspace.Keyspace
	Keys     []string
	// The keys are made hot at WarmFrom, so that they are warm by At. WarmFrom is zero if that is done at once.
	WarmFrom, At, Until time.Time
	// Work is how long a daemon may need to fill them, and the keys of other pins that begin at about that time.
	Work time.Duration
}

// PlanPins works out when some keys have to be made hot to be warm at a time, and fails if the keyspace would have
// too many pins. It writes nothing.
func (e *Engine) PlanPins(ctx context.Context, ks *keyspace.Keyspace, keys []string, at, until time.Time) (PinPlan, error) {
	now := e.Store.Now()
	record, err := hotset.Load(ctx, e.Store.Client, ks.Label)
	if err != nil {
		return PinPlan{}, err
	}
	scheduled, err := hotset.LoadSchedule(ctx, e.Store.Client, ks.Label, now)
	if err != nil {
		return PinPlan{}, err
	}
	given := setOf(keys)
	scheduled = slices.DeleteFunc(scheduled, func(p hotset.ScheduledPin) bool { // which these pins repeat
		return given[p.Key] && p.At.Equal(at) && p.Until.Equal(until)
	})

	plan := PinPlan{Keyspace: ks, Keys: keys, At: at, Until: until}
	together := len(given)
	alone := at.Add(-warmUpMargin - e.warmUp(ks, together))
	for _, p := range scheduled {
		if p.WarmFrom.Before(at) && p.At.After(alone) {
			together++
		}
	}
	plan.Work = e.warmUp(ks, together)
	warmFrom := at.Add(-warmUpMargin - plan.Work).Truncate(time.Minute)
	if warmFrom.After(now) {
		plan.WarmFrom = warmFrom
	}

	others := len(scheduled)
	for key, m := range record.Hot {
		extended := given[key] && plan.WarmFrom.IsZero()
		if m.Pinned.After(now) && !extended {
			others++
		}
	}
	if others+len(given) > MaxPins {
		return plan, fmt.Errorf("%s has %d other pins, and may have %d in all; unpin some, or have `stoker prewarm` fill keys that need not be hot",
			ks.Label, others, MaxPins)
	}
	return plan, nil
}

// warmUp returns how long a daemon may need to fill some keys within their source's budget.
func (e *Engine) warmUp(ks *keyspace.Keyspace, keys int) time.Duration {
	loadsPerSecond := keysPerQuery * e.spaces[ks].source.Budget().State().QueriesPerSecond
	if ks.Loader != nil {
		loadsPerSecond = ks.Loader.MaxRequestsPerSecond
	}
	perKey := warmUpPerKey
	if loadsPerSecond > 0 {
		perKey = max(perKey, time.Duration(loadsPerKey/loadsPerSecond*float64(time.Second)))
	}
	return time.Duration(keys) * perKey
}

// Pin carries a plan out. It shortens no pin that a key has already.
func (e *Engine) Pin(ctx context.Context, plan PinPlan) error {
	label := plan.Keyspace.Label
	switch {
	case e.DryRun:
		return nil
	case plan.WarmFrom.IsZero():
		return hotset.Pin(ctx, e.Store.Client, label, plan.Keys, plan.Until)
	}
	pins := make([]hotset.ScheduledPin, len(plan.Keys))
	for i, key := range plan.Keys {
		pins[i] = hotset.ScheduledPin{Key: key, WarmFrom: plan.WarmFrom, At: plan.At, Until: plan.Until}
	}
	return hotset.Schedule(ctx, e.Store.Client, label, pins)
}

// Unpin makes keys cold, and returns how many scheduled pins it cancelled. Those go first, so that one which a
// daemon starts meanwhile is ended too.
func (e *Engine) Unpin(ctx context.Context, ks *keyspace.Keyspace, keys []string) (cancelled int, err error) {
	pins, err := e.ScheduledPins(ctx, ks)
	given := setOf(keys)
	pins = slices.DeleteFunc(pins, func(p hotset.ScheduledPin) bool { return !given[p.Key] })
	if err != nil || e.DryRun {
		return len(pins), err
	}
	err = hotset.Unschedule(ctx, e.Store.Client, ks.Label, pins)
	if err != nil {
		return 0, err
	}
	return len(pins), hotset.Unpin(ctx, e.Store.Client, ks.Label, keys)
}

// ScheduledPins reads a keyspace's pins that have yet to begin, the earliest first.
func (e *Engine) ScheduledPins(ctx context.Context, ks *keyspace.Keyspace) ([]hotset.ScheduledPin, error) {
	return hotset.LoadSchedule(ctx, e.Store.Client, ks.Label, e.Store.Now())
}

// SelectKeys returns the keys of the ids that a query selects, on the server of a keyspace that has a query of its own.
func (e *Engine) SelectKeys(ctx context.Context, ks *keyspace.Keyspace, query string) (keys []string, err error) {
	table := e.table(ks)
	err = table.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
		keys, err = table.SelectKeys(ctx, t, query, MaxPins)
		return err
	})
	return keys, err
}

// HasIntegerIDs reports whether a keyspace's source says that its id is one integer. It is false if the source cannot be asked.
func (e *Engine) HasIntegerIDs(ctx context.Context, ks *keyspace.Keyspace) bool {
	src := e.spaces[ks].source
	t, err := src.Budget().Acquire(ctx, budget.Bulk)
	if err != nil {
		return false
	}
	defer t.Release()
	schema, err := src.Describe(ctx, t)
	return err == nil && schema.IntegerID
}

func setOf(keys []string) map[string]bool {
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}

// schedule is a daemon's copy of a keyspace's scheduled pins, kept only to be written back if Redis loses them.
type schedule struct {
	pins   []hotset.ScheduledPin
	size   int // of the set that they were read from
	loaded time.Time
}

// scheduleLife is how long a copy is trusted while the number of pins stays the same.
const scheduleLife = 5 * time.Minute

// syncSchedule starts the pins whose time has come, and returns a copy of the others: the last one, unless that is out of date.
func (e *Engine) syncSchedule(ctx context.Context, ks *keyspace.Keyspace, last schedule) (schedule, error) {
	if e.DryRun {
		return last, nil
	}
	size, err := hotset.Activate(ctx, e.Store.Client, ks.Label, e.Store.Now())
	switch {
	case err != nil:
		return last, err
	case size == 0:
		return schedule{}, nil
	case size == last.size && time.Since(last.loaded) < scheduleLife:
		return last, nil
	}
	pins, err := e.ScheduledPins(ctx, ks)
	if err != nil {
		return last, err
	}
	return schedule{pins: pins, size: size, loaded: time.Now()}, nil
}
