package redisconn

import (
	"context"
	_ "embed" // the script
	"strings"

	"github.com/redis/go-redis/v9"
)

// Full reports whether Redis refused a command, alone or within a script, because it has reached its maxmemory.
func Full(err error) bool {
	// Redis 6.2 puts a script's refusal in the middle of another error, so the prefix does not tell.
	return Refused(err) && strings.Contains(err.Error(), "OOM command not allowed")
}

// RefusesWrites reports whether a shard is full now, and returns its memory's figures. It changes nothing.
func (s *Store) RefusesWrites(ctx context.Context, sh Shard) (full bool, memory Info) {
	if s.failedProbe(sh) {
		return false, nil
	}
	node := s.Node(sh.Addr)
	memory, err := ReadInfo(ctx, node, "memory")
	if err != nil || memory.Room() >= 0 {
		return false, memory
	}
	// The figures do not say whether Redis can still evict. This key never exists, so XX writes nothing.
	return Full(node.SetXX(ctx, sh.Key("probe"), "", 0).Err()), memory
}

//go:embed bookkeep.lua
var bookkeepFunction string

// bookkeepOne is sent whole, without its comments, since a pipeline cannot load a script that it finds missing.
var bookkeepOne = withoutComments(bookkeepFunction) + "return bookkeep(ARGV[1], KEYS[1], unpack(ARGV, 2))"

// Bookkeep sends a SET (without NX, XX or KEEPTTL), HSET, HINCRBY, SADD or ZADD that a full Redis takes too.
// The daemon needs its leases and records most when Redis is full, since it must then delete what it cannot refresh.
//
// It gets round maxmemory, so it is only for Stoker's own records of a small, fixed size: never for entries or filters.
func Bookkeep(ctx context.Context, rdb redis.Scripter, command, key string, args ...any) *redis.Cmd {
	return rdb.Eval(ctx, bookkeepOne, []string{key}, append([]any{command}, args...)...)
}

// BookkeepingScript returns a script that can call bookkeep(command, key, ...), on the same terms as Bookkeep.
func BookkeepingScript(source string) *redis.Script {
	return redis.NewScript(bookkeepFunction + source)
}

func withoutComments(lua string) (code string) {
	for line := range strings.Lines(lua) {
		if line = strings.TrimLeft(line, " "); !strings.HasPrefix(line, "--") {
			code += line
		}
	}
	return code
}
