package redisconn_test

import (
	"fmt"
	"testing"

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
