package redisconn

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/timing"
)

const (
	// A shared round trip waits this long for more commands, or until it has so many. Apps' commands wait behind it.
	gatherFor    = 5 * time.Millisecond
	mostGathered = 64
	// fewCallers gain less by sharing than they lose by that wait.
	fewCallers = 16
)

type (
	sharingKey struct{}
	sharedKey  struct{} // marks the shared round trip itself
)

// Sharing returns a context for small bookkeeping that some number of callers do side by side, as one for each keyspace.
// If they are many, what they send through Store.Client waits a moment and shares a round trip, which costs both ends
// far more than a command does. Each caller still has its answer before it goes on. A shared command is never resent.
// The context is not for a Conn or a Tx, whose commands would leave their connection.
func Sharing(ctx context.Context, callers int) context.Context {
	if callers <= fewCallers {
		return ctx
	}
	return context.WithValue(ctx, sharingKey{}, true)
}

// sharer is the redis.Hook that gathers those commands. Each shard has its own round trips, so that a frozen one holds
// up no other.
type sharer struct {
	store *Store

	mu        sync.Mutex
	gathering map[Shard]*trip
}

type trip struct {
	cmds       []redis.Cmder
	deadline   time.Time // the latest of its callers'
	full, done chan struct{}
}

func (*sharer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *sharer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if !s.share(ctx, cmd) {
			return next(alone(ctx), cmd)
		}
		return cmd.Err()
	}
}

func (s *sharer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if !s.share(ctx, cmds...) {
			return next(alone(ctx), cmds)
		}
		for _, cmd := range cmds {
			if cmd.Err() != nil {
				return cmd.Err()
			}
		}
		return nil
	}
}

// alone ends the sharing for whatever a command sets off. If it needs a new connection, go-redis sends that one's
// HELLO and SELECT through these hooks, and they must not go to another.
func alone(ctx context.Context) context.Context {
	if ctx.Value(sharingKey{}) == nil {
		return ctx
	}
	return context.WithValue(ctx, sharingKey{}, nil)
}

// share returns once some commands have their answers, or false at once if they have to go alone.
func (s *sharer) share(ctx context.Context, cmds ...redis.Cmder) bool {
	if ctx.Value(sharingKey{}) == nil || len(cmds) == 0 || len(cmds) > mostGathered/4 || ctx.Err() != nil {
		return false
	}
	sh := s.store.ShardOf(KeyOf(cmds[0]))
	if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return !s.fits(cmd, sh) }) {
		return false
	}
	t, isFirst := s.join(ctx, sh, cmds)
	if isFirst {
		s.send(sh, t)
	}
	<-t.done
	return true
}

// fits leaves out a command with no key, such as the MULTI of a transaction.
func (s *sharer) fits(cmd redis.Cmder, sh Shard) bool {
	key := KeyOf(cmd)
	return key != "" && s.store.ShardOf(key) == sh
}

// KeyOf returns the first key of one of the commands that Stoker sends, or "" if it has no arguments.
func KeyOf(cmd redis.Cmder) string {
	at := 1
	if strings.HasPrefix(cmd.Name(), "eval") {
		at = 3 // after the script and the number of keys
	}
	if at >= len(cmd.Args()) {
		return ""
	}
	return fmt.Sprint(cmd.Args()[at])
}

func (s *sharer) join(ctx context.Context, sh Shard, cmds []redis.Cmder) (t *trip, isFirst bool) {
	deadline, limited := ctx.Deadline()
	if !limited {
		deadline = time.Now().Add(time.Minute) // the client's own timeouts come first
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t, joined := s.gathering[sh]
	if !joined {
		t = &trip{full: make(chan struct{}), done: make(chan struct{})}
		s.gathering[sh] = t
	}
	t.cmds, t.deadline = append(t.cmds, cmds...), timing.Later(t.deadline, deadline)
	if len(t.cmds) >= mostGathered {
		delete(s.gathering, sh)
		close(t.full)
	}
	return t, !joined
}

func (s *sharer) send(sh Shard, t *trip) {
	defer close(t.done)
	select {
	case <-t.full:
	case <-time.After(gatherFor):
	}
	s.mu.Lock()
	if s.gathering[sh] == t {
		delete(s.gathering, sh)
	}
	s.mu.Unlock()

	ctx, cancel := context.WithDeadline(context.WithValue(context.Background(), sharedKey{}, true), t.deadline)
	defer cancel()
	pipe := s.store.Client.Pipeline()
	t.cmds[0] = once{t.cmds[0]}
	_ = pipe.BatchProcess(ctx, t.cmds...) // only queues
	_, _ = pipe.Exec(ctx)                 // each command has its own error
}

// once keeps go-redis from resending the pipeline that it is in. It would do so for the error of the first command
// alone, and so repeat the commands of other callers, who may since have lost their leases.
type once struct{ redis.Cmder }

func (once) NoRetry() bool { return true }
