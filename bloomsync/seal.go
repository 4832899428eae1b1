package bloomsync

import (
	"context"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
)

// A filter that has lost no key is in one of two states, which a member of its added set tells readers:
//
//   - complete, while its apps announce or its follower is current: they refuse every id that it lacks;
//   - unsure, otherwise: they refuse such ids only under a flood.
//
// Polls never make a filter complete, since a new row can have any id.
const (
	// shortLife is how long the bitmap lasts while the seal rests on the follower. A daemon that dies
	// cannot take the seal away, so the bitmap expires instead.
	shortLife = 45 * time.Second
	// longLife is how long it lasts otherwise.
	longLife = time.Hour
)

// Why new rows may not be reaching a filter.
const (
	workPaused = "database work is paused, so new ids are not added"
	untended   = "no daemon is tending it"
)

// keepUp tells readers whether the filter is complete, and polls for new ids where no log shows them.
func (f *Filter) keepUp(ctx context.Context, rec record, to target) error {
	follower, err := f.follower(ctx)
	if err != nil {
		return err
	}
	if follower.hasEveryRow() {
		return f.renew(ctx, filter.Seal, "")
	}
	// Readers of Stoker's own filter find new rows themselves until the follower is back. Redisson's do not.
	awaitsFollower := follower.Behind != "" && f.app == nil && !f.ks.Bloom.Announced
	if awaitsFollower {
		return f.renew(ctx, filter.Unsure, follower.Behind)
	}
	err = f.renew(ctx, filter.Unsure, f.pollTrouble()) // first, since a poll may take long
	if err != nil {
		return err
	}
	return f.pollIfDue(ctx, rec, to)
}

// renew puts a mark, Seal or Unsure, on a filter that has lost no key, and renews its life. It also
// records the trouble that keeps new rows from reaching the filter, if there is any.
func (f *Filter) renew(ctx context.Context, mark, trouble string) error {
	life := longLife
	if f.ks.Bloom.Announced { // it needs nothing of the daemon to be complete
		mark, trouble = filter.Seal, ""
	} else if mark == filter.Seal {
		life = shortLife
	}
	news, err := f.step(ctx, "renew", "", mark, trouble, life.Milliseconds(), f.opts.Store.Now().UnixMilli()).Bool()
	switch {
	case err != nil:
		return fmt.Errorf("renewing the filter: %w", err)
	case !news || trouble == untended:
	case trouble == "":
		f.opts.Log.Info("the filter has caught up with the table")
	case f.app != nil:
		f.opts.Log.Warn("the app's filter refuses new rows that the app does not add itself", "reason", trouble)
	default:
		f.opts.Log.Warn("under a flood, the filter refuses new rows until it has caught up with the table", "reason", trouble)
	}
	return nil
}

// Leave is for the process that has called Tend to call when it stops doing so. The filter is then
// unsure until a process tends it again. If Redis does not answer, a seal that needs a daemon soon expires.
func (f *Filter) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = f.renew(ctx, filter.Unsure, untended)
	_ = f.KeepParts(ctx) // for as long as the manifest now lasts
}
