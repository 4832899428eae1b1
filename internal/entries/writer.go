package entries

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Writer is every step of the write protocols that changes Redis. A Cache takes the steps, and a DryRun
// stands in for them.
type Writer interface {
	// Lock takes the locks of some ids. release is to be called whatever the outcome.
	Lock(ctx context.Context, ks *keyspace.Keyspace, ids []string) (results []Result, release func(context.Context), err error)
	Swap(ctx context.Context, writes []Write) ([]Result, error)
	Add(ctx context.Context, writes []Write) ([]Result, error)
	// BeginFill records that some keys are about to be added, with the digests of their values, and EndFill erases that.
	BeginFill(ctx context.Context, label keyspace.Label, checks []outcome.Check) (Fill, error)
	EndFill(ctx context.Context, label keyspace.Label, f Fill) error
	Delete(ctx context.Context, keys []string) error
	Invalidate(ctx context.Context, keys []string, within time.Duration) ([]Result, error)
	// Unlink is a cheaper Invalidate for now. As many keys are Done as existed, but they need not be the same ones.
	Unlink(ctx context.Context, keys []string) ([]Result, error)
	// DeleteFields deletes entries that are fields of hashes. It is Refused for one that is absent.
	DeleteFields(ctx context.Context, f *codec.Format, names []string) ([]Result, error)

	// Ask calls request, which has an app fill keys and returns those that it should have. Those that exist afterwards are Done.
	Ask(ctx context.Context, keys []string, request func() (expected []string, err error)) ([]Result, error)
	// Own records that the keys' envelopes are Stoker's to unwrap, and Disown undoes that.
	Own(ctx context.Context, label keyspace.Label, keys []string) error
	Disown(ctx context.Context, label keyspace.Label, keys []string) error
}

// Lock implements Writer. The locks are renewed until their release, however slow the source is.
func (c *Cache) Lock(ctx context.Context, ks *keyspace.Keyspace, ids []string) ([]Result, func(context.Context), error) {
	locks := c.Locks(ks, ids...)
	results, err := locks.Take(ctx)
	stopRenewing := locks.Keep(ctx)
	return results, func(ctx context.Context) {
		stopRenewing()
		_, _ = locks.Release(ctx) // a lock that is not released expires
	}, err
}

// fillGrace is how long an app that answers before it writes has to do so.
const fillGrace = 200 * time.Millisecond

// Ask implements Writer.
func (c *Cache) Ask(ctx context.Context, keys []string, request func() ([]string, error)) ([]Result, error) {
	expected, failure := request()
	if late, _ := c.Missing(ctx, expected); len(late) > 0 { // the check below reports a failure
		select {
		case <-time.After(fillGrace):
		case <-ctx.Done():
		}
	}
	results, err := c.doneIf(ctx, keys, func(ttl time.Duration) bool { return ttl != NoKey })
	return results, cmp.Or(failure, err)
}

// Own implements Writer.
func (c *Cache) Own(ctx context.Context, label keyspace.Label, keys []string) error {
	return hotset.Own(ctx, c.rdb, label, keys)
}

// Disown implements Writer.
func (c *Cache) Disown(ctx context.Context, label keyspace.Label, keys []string) error {
	return hotset.Disown(ctx, c.rdb, label, keys)
}

// DryRun returns a Writer that changes nothing, and answers as if no app got in its way.
func DryRun(c *Cache) Writer { return dryRun{c} }

type dryRun struct{ cache *Cache }

func (dryRun) Lock(_ context.Context, _ *keyspace.Keyspace, ids []string) ([]Result, func(context.Context), error) {
	return slices.Repeat([]Result{Done}, len(ids)), func(context.Context) {}, nil
}

func (dryRun) Swap(_ context.Context, writes []Write) ([]Result, error) {
	return slices.Repeat([]Result{Done}, len(writes)), nil
}

func (d dryRun) Add(ctx context.Context, writes []Write) ([]Result, error) {
	return d.cache.doneIf(ctx, keysOf(writes), func(ttl time.Duration) bool { return ttl == NoKey })
}

func (d dryRun) Invalidate(ctx context.Context, keys []string, within time.Duration) ([]Result, error) {
	return d.cache.doneIf(ctx, keys, func(ttl time.Duration) bool { return ttl == NoTTL || ttl > within })
}

func (d dryRun) Unlink(ctx context.Context, keys []string) ([]Result, error) {
	return d.Invalidate(ctx, keys, 0)
}

func (d dryRun) DeleteFields(ctx context.Context, f *codec.Format, names []string) ([]Result, error) {
	results := make([]Result, len(names))
	err := d.cache.readFields(ctx, f, names, func(i int, e Entry) bool {
		results[i] = Done
		if e.Form == codec.Missing {
			results[i] = Refused
		}
		return true
	})
	return results, err
}

func (dryRun) Ask(_ context.Context, keys []string, _ func() ([]string, error)) ([]Result, error) {
	return slices.Repeat([]Result{Done}, len(keys)), nil
}

func (c *Cache) doneIf(ctx context.Context, keys []string, condition func(ttl time.Duration) bool) ([]Result, error) {
	results := make([]Result, len(keys))
	err := c.TTLs(ctx, keys, func(i int, ttl time.Duration) {
		results[i] = Refused
		if condition(ttl) {
			results[i] = Done
		}
	})
	return results, err
}

func (dryRun) BeginFill(context.Context, keyspace.Label, []outcome.Check) (Fill, error) {
	return Fill{}, nil
}

func (dryRun) EndFill(context.Context, keyspace.Label, Fill) error    { return nil }
func (dryRun) Delete(context.Context, []string) error                 { return nil }
func (dryRun) Own(context.Context, keyspace.Label, []string) error    { return nil }
func (dryRun) Disown(context.Context, keyspace.Label, []string) error { return nil }
