package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/codec"
)

// batchSize is the most ids in one pipeline, and in one call of a batch loader.
const batchSize = 500

// Cache reads one keyspace's values, which are stored as JSON. It is safe for concurrent use.
type Cache[T any] struct {
	core      *core
	converter converter[T]
}

// New returns a Cache that gets a missing id's value from load, which returns ErrNotFound if there is no
// such row. It does not wait for Redis, and never closes rdb.
//
// One call of load serves many callers. So it runs on a goroutine of its own, with the first caller's
// context values but not its deadline, and must read committed rows from the primary.
func New[T any](rdb redis.UniversalClient, opts Options, load func(ctx context.Context, id string) (T, error)) (*Cache[T], error) {
	if load == nil {
		return nil, errNoLoader
	}
	return newCache(rdb, opts, 1, func(ctx context.Context, ids []string) (map[string]T, error) {
		v, err := load(ctx, ids[0])
		if errors.Is(err, ErrNotFound) {
			return nil, nil
		}
		return map[string]T{ids[0]: v}, err
	})
}

// NewBatch is New for a loader that takes up to 500 ids and leaves out those with no row, so that the
// misses of a GetMany cost one query.
func NewBatch[T any](rdb redis.UniversalClient, opts Options, load func(ctx context.Context, ids []string) (map[string]T, error)) (*Cache[T], error) {
	if load == nil {
		return nil, errNoLoader
	}
	return newCache(rdb, opts, batchSize, load)
}

var errNoLoader = errors.New("stoker: the loader is nil")

func newCache[T any](rdb redis.UniversalClient, opts Options, perLoad int, load func(context.Context, []string) (map[string]T, error)) (*Cache[T], error) {
	convert, err := newConverter[T](opts.Format.Text)
	if err != nil {
		return nil, fmt.Errorf("stoker: %w", err)
	}
	core, err := newCore(rdb, opts, source{
		perLoad: perLoad,
		decodes: func(value string) error { _, err := convert.decode(value); return err },
		load: func(ctx context.Context, ids []string) (map[string]string, error) {
			rows, err := load(ctx, ids)
			if err != nil {
				return nil, err
			}
			values := make(map[string]string, len(rows))
			for id, row := range rows {
				values[id], err = convert.encode(row)
				if err != nil {
					return nil, err
				}
			}
			return values, nil
		},
	})
	if err != nil {
		return nil, fmt.Errorf("stoker: %w", err)
	}
	return &Cache[T]{core: core, converter: convert}, nil
}

// Get returns an id's value from the first place that has it: the local cache, Redis, or the loader. It
// returns ErrNotFound if the filter, a null marker or the loader says that there is no such row. A filter
// that may lack new rows is believed only while more than 20 ids a second are asked for that it lacks.
// A Redis that fails is no error: the loader is asked, within the same limits. After a few failures
// it is asked at once, until Redis answers again.
func (c *Cache[T]) Get(ctx context.Context, id string) (v T, err error) {
	r, err := c.core.begin(id)
	if err != nil {
		return v, err
	}
	if r.entry.Form != codec.Missing {
		return c.value(&r)
	}
	if !r.direct {
		if v, ok := c.hit(ctx, &r, c.core.get(ctx, r.key)[0]); ok {
			return v, r.err
		}
	}
	missed := r // a copy, so that a hit leaves r off the heap
	c.core.resolve(ctx, []*read{&missed})
	return c.value(&missed)
}

// GetMany is Get for several ids, in one round trip for every 500. Ids that have no row are left out of
// the result. With an error, which is the first one met, the result has the values that were found.
func (c *Cache[T]) GetMany(ctx context.Context, ids []string) (map[string]T, error) {
	values := make(map[string]T, len(ids))
	var failure error
	keep := func(id string, v T, err error) {
		if err == nil {
			values[id] = v
		} else if failure == nil && !errors.Is(err, ErrNotFound) {
			failure = err
		}
	}
	for batch := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), batchSize) {
		var asked, missed []*read
		var keys []string
		for _, id := range batch {
			r, err := c.core.begin(id)
			r.err = err
			switch {
			case err != nil || r.entry.Form != codec.Missing:
				v, err := c.value(&r)
				keep(id, v, err)
			case r.direct:
				missed = append(missed, &r)
			default:
				asked, keys = append(asked, &r), append(keys, r.key)
			}
		}
		replies := c.core.get(ctx, keys...)
		for i, r := range asked {
			if v, ok := c.hit(ctx, r, replies[i]); ok {
				keep(r.id, v, r.err)
			} else {
				missed = append(missed, r)
			}
		}
		c.core.resolve(ctx, missed)
		for _, r := range missed {
			v, err := c.value(r)
			keep(r.id, v, err)
		}
	}
	return values, failure
}

// hit reports whether Redis's reply answers a read, with a value or with r.err.
func (c *Cache[T]) hit(ctx context.Context, r *read, reply *redis.StringCmd) (v T, ok bool) {
	err := reply.Err()
	if err != nil || c.core.breaker.troubled.Load() {
		c.core.observe(ctx, r.key, err)
	}
	r.entry, ok = c.core.quick.parse(reply.Val())
	if ok && !c.core.expired(&r.entry) {
		v, err = c.converter.decode(r.entry.Value)
		if err == nil {
			c.core.served(r)
			return v, true
		}
	}
	if !c.core.take(ctx, r, reply) {
		return v, false
	}
	if r.entry.Form == codec.Marker {
		r.err = ErrNotFound
		c.core.served(r)
		return v, true
	}
	v, err = c.converter.decode(r.entry.Value)
	if err != nil {
		r.bypass = true
		c.core.unreadable(r.key, err)
		return v, false
	}
	c.core.served(r)
	return v, true
}

func (c *Cache[T]) value(r *read) (v T, err error) {
	switch {
	case r.err != nil:
		return v, r.err
	case r.entry.Form == codec.Marker:
		return v, ErrNotFound
	}
	v, err = c.converter.decode(r.entry.Value)
	if err != nil {
		return v, fmt.Errorf("stoker: the value loaded for %q: %w", r.key, err)
	}
	return v, nil
}

// Invalidate drops the ids' entries. Call it after the commit that changed or deleted their rows. It also
// stops a load that is under way, in any process, from leaving the old row cached.
//
// It goes on when ctx is cancelled, since the commit stands. After an error the old rows may still be
// cached, so try again. It waits for Redis even while reads do not.
func (c *Cache[T]) Invalidate(ctx context.Context, ids ...string) error {
	return c.core.invalidate(context.WithoutCancel(ctx), ids)
}

// Added announces new rows, so that neither the filter nor a null marker denies them. Call it after the
// commit. Like Invalidate it goes on when ctx is cancelled, and is safe to repeat after an error.
func (c *Cache[T]) Added(ctx context.Context, ids ...string) error {
	ctx = context.WithoutCancel(ctx)
	_, keys := c.core.entriesOf(ids)
	err := filter.Add(ctx, c.core.rdb, c.core.ks.Label, c.core.ks.Keys.WithFolded(keys)...)
	if err != nil {
		err = fmt.Errorf("stoker: %w", err)
	}
	return errors.Join(err, c.core.invalidate(ctx, ids))
}

// Stats returns the counts since the Cache was made.
func (c *Cache[T]) Stats() Stats { return c.core.meter.stats() }

// Close cancels the loads that are under way, waits for them to release their locks, and sends a last
// report. A loader that ignores its context is waited for until LoadTimeout. Reads then return ErrClosed.
func (c *Cache[T]) Close() { c.core.close() }
