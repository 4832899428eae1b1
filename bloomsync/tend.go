package bloomsync

import (
	"context"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
)

const (
	// The added set is large at a tenth of the ids, within these bounds.
	largeAddedMin = 20_000
	largeAddedMax = 250_000

	// recountAfter gives a table that is being reloaded time to show that it is.
	recountAfter = time.Minute
)

// Tend keeps the filter up between rebuilds, and is to be called every second by one process.
// It returns a reason when the filter should be rebuilt, and repeats that ever more slowly for as long
// as it holds. While paused it leaves the database alone, asks for nothing and marks the filter as unsure.
func (f *Filter) Tend(ctx context.Context, paused bool) (rebuild string, err error) {
	if f.app != nil {
		return f.tendApp(ctx, paused)
	}
	if err := f.mayUnseal(ctx, "verify"); err != nil {
		return "", err
	}
	if paused {
		return "", f.renew(ctx, filter.Unsure, workPaused)
	}
	rec, err := f.loadRecord(ctx)
	if err != nil {
		return "", err
	}
	if err := f.keepUp(ctx, rec, f.ownTarget(ctx)); err != nil {
		return "", err
	}
	return f.wanted(ctx, rec)
}

func (f *Filter) keys(ids []string) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = f.ks.Key(id)
	}
	return keys
}

// mayUnseal runs a step that answers with a reason if it unsealed the filter.
func (f *Filter) mayUnseal(ctx context.Context, step string, args ...any) error {
	reason, err := f.step(ctx, step, "", args...).Text()
	if err != nil {
		return fmt.Errorf("checking the filter: %w", err)
	}
	if reason != "" && f.app == nil {
		f.opts.Log.Warn("the filter refuses nothing until it is rebuilt", "reason", reason)
	}
	return nil
}

// wanted returns the reason for a rebuild, if there is one and this is the time to ask.
func (f *Filter) wanted(ctx context.Context, rec record) (string, error) {
	// The lease is read first, or a build that ends between the two reads would seem to be missing.
	building, err := f.building(ctx)
	if err != nil {
		return "", err
	}
	state, err := f.loadState(ctx)
	if err != nil {
		return "", err
	}
	now := time.Now()
	f.drift.noteBuild(rec.Build)
	if building {
		f.pace.restart(now)
		return "", nil
	}
	confirming := rec.Unconfirmed > 0 && f.opts.Store.Now().Sub(time.UnixMilli(rec.UnconfirmedAt)) < recountAfter
	if confirming || f.pace.Waiting(now) {
		return "", nil
	}

	var reason string
	switch {
	case !state.Intact():
		reason = state.Reason
	case f.app != nil: // no merge lowers its rate
	case state.Added >= min(max(state.IDs/10, largeAddedMin), largeAddedMax):
		reason = fmt.Sprintf("%d keys were added since it was built", state.Added)
	default:
		reason = f.drift.take(now, state.FalsePositiveRate, f.ks.Bloom.FalsePositiveRate)
	}
	if reason != "" {
		f.pace.asked(now)
	}
	return reason, nil
}
