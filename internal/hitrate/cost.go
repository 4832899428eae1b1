package hitrate

import (
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/entries"
)

// stokersReads are the commands with which Stoker reads entries, locks and leases, in scripts too, and
// with which no app reads its cache. Redis counts the calls of each, whichever process makes them, and
// each call is taken for one hit of Stoker's.
var stokersReads = []string{"getrange", "pttl", "strlen", "hexists", "touch", "hlen", "hkeys", "hstrlen", "hrandfield", "type", "hpttl", "object|idletime", "object|freq"}

// Apps read entries with appsReads, which Stoker's bookkeeping never sends, and hashes also with sharedReads, which it does.
var (
	appsReads   = []string{"get", "getex", "mget", "hvals", "hgetex", "lrange", "smembers"}
	sharedReads = []string{"hget", "hmget", "hgetall"}
)

// correction returns one of a command's keys, and what its reply shows that the count of calls does not:
// its misses, and the lookups of other commands.
func correction(cmd, previous redis.Cmder) (key string, n Counts) {
	args, name := cmd.Args(), cmd.Name()
	if name == "object" && errors.Is(cmd.Err(), redis.Nil) {
		key, _ = args[2].(string)
		return key, Counts{Hits: -1, Misses: 1}
	}
	if len(args) < 2 || cmd.Err() != nil {
		return "", n
	}
	key, _ = args[1].(string)
	switch name {
	case "evalsha", "eval":
		key, _ = args[min(3, len(args)-1)].(string)
		results, _ := cmd.(interface{ Val() any }).Val().([]any)
		for _, result := range results {
			if result == entries.Gone {
				n = n.Plus(Counts{Hits: -2, Misses: 2})
			}
		}
		if keys, _ := args[2].(int); results == nil && keys > 1 { // bookkeeping, at a guess
			n.Hits = int64(keys)
		}
	case "exists", "touch":
		found := cmd.(*redis.IntCmd).Val()
		n = Counts{found, int64(len(args)-1) - found}
	case "hmget": // a reply with no value does not say whether the hash exists
		if slices.ContainsFunc(cmd.(*redis.SliceCmd).Val(), func(value any) bool { return value != nil }) {
			n.Hits = 1
		}
	case "getrange", "pttl", "strlen", "scard", "zcount", "hgetall", "zrangebyscore", "hscan", "sscan", "zscan", "sismember", "smismember", "zmscore", "bitfield_ro", "xrange":
		n = Counts{Hits: 1}
		if empty(cmd) {
			n = Counts{Misses: 1}
		}
		// An empty value looks like a missing key to GETRANGE and STRLEN. The PTTL between them knows better.
		if n.Misses > 0 && name == "strlen" && previous != nil && previous.Name() == "pttl" && !empty(previous) {
			n = Counts{Hits: 2, Misses: -1}
		}
	}
	if slices.Contains(stokersReads, name) {
		n.Hits--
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
	case *redis.IntCmd:
		return c.Val() == 0
	case *redis.MapStringStringCmd:
		return len(c.Val()) == 0
	case *redis.ScanCmd:
		page, _ := c.Val()
		return len(page) == 0
	}
	return false
}
