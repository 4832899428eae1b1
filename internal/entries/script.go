package entries

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/redisconn"
)

// script is Lua that runs over a batch of keys. It must be safe to repeat, because go-redis resends a pipeline
// whose reply was lost, unless it is sent once.
type script struct {
	source, digest string
	noRetry        bool
}

func newScript(source string) script {
	return script{source: source, digest: redis.NewScript(source).Hash()}
}

func (s script) once() script {
	s.noRetry = true
	return s
}

type scriptOnce struct{ *redis.Cmd }

func (scriptOnce) NoRetry() bool { return true }

// scriptCall is one run of a script, over the keys from one index up to another.
type scriptCall struct {
	from, to int
	reply    *redis.Cmd
}

func scriptCalls(from, to, size int) (calls []scriptCall) {
	for ; from < to; from += size {
		calls = append(calls, scriptCall{from: from, to: min(from+size, to)})
	}
	return calls
}

// eval runs a script over keys, as many at a time as the server allows. The script gets the shared
// arguments, then whatever own appends for each of its keys, and returns a Result per key.
func (c *Cache) eval(ctx context.Context, script script, keys []string, shared []any, own func(args []any, i int) []any) ([]Result, error) {
	var args []any // reused, since each call's are copied
	argsOf := func(call scriptCall) []any {
		args = append(args[:0], shared...)
		for i := call.from; own != nil && i < call.to; i++ {
			args = own(args, i)
		}
		return args
	}
	send := func(calls []scriptCall) []scriptCall {
		c.sendScripts(ctx, script, keys, calls, argsOf)
		return calls
	}

	size := keysPerScript
	if c.slotted.Load() {
		size = 1
	}
	var answered, again []scriptCall
	inSteps(ctx, len(keys), func(from, to int) {
		for _, call := range send(scriptCalls(from, to, size)) {
			if size > 1 && spansSlots(call.reply.Err()) {
				again = append(again, scriptCalls(call.from, call.to, 1)...)
			} else {
				answered = append(answered, call)
			}
		}
	})
	if len(again) > 0 {
		c.slotted.Store(true)
		answered = append(answered, send(again)...)
	}

	results := make([]Result, len(keys))
	var failure error
	for _, call := range answered {
		answers, err := call.reply.Int64Slice()
		failure = worse(failure, err)
		for i, answer := range answers {
			if answer == Gone {
				answer = int64(Refused)
			}
			results[call.from+i] = Result(answer)
		}
	}
	return results, failure
}

// sendScripts leaves each call's reply, or its error, in the call.
func (c *Cache) sendScripts(ctx context.Context, s script, keys []string, calls []scriptCall, argsOf func(scriptCall) []any) {
	pipe := c.rdb.Pipeline()
	queue := func(call *scriptCall, command, body string) {
		own := argsOf(*call)
		args := append(make([]any, 0, 3+call.to-call.from+len(own)), command, body, call.to-call.from)
		for _, key := range keys[call.from:call.to] {
			args = append(args, key)
		}
		call.reply = redis.NewCmd(ctx, append(args, own...)...)
		call.reply.SetFirstKeyPos(3)
		var cmd redis.Cmder = call.reply
		if s.noRetry {
			cmd = scriptOnce{call.reply}
		}
		_ = pipe.Process(ctx, cmd) // only queues
	}
	for n := range calls {
		queue(&calls[n], "evalsha", s.digest)
	}
	_, _ = pipe.Exec(ctx) // Exec reports only the first error; each reply is examined instead
	for n := range calls {
		if redis.HasErrorPrefix(calls[n].reply.Err(), "NOSCRIPT") {
			queue(&calls[n], "eval", s.source)
		}
	}
	_, _ = pipe.Exec(ctx)
}

// worse prefers a failure that leaves a write in doubt to one that is Redis's own answer.
func worse(first, next error) error {
	if next != nil && (first == nil || !redisconn.Refused(next)) {
		return next
	}
	return first
}

// spansSlots reports whether a command was refused for having keys in several slots. That is the only
// sign of a sharded service that calls itself standalone. Not every such service says CROSSSLOT.
func spansSlots(err error) bool {
	return redisconn.Refused(err) && (redis.HasErrorPrefix(err, "CROSSSLOT") || strings.Contains(err.Error(), "same slot"))
}
