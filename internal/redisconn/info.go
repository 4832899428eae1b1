package redisconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Info is a server's answer to INFO, by field.
type Info map[string]string

// ReadInfo asks a server for its default sections, or for some others.
func ReadInfo(ctx context.Context, node redis.Cmdable, sections ...string) (Info, error) {
	pipe := node.Pipeline()
	replies := []*redis.StringCmd{pipe.Info(ctx, sections[:min(len(sections), 1)]...)}
	for i := 1; i < len(sections); i++ { // Redis 6.2 takes one at a time
		replies = append(replies, pipe.Info(ctx, sections[i]))
	}
	_, err := pipe.Exec(ctx)
	var text string
	for _, reply := range replies {
		text += reply.Val()
	}
	if redis.HasErrorPrefix(err, "NOPERM") { // as under the common rule -@dangerous
		err = fmt.Errorf("%w; Stoker needs INFO, so grant its ACL user +info", err)
	}
	info := Info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info, err
}

// Int returns a numeric field; 0 if there is none.
func (i Info) Int(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

// Part returns one value from a field of the form "a=1,b=2".
func (i Info) Part(name, part string) string {
	for pair := range strings.SplitSeq(i[name], ",") {
		if value, ok := strings.CutPrefix(pair, part+"="); ok {
			return value
		}
	}
	return ""
}

// Mode is "standalone", "cluster" or "sentinel".
func (i Info) Mode() string { return cmp.Or(i["redis_mode"], i["server_mode"]) }

// Replicas returns the addresses of a primary's online replicas.
func (i Info) Replicas() []string {
	var addrs []string
	for n := range i.Int("connected_slaves") {
		field := "slave" + strconv.FormatInt(n, 10)
		if i.Part(field, "state") == "online" && i.Part(field, "port") != "0" {
			addrs = append(addrs, net.JoinHostPort(i.Part(field, "ip"), i.Part(field, "port")))
		}
	}
	return addrs
}

// DatabasesBut returns the numbers of the databases that have keys, apart from one.
func (i Info) DatabasesBut(ours int) (others []int) {
	for field := range i {
		digits, isDatabase := strings.CutPrefix(field, "db")
		if n, err := strconv.Atoi(digits); isDatabase && err == nil && n != ours {
			others = append(others, n)
		}
	}
	return others
}

// Memory returns the bytes that count toward maxmemory, and maxmemory, which is 0 if there is none.
func (i Info) Memory() (used, limit int64) {
	return i.Int("used_memory") - i.Int("mem_not_counted_for_evict"), i.Int("maxmemory")
}

// Room returns how many more bytes Stoker may fill before a server is at nine tenths of its maxmemory. It is
// negative past that, and math.MaxInt64 if there is no maxmemory.
func (i Info) Room() int64 {
	used, limit := i.Memory()
	if limit == 0 {
		return math.MaxInt64
	}
	return limit/10*9 - used
}

// CanBuffer reports whether a client's buffer of some size would take no more than half of a server's maxmemory.
func (i Info) CanBuffer(bytes int64) bool {
	_, limit := i.Memory()
	return limit == 0 || bytes <= limit/2
}

// ErrNearFull says that writing more keys would push others out, or be refused.
var ErrNearFull = errors.New("near maxmemory")

// CheckRoom returns ErrNearFull if any shard that answers has no Room.
func (s *Store) CheckRoom(ctx context.Context) error {
	for _, sh := range s.Shards() {
		if s.failedProbe(sh) {
			continue
		}
		info, _ := ReadInfo(ctx, s.Node(sh.Addr), "memory") // a shard that fails here fails the write too
		if info.Room() < 0 {
			return fmt.Errorf("redis %s is %w (%s of %s used)", sh.Addr, ErrNearFull, info["used_memory_human"], info["maxmemory_human"])
		}
	}
	return nil
}
