package redisconn_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	. "github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/testenv"
)

func TestLackOfMemoryIsToldFromOtherRefusals(t *testing.T) {
	t.Parallel()
	ctx, rdb := t.Context(), connect(t, at(testenv.Redis(t, "--maxmemory", "1").Addr)).Client
	set := func(pipe redis.Pipeliner) error { return pipe.Set(ctx, "k", "v", 0).Err() }
	_, pipelined := rdb.Pipelined(ctx, set)
	for how, err := range map[string]error{
		"alone":         rdb.Set(ctx, "k", "v", 0).Err(),
		"in a pipeline": pipelined,
		"in a script":   rdb.Eval(ctx, "return redis.call('SET', KEYS[1], 'v')", []string{"k"}).Err(),
	} {
		if !Full(fmt.Errorf("writing: %w", err)) {
			t.Errorf("a write %s gave %v, which does not count as full", how, err)
		}
	}
	for _, err := range []error{nil, redis.Nil, rdb.Do(ctx, "nonsense").Err()} {
		if Full(err) {
			t.Errorf("%v counts as full", err)
		}
	}
}

func TestBookkeepingIsWrittenWhetherOrNotRedisIsFull(t *testing.T) {
	t.Parallel()
	for _, maxmemory := range []string{"0", "1"} {
		ctx, rdb := t.Context(), connect(t, at(testenv.Redis(t, "--maxmemory", maxmemory).Addr)).Client
		for _, member := range []string{"a", "b"} {
			pipe := rdb.Pipeline()
			Bookkeep(ctx, pipe, "SET", "string", member, "PX", time.Hour.Milliseconds())
			Bookkeep(ctx, pipe, "HSET", "hash", member, 1)
			Bookkeep(ctx, pipe, "HINCRBY", "hash", "n", 2)
			Bookkeep(ctx, pipe, "SADD", "set", member)
			Bookkeep(ctx, pipe, "ZADD", "zset", 1, member)
			_, err := pipe.Exec(ctx)
			must(t, err)
		}
		if err := Bookkeep(ctx, rdb, "SADD", "string", "c").Err(); !Refused(err) || Full(err) {
			t.Errorf("a write to a key of another type gave %v", err)
		}
		got := fmt.Sprintln(rdb.Get(ctx, "string").Val(), rdb.TTL(ctx, "string").Val() > 0,
			rdb.HGetAll(ctx, "hash").Val(), rdb.SCard(ctx, "set").Val(), rdb.ZRange(ctx, "zset", 0, -1).Val())
		if want := "b true map[a:1 b:1 n:4] 2 [a b]\n"; got != want {
			t.Errorf("maxmemory %s: got %q, want %q", maxmemory, got, want)
		}
	}
}

func TestOnlyAShardThatCannotEvictRefusesWrites(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), connect(t, at(testenv.Redis(t).Addr))
	for n := range 400 {
		must(t, s.Client.SetRange(ctx, fmt.Sprint("key:", n), 30_000, "x").Err())
	}
	for _, step := range []struct {
		policy, maxmemory string
		full              bool
	}{{"noeviction", "100mb", false}, {"noeviction", "8mb", true}, {"volatile-lru", "8mb", true}, {"allkeys-lru", "8mb", false}} {
		must(t, s.Client.ConfigSet(ctx, "maxmemory-policy", step.policy).Err())
		must(t, s.Client.ConfigSet(ctx, "maxmemory", step.maxmemory).Err())
		if full, _ := s.RefusesWrites(ctx, s.Shards()[0]); full != step.full {
			t.Errorf("%s at %s: full is %t", step.policy, step.maxmemory, full)
		}
	}
	if keys := s.Client.Keys(ctx, "stoker:*").Val(); len(keys) > 0 {
		t.Errorf("asking wrote %q", keys)
	}
}
