package client

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// stepsFor returns what locks and writes some number of entries. The fills of single entries share their round
// trips. Each still has the answer to one step before it sends the next, so nothing rests on a pipeline's order.
func (c *core) stepsFor(n int) *entries.Cache {
	if n == 1 {
		return c.sharedSteps
	}
	return c.entries
}

// sharingClient is a Redis client whose pipelines of one command go through a batcher.
type sharingClient struct {
	redis.UniversalClient
	commands *batcher[redis.Cmder, error]
}

func (s sharingClient) Pipeline() redis.Pipeliner {
	return sharingPipeline{s.UniversalClient.Pipeline(), s.commands}
}

type sharingPipeline struct {
	redis.Pipeliner
	commands *batcher[redis.Cmder, error]
}

func (p sharingPipeline) Exec(ctx context.Context) ([]redis.Cmder, error) {
	if p.Len() != 1 {
		return p.Pipeliner.Exec(ctx)
	}
	cmds := []redis.Cmder{p.Cmds()[0]}
	p.Discard()
	// A fill ignores cancellation here, or it could take its next step before this one had been sent.
	failures, _ := p.commands.askUntil(ctx, nil, cmds)
	return cmds, failures[0]
}

func (c *core) sendCommands(ctx context.Context, cmds []redis.Cmder) []error {
	pipe := c.rdb.Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...) // only queues
	_, _ = pipe.Exec(ctx)               // each reply is examined
	failures := make([]error, len(cmds))
	for i, cmd := range cmds {
		failures[i] = cmd.Err()
	}
	return failures
}

// groupOf keeps a batch to one server. It also keeps apart the commands that must not be sent twice, since
// go-redis retries no part of a pipeline that has one.
func (c *core) groupOf(ctx context.Context, cmd redis.Cmder) string {
	server := c.routeOf(ctx, redisconn.KeyOf(cmd))
	if cmd.NoRetry() {
		return server + " once"
	}
	return server
}
