package main

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/client"
)

type items = client.Cache[item]

// asApp gives some work a way to open the keyspace, over connections that are already up. No daemon runs meanwhile.
func (s *site) asApp(ctx context.Context, work func(open func() (*items, error)) (time.Duration, error)) (time.Duration, error) {
	db, err := shop.Open(s.dsn, 4)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	rdb := s.connect()
	defer rdb.Close()
	if err := errors.Join(s.stopDaemon(ctx), db.PingContext(ctx), rdb.DBSize(ctx).Err()); err != nil {
		return 0, err
	}
	opts := client.Options{Keyspace: table(0), Key: prefix(0) + "<id>", IntegerIDs: s.name != uuidKeys, TTL: longTTL, LoadsPerSecond: 1_000_000}
	return work(func() (*items, error) {
		return client.NewBatch(rdb, opts, func(ctx context.Context, ids []string) (map[string]item, error) { return loadItems(ctx, db, 0, ids) })
	})
}

// calling times some calls on the sample's ids.
func (s *site) calling(ctx context.Context, calls func(cache *items, ids []string) error) (time.Duration, error) {
	return s.asApp(ctx, func(open func() (*items, error)) (time.Duration, error) {
		cache, err := open()
		if err != nil {
			return 0, err
		}
		defer cache.Close()
		ids := s.sampledIDs()
		return timed(func() error { return calls(cache, ids) })
	})
}

// reading is calling for reads, which have to return every row, and to find so many of them cached.
func (s *site) reading(ctx context.Context, hits int, read func(cache *items, ids []string, got map[string]item) error) (time.Duration, error) {
	got := map[string]item{}
	took, err := s.calling(ctx, func(cache *items, ids []string) error {
		return errors.Join(read(cache, ids, got), expect("hits", int(cache.Stats().Hits), hits))
	})
	want, loadErr := loadItems(ctx, s.tables, 0, s.sampledIDs())
	if err == nil && !maps.Equal(got, want) {
		err = errors.New("the values are not the rows")
	}
	return took, errors.Join(err, loadErr, s.allRight(ctx))
}

func getEach(ctx context.Context, cache *items, ids []string, got map[string]item) (err error) {
	for _, id := range ids {
		if got[id], err = cache.Get(ctx, id); err != nil {
			break
		}
	}
	return err
}

func getAll(ctx context.Context, cache *items, ids []string, got map[string]item) error {
	values, err := cache.GetMany(ctx, ids)
	maps.Copy(got, values)
	return err
}

func (s *site) get(ctx context.Context) (time.Duration, error) {
	return s.reading(ctx, s.sampleSize(), func(cache *items, ids []string, got map[string]item) error { return getEach(ctx, cache, ids, got) })
}

func (s *site) getMany(ctx context.Context) (time.Duration, error) {
	return s.reading(ctx, s.sampleSize(), func(cache *items, ids []string, got map[string]item) error { return getAll(ctx, cache, ids, got) })
}

// getMissing reads a tenth of the ids one by one, and the rest together.
func (s *site) getMissing(ctx context.Context) (time.Duration, error) {
	if _, err := s.onSample(ctx, redis.Pipeliner.Del); err != nil {
		return 0, err
	}
	return s.reading(ctx, 0, func(cache *items, ids []string, got map[string]item) error {
		return errors.Join(getEach(ctx, cache, ids[:len(ids)/10], got), getAll(ctx, cache, ids[len(ids)/10:], got))
	})
}

// invalidate gives half of the ids to each call.
func (s *site) invalidate(ctx context.Context) (time.Duration, error) {
	if _, err := s.calling(ctx, func(cache *items, ids []string) error { return getAll(ctx, cache, ids, map[string]item{}) }); err != nil {
		return 0, err
	}
	took, err := s.calling(ctx, func(cache *items, ids []string) error {
		return errors.Join(cache.Invalidate(ctx, ids[:len(ids)/2]...), cache.Added(ctx, ids[len(ids)/2:]...))
	})
	left, countErr := s.onSample(ctx, redis.Pipeliner.Exists)
	return took, errors.Join(err, countErr, expect("entries left", left, 0))
}

// openAndClose has a Cache make an id, take it apart and read it.
func (s *site) openAndClose(ctx context.Context) (time.Duration, error) {
	return s.asApp(ctx, func(open func() (*items, error)) (time.Duration, error) {
		return timed(func() error {
			cache, err := open()
			if err != nil {
				return err
			}
			defer cache.Close()
			id, err := cache.ID(s.id(1))
			_, getErr := cache.Get(ctx, id)
			return errors.Join(err, getErr, expect("parts", len(cache.Parts(id)), 1))
		})
	})
}

// onSample sends a command for each key of the sample, and returns the sum of the answers.
func (s *site) onSample(ctx context.Context, command func(redis.Pipeliner, context.Context, ...string) *redis.IntCmd) (sum int, err error) {
	pipe := s.cache.Pipeline()
	var answers []*redis.IntCmd
	for _, key := range s.sampledKeys() {
		answers = append(answers, command(pipe, ctx, key))
	}
	_, err = pipe.Exec(ctx)
	for _, answer := range answers {
		sum += int(answer.Val())
	}
	return sum, err
}
