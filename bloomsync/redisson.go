package bloomsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// endIDs is how many ids from each end of the table show which encoding the app uses.
const endIDs = 100

// The collector lets garbage grow as large as the live heap. Beside a bitmap of largeBytes that is too
// much, so a merge collects every collectEvery ids.
const (
	largeBytes   = 16 << 20
	collectEvery = 250_000
)

// appFilter is an app's own Redisson filter. It has no seal to take away, and refuses whatever it lacks,
// so whatever may have cost it an id ends in a merge of all ids.
type appFilter struct {
	*redisson.Filter
	// last is the config as this process last saw it, which outlasts a Redis that comes back empty.
	last atomic.Pointer[redisson.Config]
}

// snapshot reads the filter's outline, and remembers its config.
func (a *appFilter) snapshot(ctx context.Context) (redisson.Snapshot, error) {
	live, err := a.Snapshot(ctx)
	if live.Config.Exists() {
		a.last.Store(&live.Config)
	}
	return live, err
}

// known returns the filter's config, or the one that it had when it was last seen, if it ever was.
func (a *appFilter) known(live redisson.Snapshot, rec record) redisson.Config {
	c := cmp.Or(live.Config, rec.Receipt.Config)
	if last := a.last.Load(); last != nil {
		return cmp.Or(c, *last)
	}
	return c
}

// tendApp is Tend for an app's filter.
func (f *Filter) tendApp(ctx context.Context, paused bool) (rebuild string, err error) {
	live, err := f.app.snapshot(ctx)
	if err != nil {
		return "", err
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
	if !f.app.known(live, rec).Exists() && f.ks.Bloom.Redisson.ExpectedInsertions == 0 {
		return "", nil // no build can help until the app creates it
	}
	if rec.Build != f.seenIn { // what was added before that merge ended may have been lost
		f.seen, f.seenIn = nil, rec.Build
	}
	var pollErr error
	if live.Config.Exists() {
		pollErr = f.keepUp(ctx, rec, f.appTarget(ctx, live.Config))
	}
	rebuild, err = f.wanted(ctx, rec)
	return rebuild, errors.Join(pollErr, err)
}

func (f *Filter) appTarget(ctx context.Context, config redisson.Config) target {
	return target{func(ids []string) error { return f.app.Add(ctx, config, ids) }, f.app.Test}
}

// merge is one attempt at a build of an app's filter. A dry run has no lease.
func (f *Filter) merge(ctx context.Context, l *lease.Lease) (Build, error) {
	live, err := f.app.snapshot(ctx)
	if err != nil {
		return Build{}, err
	}
	config, err := f.configFor(ctx, live)
	if err != nil {
		return Build{}, err
	}
	if !config.Exists() {
		return Build{Withheld: "the app's filter does not exist; start the app, or set bloom.expected_insertions"}, nil
	}
	if err := f.checkEncoding(ctx, config); err != nil {
		return Build{}, err
	}
	if growth := config.Bytes() - live.Bytes; growth > 0 {
		if err := f.checkRoom(ctx, growth, f.ks.Bloom.Redisson.Name); err != nil {
			return Build{}, err
		}
	}
	floor, err := f.firstFloor(ctx) // before the walk, which therefore sees every id that the floor passes over
	if err != nil {
		return Build{}, err
	}
	bits, b, err := f.gather(ctx, config)
	if err != nil {
		return b, err
	}
	if b.IDs == 0 && !live.Config.Exists() {
		b.Withheld = "the query has no rows"
		return b, nil
	}

	d := f.newDraft(l)
	if l != nil {
		if err := d.step(ctx, "merging", redisson.Receipt{Config: config}); err != nil {
			return b, err
		}
	}
	b.FalsePositiveRate, err = bits.Merge(ctx, l == nil)
	if err != nil {
		return b, err
	}
	f.warnIfCrowded(config, b)
	if l == nil {
		return b, nil
	}
	receipt, err := bits.Finish(ctx, live.Node)
	if err == nil {
		err = d.step(ctx, "merged", receipt, floor, b.IDs, b.FalsePositiveRate, f.opts.Store.Now().UnixMilli())
	}
	b.Published = err == nil
	return b, err
}

// configFor returns the config to build for; the zero Config if there is none to be had.
func (f *Filter) configFor(ctx context.Context, live redisson.Snapshot) (redisson.Config, error) {
	rec, err := f.loadRecord(ctx)
	if err != nil {
		return redisson.Config{}, err
	}
	wanted := f.ks.Bloom.Redisson
	switch known := f.app.known(live, rec); {
	case known.Exists() || wanted.ExpectedInsertions == 0:
		return known, nil
	case live.Bytes > 0:
		return known, fmt.Errorf("the key %q holds something, but has no RBloomFilter's config beside it; check bloom.name, or delete the key", wanted.Name)
	default:
		return redisson.NewConfig(wanted.ExpectedInsertions, f.ks.Bloom.FalsePositiveRate)
	}
}

func (f *Filter) checkEncoding(ctx context.Context, config redisson.Config) error {
	t, err := f.opts.Lister.Budget().Acquire(ctx, budget.Bulk)
	if err != nil {
		return err
	}
	ids, err := f.opts.Lister.Newest(ctx, t, source.Cursor{}, endIDs)
	if err == nil {
		_, _, err = f.opts.Lister.IDs(ctx, t, source.Cursor{}, endIDs, func(id []byte) { ids = append(ids, string(id)) })
	}
	t.Release()
	if err != nil {
		return err
	}
	slices.Sort(ids)
	return f.app.CheckEncoding(ctx, config, slices.Compact(ids))
}

// gather reads every id into a bitmap.
func (f *Filter) gather(ctx context.Context, config redisson.Config) (*redisson.Bitmap, Build, error) {
	bits, b := f.app.NewBitmap(config), Build{Bytes: config.Bytes()}
	var unfit int64
	err := f.opts.Lister.EachID(ctx, func(id []byte) {
		if !bits.Add(id) {
			unfit++
			return
		}
		b.IDs++
		if b.IDs%collectEvery == 0 && b.Bytes >= largeBytes {
			runtime.GC()
		}
	})
	switch element := f.ks.Bloom.Redisson.Element; {
	case err != nil:
		return nil, b, err
	case unfit > 0 && b.IDs == 0:
		return nil, b, fmt.Errorf("none of the %d ids fits bloom.element = %q; set it to what the app adds", unfit, element)
	case unfit > 0:
		health.Warn(f.opts.Log, time.Hour, "ids that Java cannot hold as that element were left out of the filter", "ids", unfit, "element", element)
	}
	return bits, b, nil
}

// release hands a large bitmap that is no longer referred to back to the system.
func release(size int64) {
	if size >= largeBytes {
		debug.FreeOSMemory()
	}
}

// warnIfCrowded goes by the rate too, since the filter also holds whatever else the app has added.
func (f *Filter) warnIfCrowded(config redisson.Config, b Build) {
	if b.IDs > config.Expected || b.FalsePositiveRate > driftFactor*config.Probability {
		f.opts.Log.Warn("the app's filter is over capacity; only the app can make it anew, larger",
			"name", f.ks.Bloom.Redisson.Name, "ids", b.IDs, "expected_insertions", config.Expected,
			"false_positives", fmt.Sprintf("%.3g%%", 100*b.FalsePositiveRate))
	}
}

func (f *Filter) loadState(ctx context.Context) (filter.State, error) {
	if f.app != nil {
		return f.app.State(ctx)
	}
	return filter.LoadState(ctx, f.opts.Store.Client, f.ks.Label)
}
