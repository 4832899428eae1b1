package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// source is the app's loader and value type, in terms of the bytes that are cached.
type source struct {
	perLoad int // the most ids in one call of load
	load    func(ctx context.Context, ids []string) (map[string]string, error)
	decodes func(value string) error
}

// core is the part of a Cache that does not depend on the value's type.
type core struct {
	opts    Options
	ks      *keyspace.Keyspace
	source  source
	rdb     redis.UniversalClient
	entries *entries.Cache
	filter  *filter.Reader
	quick   *quickParser
	limits  limits
	local   *local // nil if there is none
	meter   meter
	breaker breaker
	// sharedKey stands for what the Cache shares with the daemon, which is all on one server. It never exists.
	sharedKey string

	// Concurrent callers share round trips through these.
	gets        *batcher[string, *redis.StringCmd]
	tests       *batcher[string, filter.Answer]
	sharedSteps *entries.Cache

	clock    redisconn.Clock // Redis's, by which expiries are written
	profile  atomic.Pointer[fromDaemon]
	synced   chan struct{} // closed after the first attempt to read the clock and the profile
	warnings *rate.Limiter

	life context.Context // ends at close
	end  context.CancelCauseFunc
	work sync.WaitGroup

	mu         sync.Mutex // also keeps work from starting once life has ended
	flights    map[string]*flight
	refreshing map[string]bool
	allowance  allowance
}

func newCore(rdb redis.UniversalClient, opts Options, src source) (*core, error) {
	if rdb == nil {
		return nil, errors.New("the Redis client is nil")
	}
	opts = opts.withDefaults()
	ks, err := opts.keyspace()
	if err != nil {
		return nil, err
	}
	if opts.OnError == nil {
		opts.OnError = func(err error) { slog.Warn("stoker: cache trouble", "keyspace", opts.Keyspace, "error", err) }
	}
	c := &core{
		opts: opts, ks: ks, source: src, rdb: rdb, filter: filter.NewReader(rdb, ks.Label), limits: newLimits(opts),
		synced: make(chan struct{}), warnings: rate.NewLimiter(1, 1),
		flights: map[string]*flight{}, refreshing: map[string]bool{},
	}
	c.breaker.failing, c.sharedKey = map[string]failures{}, ks.Label.Key("probe")
	c.filter.Down = c.unreachable
	c.filter.Fold = ks.Keys.FoldKey
	c.entries = entries.New(rdb, c.clock.Now)
	c.gets = newBatcher(c, c.sendGets, c.routeOf)
	c.tests = newBatcher(c, c.testFilter, func(context.Context, string) string { return wholeRedis })
	c.sharedSteps = entries.New(sharingClient{rdb, newBatcher(c, c.sendCommands, c.groupOf)}, c.clock.Now)
	c.quick = newQuickParser(&ks.Format)
	c.profile.Store(&fromDaemon{timing: ks.Timing})
	c.life, c.end = context.WithCancelCause(context.Background())
	if opts.LocalSize > 0 {
		c.local = newLocal(opts.LocalSize, opts.LocalTTL)
		c.work.Go(c.syncHotKeys)
	}
	c.work.Go(c.syncWithDaemon)
	return c, nil
}

func (c *core) close() {
	c.mu.Lock()
	c.end(ErrClosed)
	c.mu.Unlock()
	c.work.Wait()
	c.local.close()
}

// spawn runs work that Close waits for. It reports false if the Cache is closed already.
func (c *core) spawn(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return false
	}
	c.work.Go(work)
	return true
}

func (c *core) warn(err error) {
	if err != nil && c.life.Err() == nil && c.warnings.Allow() {
		c.opts.OnError(err)
	}
}

func (c *core) unreadable(key string, cause error) {
	c.warn(fmt.Errorf("the entry %q is left alone and its reads go to the loader: %w", key, cause))
}

// key returns an id's key, and whether that is an entry of the keyspace rather than, say, a lock.
func (c *core) key(id string) (string, bool) {
	key := c.ks.Key(id)
	same, ok := c.ks.ID(key)
	return key, ok && same == id
}

// entriesOf leaves out the ids that can have no entry.
func (c *core) entriesOf(all []string) (ids, keys []string) {
	for _, id := range all {
		if key, ok := c.key(id); ok {
			ids, keys = append(ids, id), append(keys, key)
		}
	}
	return ids, keys
}

// invalidate breaks the locks and only then deletes the keys. In the other order:
//  1. a fill loads the old row;
//  2. we delete the key, which is not there yet;
//  3. the fill writes, and releases a lock that is still its own;
//  4. we find no lock to break, and the old row stays cached.
func (c *core) invalidate(ctx context.Context, all []string) (failure error) {
	for batch := range slices.Chunk(all, batchSize) {
		ids, keys := c.entriesOf(batch)
		lockErr := c.entries.Locks(c.ks, ids...).Break(ctx)
		keyErr := c.entries.Delete(ctx, keys)
		c.local.drop(keys)
		if err := errors.Join(lockErr, keyErr); err != nil && failure == nil {
			failure = fmt.Errorf("stoker: invalidating %q: %w", keys[0], err)
		}
	}
	return failure
}
