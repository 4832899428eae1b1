package refresher

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	// deletesPerSecond bounds the deletes of keys that no change has named, since each may cost the app a miss.
	deletesPerSecond = 5000
	// loaderPatience is how long a changed entry stays while its loader is busy or backed off from.
	loaderPatience = 500 * time.Millisecond
)

// Reconcile sees that some distinct keys of a followed keyspace hold no old row, and records in each check
// how that went. It asks the source only for the keys that are cached with a value that is not known, and,
// if fill is set, for the absent ones that are hot or to be restored.
func (r *Refresher) Reconcile(ctx context.Context, ks *keyspace.Keyspace, checks []outcome.Check, why intent.Reason, fill bool) error {
	up, failure := r.onLiveShards(checks)
	if ks.Follow.Delete {
		err := r.invalidate(ctx, ks, up)
		if ks.AppWrites() && why == intent.Committed {
			r.requestAgain(ctx, ks, up, fill && ks.Restore)
		}
		return cmp.Or(err, failure)
	}
	cached, absent, err := r.screen(ctx, ks, up)
	for _, c := range absent {
		c.SetTransitions(nil)
	}
	fill = fill && r.closed(ks, intent.Deleted) == nil
	restore := fill && ks.Restore && len(absent) > 0 && r.hasRoom(ctx, ks, absent[0].Key)
	absent = slices.DeleteFunc(absent, func(c *outcome.Check) bool { return !restore && (!fill || !r.opts.Hot(ks, c.Key)) })
	return cmp.Or(r.reload(ctx, ks, cached, why), r.reload(ctx, ks, absent, intent.Deleted), err, failure)
}

// Withdraw deletes those of some distinct keys that Stoker may have filled, where the gate allows that.
func (r *Refresher) Withdraw(ctx context.Context, ks *keyspace.Keyspace, keys []string) (deleted int, err error) {
	checks := make([]outcome.Check, len(keys))
	for i, key := range keys {
		checks[i].Key = key
	}
	up, failure := r.onLiveShards(checks)
	err = r.reload(ctx, ks, up, intent.Withdraw)
	return countDeleted(up), cmp.Or(err, failure)
}

// Locks returns the TTL of each key's lock, if it has one that will expire. Nobody can hold a lock that is on
// a shard that is down.
func (r *Refresher) Locks(ctx context.Context, ks *keyspace.Keyspace, keys []string) (map[string]time.Duration, error) {
	template := ks.Locks()
	asked, names := make([]string, 0, len(keys)), make([]string, 0, len(keys))
	for _, key := range keys {
		id, _ := ks.Keys.ID(key)
		if name := template.Key(id); !r.opts.Store.Down(name) {
			asked, names = append(asked, key), append(names, name)
		}
	}
	held := map[string]time.Duration{}
	err := r.cache.TTLs(ctx, names, func(i int, ttl time.Duration) {
		if ttl >= 0 {
			held[asked[i]] = ttl
		}
	})
	return held, err
}

// onLiveShards marks some checks as failed, and returns those that can be tried.
func (r *Refresher) onLiveShards(checks []outcome.Check) (up []*outcome.Check, failure error) {
	for i := range checks {
		c := &checks[i]
		c.Kind, c.Loaded = outcome.Failed, false
		if r.opts.Store.Down(c.Key) {
			failure = redisconn.ErrShardDown
		} else {
			up = append(up, c)
		}
	}
	return up, failure
}

// hasRoom reports whether keys can be filled without evicting others.
func (r *Refresher) hasRoom(ctx context.Context, ks *keyspace.Keyspace, key string) bool {
	err := r.opts.Store.CheckRoom(ctx)
	if err != nil {
		r.warn(ks, "changed rows that are not cached are not restored while Redis is nearly full", key, "error", err)
	}
	return err == nil
}

// screen returns the keys that hold a value that is not known, and those that are absent.
func (r *Refresher) screen(ctx context.Context, ks *keyspace.Keyspace, checks []*outcome.Check) (cached, absent []*outcome.Check, err error) {
	var known, unknown []*outcome.Check
	for _, c := range checks {
		if c.Known != 0 {
			known = append(known, c)
		} else {
			unknown = append(unknown, c)
		}
	}
	err = r.cache.TTLs(ctx, checkedKeys(unknown), func(i int, ttl time.Duration) {
		c := unknown[i]
		if ttl == entries.NoKey {
			c.Kind, absent = outcome.NotDue, append(absent, c)
		} else {
			cached = append(cached, c)
		}
	})
	for part := range slices.Chunk(known, source.MaxBatch) {
		err = cmp.Or(err, r.cache.Read(ctx, &ks.Format, checkedKeys(part), func(i int, e entries.Entry) bool {
			switch c := part[i]; {
			case e.Form == codec.Missing:
				c.Kind, absent = outcome.NotDue, append(absent, c)
			case digestOfEntry(e) == c.Known:
				c.Kind = outcome.NotDue
			default:
				cached = append(cached, c)
			}
			return true
		}))
	}
	return cached, absent, err
}

