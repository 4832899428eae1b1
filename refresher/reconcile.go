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
)

// reconcile sees that some keys of a followed keyspace hold no old row. It asks the source only for the keys that are
// cached with a value that is not known, and for the absent ones that are to be restored.
func (r *Refresher) reconcile(ctx context.Context, j job) (outcome.Counts, error) {
	up, failure := r.onLiveShards(j.Keyspace, j.checks)
	var err error
	switch ks := j.Keyspace; {
	case j.Updates != nil:
		err = r.apply(ctx, j.of(up))
	case ks.Keys.Family(), ks.DeletesChanged() && j.Unnamed:
		err = r.deleteMembers(ctx, j.of(up))
	case ks.DeletesChanged() && (j.Why == intent.Committed || j.Why == intent.Resync): // the others compare the entry
		err = r.invalidate(ctx, j.of(up))
	default:
		own, others := ownAndOthers(ks, up)
		err = cmp.Or(r.update(ctx, j.of(own)), r.deleteMembers(ctx, j.of(others)))
	}
	var counts outcome.Counts
	for _, c := range j.checks {
		counts[c.Kind]++
	}
	return counts, cmp.Or(err, failure)
}

// update is reconcile for a keyspace whose changed keys are refreshed.
func (r *Refresher) update(ctx context.Context, j job) error {
	ks := j.Keyspace
	cached, absent, err := r.screen(ctx, ks, j.checks)
	for _, c := range absent {
		c.SetTransitions(nil)
	}
	fill := j.Restore && r.isOpen(ks, intent.Deleted)
	fillAll := fill && ks.Restore && len(absent) > 0 && r.hasRoom(ctx, ks, absent[0].Key)
	wanted := j.of(slices.DeleteFunc(absent, func(c *outcome.Check) bool { return !fillAll && (!fill || !r.opts.Hot(ks, c.Key)) }))
	wanted.Why = intent.Deleted
	return cmp.Or(r.reload(ctx, j.of(cached)), r.reload(ctx, wanted), err)
}

// Locks returns the TTL of each key's lock, if it has one that will expire. Nobody can hold a lock that is on
// a shard that is down.
func (r *Refresher) Locks(ctx context.Context, ks *keyspace.Keyspace, keys []string) (map[string]time.Duration, error) {
	if !ks.HasLocks() {
		return nil, nil
	}
	template := ks.Locks()
	asked, names := make([]string, 0, len(keys)), make([]string, 0, len(keys))
	for _, key := range keys {
		id, _ := ks.Keys.ID(key)
		if name := template.Key(id); !r.opts.Store.Down(name) {
			asked, names = append(asked, key), append(names, name)
		}
	}
	held := map[string]time.Duration{}
	err := r.cache.FewTTLs(ctx, names, func(i int, ttl time.Duration) {
		if ttl >= 0 {
			held[asked[i]] = ttl
		}
	})
	return held, err
}

// onLiveShards marks some checks as failed, and returns those that can be tried.
func (r *Refresher) onLiveShards(ks *keyspace.Keyspace, checks []*outcome.Check) (up []*outcome.Check, failure error) {
	up = make([]*outcome.Check, 0, len(checks))
	for _, c := range checks {
		c.Kind, c.Loaded = outcome.Failed, false
		if key, _ := ks.Keys.CutField(c.Key); r.opts.Store.Down(key) {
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
	var known []*outcome.Check
	unknown, absent := make([]*outcome.Check, 0, len(checks)), make([]*outcome.Check, 0, len(checks))
	for _, c := range checks {
		if c.Known != 0 {
			known = append(known, c)
		} else {
			unknown = append(unknown, c)
		}
	}
	ttls := r.cache.TTLs
	if len(unknown) > 0 && unknown[0].Turn == outcome.Recheck { // they were absent at their last checks
		ttls = r.cache.FewTTLs
	}
	err = ttls(ctx, checkedKeys(unknown), func(i int, ttl time.Duration) {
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

// reload gives keys their rows. Entries that are known to be old do not wait for a source that fails, or for a loader
// that needs more than one batch: they are deleted, where the gate allows that.
func (r *Refresher) reload(ctx context.Context, j job) (failure error) {
	ks, isOld := j.Keyspace, j.Why == intent.Committed
	for _, c := range j.checks {
		c.Kind, c.Known = outcome.Failed, 0
	}
	if isOld && ks.Loader != nil && j.size() > r.batchSize(ks) {
		j.checks, failure = r.evict(ctx, j)
	}
	if failure == nil || errors.Is(failure, redisconn.ErrShardDown) {
		_, err := r.inBatches(ctx, j)
		failure = cmp.Or(err, failure)
	}
	if !isOld || failure == nil || errors.Is(failure, redisconn.ErrShardDown) || ctx.Err() != nil {
		return failure
	}
	failed := slices.DeleteFunc(slices.Clone(j.checks), func(c *outcome.Check) bool { return c.Kind != outcome.Failed })
	if left, _ := r.evict(ctx, j.of(failed)); len(left) < len(failed) && !errors.Is(failure, errLoaderBusy) {
		r.warn(ks, "changed entries are deleted, since their rows cannot be loaded", failed[0].Key, "error", failure)
	}
	return failure
}

var errNotDeleted = errors.New("some changed entries may not be deleted")

// evict deletes changed entries without loading their rows, and returns those that the gate does not let go. A
// loader fills the deleted ones again at its own pace.
func (r *Refresher) evict(ctx context.Context, j job) (left []*outcome.Check, err error) {
	_, err = r.run(ctx, j, func(b *batch, ctx context.Context, j job) error {
		others, err := b.evict(ctx, j.keys())
		if err == nil && len(others) > 0 {
			return errNotDeleted
		}
		return err
	})
	var deleted []string
	for _, c := range j.checks {
		switch {
		case c.Kind == outcome.Deleted:
			deleted = append(deleted, c.Key)
		case !c.Settled():
			left = append(left, c)
		}
	}
	if ks := j.Keyspace; ks.Loader != nil {
		r.dropped(ks, len(r.queueOf(ks).offer(ks, requests, deleted)))
	}
	if errors.Is(err, errNotDeleted) {
		err = nil
	}
	return left, err
}
