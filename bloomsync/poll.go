package bloomsync

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/loop"
)

// A filter is in use only for as long as polls for new ids succeed. A daemon whose polls fall behind
// suspends it, which keeps all its keys, so that one good poll brings it back. If the daemon dies
// instead, the bitmap expires.
const (
	// shortLife is how long the bitmap lasts after a good poll.
	shortLife = 45 * time.Second
	// longLife is how long it lasts where no poll is relied on: it is suspended, the apps announce
	// every row, or it was built with no daemon.
	longLife = time.Hour

	// maxPollInterval is the longest time between polls that keeps a filter in use.
	maxPollInterval = 10 * time.Second
	// behindAfter is how long polls may fail before it is suspended, and leastPatience how long one poll
	// may take in any case.
	behindAfter   = 12 * time.Second
	leastPatience = 2 * time.Second
)

// target is the filter that a poll completes, of either layout.
type target struct {
	add  func(ids []string) error
	test func(ctx context.Context, keys ...string) ([]filter.Answer, error)
}

func (f *Filter) ownTarget(ctx context.Context) target {
	add := func(ids []string) error { return filter.Add(ctx, f.opts.Store.Client, f.ks.Label, f.keys(ids)...) }
	return target{add, f.reader.Test}
}

func (f *Filter) life() time.Duration {
	if f.ks.Bloom.Announced {
		return longLife
	}
	return shortLife
}

// keepUp keeps the filter in use for as long as new rows reach it, from the log or from polls for them.
func (f *Filter) keepUp(ctx context.Context, rec record, to target) error {
	if f.opts.Follower == nil {
		return f.pollIfDue(ctx, rec, to)
	}
	switch follower, err := f.opts.Follower(ctx); {
	case err != nil:
		return err
	case follower.Behind == "" && follower.Complete:
		return f.renew(ctx, rec.Floor, time.Now())
	case follower.Behind == "" || f.ks.Bloom.Announced:
		return f.pollIfDue(ctx, rec, to)
	case !rec.complete(): // it refuses nothing yet, so there is nothing to warn of
		_, err := f.suspendQuietly(ctx, follower.Behind)
		return err
	default:
		return f.suspend(ctx, follower.Behind)
	}
}

// pollIfDue polls for new ids if it is time to, and suspends a filter whose polls have fallen behind. A
// poll's failure is returned until another poll succeeds.
func (f *Filter) pollIfDue(ctx context.Context, rec record, to target) error {
	if rec.Floor != "" || f.readsAll(rec) {
		f.rest.stagger(time.Now(), f.share())
	} else {
		f.rest.until = time.Time{} // there is no query to rest from
	}
	if f.rest.over(time.Now()) {
		f.failure = f.poll(ctx, rec, to)
	}
	reason := f.behind()
	if reason == "" {
		return f.failure
	}
	return errors.Join(f.failure, f.suspend(ctx, reason))
}

// readsAll reports whether a poll has to read every id, since they are not integers.
func (f *Filter) readsAll(rec record) bool {
	return rec.Floor == "" && rec.complete() && !f.ks.Bloom.Announced
}

// poll adds the ids that the filter lacks, and only then renews its life.
func (f *Filter) poll(ctx context.Context, rec record, to target) error {
	began, g := time.Now(), loadGaps(rec.Gaps, rec.Floor)
	stop := f.suspendIfLate(ctx)
	floor, trouble, err := f.findNew(ctx, rec, g, to)
	stop()
	if err != nil {
		return fmt.Errorf("looking for new ids: %w", err)
	}
	if trouble != "" {
		return f.mayUnseal(ctx, "give_up", rec.Floor, trouble)
	}
	if floor != rec.Floor {
		if err := f.step(ctx, "advance", "", rec.Floor, floor, rec.Build, g.String()).Err(); err != nil {
			return fmt.Errorf("checking the filter: %w", err)
		}
	}
	if f.tooRare() {
		return nil
	}
	return f.renew(ctx, floor, began)
}