// reload runs a write protocol over keys, in batches of even size. Entries that are known to be old do not wait for a
// source that fails, or for a loader that needs more than one batch: they are deleted, where the gate allows that.
func (r *Refresher) reload(ctx context.Context, ks *keyspace.Keyspace, checks []*outcome.Check, why intent.Reason) (failure error) {
	src := r.opts.Sources[ks]
	for _, c := range checks {
		c.Kind = outcome.Failed
	}
	if why == intent.Committed && ks.Loader != nil && len(checks) > src.BatchSize() {
		checks, failure = r.evict(ctx, ks, checks)
	}
	for rest := checks; len(rest) > 0 && (failure == nil || errors.Is(failure, redisconn.ErrShardDown)); {
		batches := 1 + (len(rest)-1)/src.BatchSize()
		part := rest[:1+(len(rest)-1)/batches]
		rest = rest[len(part):]
		failure = cmp.Or(r.reloadBatch(ctx, ks, part, why), failure)
	}
	if why != intent.Committed || failure == nil || errors.Is(failure, redisconn.ErrShardDown) || ctx.Err() != nil {
		return failure
	}
	failed := slices.DeleteFunc(slices.Clone(checks), func(c *outcome.Check) bool { return c.Kind != outcome.Failed })
	if left, _ := r.evict(ctx, ks, failed); len(left) < len(failed) && !errors.Is(failure, errLoaderBusy) {
		r.warn(ks, "changed entries are deleted, since their rows cannot be loaded", failed[0].Key, "error", failure)
	}
	return failure
}

var errLoaderBusy = errors.New("the loader is busy, or is being backed off from")

func (r *Refresher) reloadBatch(ctx context.Context, ks *keyspace.Keyspace, checks []*outcome.Check, why intent.Reason) error {
	priority, waiting := budget.Refresh, ctx
	unnamed := why == intent.Resync || why == intent.Withdraw
	if unnamed {
		priority = budget.Bulk
	} else if ks.Loader != nil {
		var cancel func()
		waiting, cancel = context.WithTimeout(ctx, loaderPatience)
		defer cancel()
	}
	t, err := r.opts.Sources[ks].Budget().Acquire(waiting, priority)
	if err != nil {
		return cmp.Or(ctx.Err(), errLoaderBusy)
	}
	err = r.runChecks(ctx, ks, t, checks, func(ctx context.Context, b *batch) error { return b.write(ctx, checkedKeys(checks), why) })
	t.Release()
	if unnamed {
		err = cmp.Or(err, r.paceDeletes(ctx, checks))
	}
	return err
}

// runChecks runs a protocol over the keys of some checks, and records in each how that went.
func (r *Refresher) runChecks(ctx context.Context, ks *keyspace.Keyspace, t *budget.Ticket, checks []*outcome.Check, protocol func(context.Context, *batch) error) error {
	if len(checks) == 0 {
		return nil
	}
	tracked := make(map[string]*outcome.Check, len(checks))
	for _, c := range checks {
		tracked[c.Key], c.Kind, c.Known = c, outcome.Failed, 0
	}
	_, err := r.run(ctx, ks, t, len(checks), func(ctx context.Context, b *batch) error {
		b.tracked = tracked
		return protocol(ctx, b)
	})
	// After any other failure a key may have been written and not confirmed.
	confirmed := err == nil || errors.Is(err, redisconn.ErrShardDown) || errors.Is(err, errNotDeleted)
	for _, c := range checks {
		if confirmed || c.Kind == outcome.Deleted {
			c.Loaded = t != nil
		} else {
			c.Kind, c.Known = outcome.Failed, 0
		}
	}
	return err
}

var errNotDeleted = errors.New("some changed entries may not be deleted")

// evict deletes changed entries without loading their rows, and returns those that the gate does not let go. A
// loader fills the deleted ones again at its own pace.
func (r *Refresher) evict(ctx context.Context, ks *keyspace.Keyspace, checks []*outcome.Check) (left []*outcome.Check, err error) {
	err = r.runChecks(ctx, ks, nil, checks, func(ctx context.Context, b *batch) error {
		others, err := b.evict(ctx, checkedKeys(checks))
		if err == nil && len(others) > 0 {
			return errNotDeleted
		}
		return err
	})
	var deleted []string
	for _, c := range checks {
		switch {
		case c.Kind == outcome.Deleted:
			deleted = append(deleted, c.Key)
		case !c.Settled():
			left = append(left, c)
		}
	}
	if ks.Loader != nil {
		r.dropped(ks, len(r.queueOf(ks).offer(ks, requests, deleted)))
	}
	if errors.Is(err, errNotDeleted) {
		err = nil
	}
	return left, err
}

// paceDeletes waits for as long as the deletes among some checks call for.
func (r *Refresher) paceDeletes(ctx context.Context, checks []*outcome.Check) error {
	return r.deletes.WaitN(ctx, min(countDeleted(checks), r.deletes.Burst()))
}

func countDeleted(checks []*outcome.Check) (n int) {
	for _, c := range checks {
		if c.Kind == outcome.Deleted || c.Kind == outcome.Nulled {
			n++
		}
	}
	return n
}

func checkedKeys(checks []*outcome.Check) []string {
	keys := make([]string, len(checks))
	for i, c := range checks {
		keys[i] = c.Key
	}
	return keys
}
