package lookups

import (
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyfmt"
)

var hit, miss = Counts{Hits: 1}, Counts{Misses: 1}

func hitIf(found bool) Counts {
	if found {
		return hit
	}
	return miss
}

// cost returns the lookups that a command made, as far as its reply shows, and one of its keys. It is exact
// for the steps of package entries, which are nearly all of them. For bookkeeping it is a guess, out by a
// few a second.
func cost(cmd, previous redis.Cmder) (key string, n Counts) {
	args := cmd.Args()
	if len(args) < 2 {
		return "", n
	}
	key, _ = args[1].(string)
	switch err := cmd.Err(); {
	case err == nil || errors.Is(err, redis.Nil):
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return key, hit
	default:
		return key, n
	}

	switch name := cmd.Name(); name {
	case "evalsha", "eval":
		return scriptCost(cmd)
	case "exists", "touch":
		if c, ok := cmd.(*redis.IntCmd); ok {
			n = Counts{c.Val(), int64(len(args)-1) - c.Val()}
		}
	case "strlen":
		n = hitIf(!empty(cmd))
		// An empty value looks like a missing key to GETRANGE and STRLEN. The PTTL between them knows better.
		if n == miss && previous != nil && previous.Name() == "pttl" && previous.Args()[1] == args[1] && !empty(previous) {
			n = Counts{Hits: 2, Misses: -1}
		}
	case "getrange", "pttl", "type", "scard", "zcard", "hgetall", "smembers", "zrange", "zrangebyscore", "sscan", "zscan":
		n = hitIf(!empty(cmd))
	case "sismember", "smismember", "zmscore", "hget", "hmget", "bitfield_ro", "xrange", "xrevrange":
		n = hit
	}
	return key, n
}

// empty reports whether a reply is the one that a missing key gets.
func empty(cmd redis.Cmder) bool {
	switch c := cmd.(type) {
	case *redis.StringCmd:
		return c.Val() == ""
	case *redis.DurationCmd:
		return c.Val() == entries.NoKey
	case *redis.StatusCmd:
		return c.Val() == "none"
	case *redis.IntCmd:
		return c.Val() == 0
	case *redis.MapStringStringCmd:
		return len(c.Val()) == 0
	case *redis.StringSliceCmd:
		return len(c.Val()) == 0
	case *redis.ScanCmd:
		page, _ := c.Val()
		return len(page) == 0
	}
	return false
}

// scriptCost follows lock.lua and swap.lua of package entries, and the two scripts that every keyspace runs all
// the time. Any other is taken to find each of its keys once.
func scriptCost(cmd redis.Cmder) (key string, n Counts) {
	c, ok := cmd.(*redis.Cmd)
	args := cmd.Args()
	if !ok || len(args) < 4 {
		return "", n
	}
	keys, _ := args[2].(int)
	key, _ = args[3].(string)
	argv := args[3+keys:]
	results, _ := c.Val().([]any)
	isLock, isSwap := len(argv) == 4, len(argv) == 5*keys
	ours := strings.HasPrefix(key, keyfmt.Namespace)
	if ours && (strings.HasSuffix(key, ":epoch") || len(argv) > 0 && argv[0] == "renew") {
		return key, Counts{Hits: 2} // read, and then touched
	}
	if ours || len(results) != keys || !isLock && !isSwap {
		return key, Counts{Hits: int64(keys)}
	}
	for i, result := range results {
		if done := result == int64(entries.Done); isLock {
			n = n.Plus(lockCost(argv[0], argv[1], done))
		} else {
			n = n.Plus(swapCost(argv[5*i:], done))
		}
	}
	return key, n
}

func lockCost(step, kind any, done bool) Counts {
	switch {
	case step != "take":
		return hitIf(done)
	case !done:
		return Counts{Hits: 2}
	case kind == "hash":
		return miss
	}
	return Counts{}
}

func swapCost(argv []any, done bool) Counts {
	if old, how, n := argv[0], argv[3], argv[4]; done && (how == "move" || n != int64(0) || old == "") {
		return Counts{Hits: 2}
	}
	return hitIf(done) // a key that changed was most likely deleted
}