// renew says that the filter had every row at some time, and ends any suspension.
func (f *Filter) renew(ctx context.Context, floor string, complete time.Time) error {
	resumed, err := f.step(ctx, "renew", "", floor, f.life().Milliseconds(), f.opts.Store.Now().UnixMilli()).Bool()
	if err != nil {
		return fmt.Errorf("renewing the filter: %w", err)
	}
	f.polled = complete
	if resumed {
		f.opts.Log.Info("the filter has caught up with the table")
	}
	return nil
}

// findNew returns the next floor, or else why the filter has to be rebuilt.
func (f *Filter) findNew(ctx context.Context, rec record, g *gaps, to target) (floor, trouble string, err error) {
	if f.readsAll(rec) {
		return "", "", f.recheckAll(ctx, rec, to)
	}
	if rec.Floor == "" {
		return "", "", nil
	}
	floor, trouble, err = f.tail(ctx, rec.Floor, g, to.add)
	if err != nil || trouble != "" || f.tooRare() {
		return floor, trouble, err
	}
	return floor, "", f.recheckGaps(ctx, rec, g, to)
}

func (f *Filter) tooRare() bool { return f.rest.pause > maxPollInterval && !f.ks.Bloom.Announced }

// behind says why the polls do not keep the filter complete, if they do not.
func (f *Filter) behind() string {
	late := time.Since(f.polled) > behindAfter
	switch {
	case errors.Is(f.failure, errUnordered):
		return errUnordered.Error()
	case f.failure != nil && (late || f.tooRare()):
		return f.failure.Error()
	case f.tooRare() && f.rest.pause <= f.share().least:
		return fmt.Sprintf("%d filters share the budget, so new ids are looked for only every %v; raise mysql.max_queries_per_second",
			f.opts.Filters, f.rest.pause.Round(time.Second))
	case f.tooRare():
		return "looking for new ids is slow, and so is done too seldom; give the query an index on its id column, or raise mysql.max_connections"
	case late:
		return "the next look for new ids has yet to end"
	default:
		return ""
	}
}

// suspendIfLate suspends the filter if a poll is still waiting for MySQL when it falls behind.
func (f *Filter) suspendIfLate(ctx context.Context) (stop func()) {
	suspendedForABetterReason := f.behind() != "" && (f.failure != nil || f.tooRare())
	if suspendedForABetterReason {
		return func() {}
	}
	patience := max(behindAfter-time.Since(f.polled), leastPatience)
	return loop.Background(ctx, func(waiting context.Context) {
		if loop.Sleep(waiting, patience) == nil {
			_ = f.suspend(ctx, "a look for new ids is still waiting for MySQL") // pollIfDue tries again
		}
	})
}

// suspend has readers refuse nothing until the next good poll. An app's filter goes on refusing, and
// only its state changes. Where the apps announce every row, the filter needs no poll.
func (f *Filter) suspend(ctx context.Context, reason string) error {
	if f.ks.Bloom.Announced {
		return nil
	}
	first, err := f.suspendQuietly(ctx, reason)
	switch {
	case !first || reason == untended:
	case f.app != nil:
		f.opts.Log.Warn("the app's filter refuses new rows that the app does not add itself", "reason", reason)
	default:
		f.opts.Log.Warn("the filter refuses nothing until it has caught up with the table", "reason", reason)
	}
	return err
}

// suspendQuietly is suspend without the log. It reports whether the filter was not suspended already.
func (f *Filter) suspendQuietly(ctx context.Context, reason string) (first bool, err error) {
	first, err = f.step(ctx, "suspend", "", reason, longLife.Milliseconds(), f.opts.Store.Now().UnixMilli()).Bool()
	if err != nil {
		return false, fmt.Errorf("suspending the filter: %w", err)
	}
	return first, nil
}

const untended = "no daemon is tending it"

// Leave is for the process that has called Tend to call when it stops doing so. The filter is then
// suspended until a process tends it again. If Redis does not answer, the filter soon expires.
func (f *Filter) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = f.suspend(ctx, untended)
	_ = f.KeepParts(ctx) // for as long as the manifest now lasts
}
