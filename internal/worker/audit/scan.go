package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// pageSize is how many keys one SCAN visits. Apps' commands wait behind a page, so it is small.
const pageSize = 500

// SerializedKey is why Stoker cannot read an entry whose key went through Java's serializer.
const SerializedKey = "its key is JDK-serialized; give the app's RedisTemplate a string serializer for keys"

// IsSerialized reports whether a key is one of a keyspace's, as a bare RedisTemplate writes it.
func IsSerialized(ks *keyspace.Keyspace, key string) bool {
	rest, ok := strings.CutPrefix(key, codec.JavaString)
	if ok && len(rest) > 2 { // the length
		_, ok = ks.ID(rest[2:])
		return ok
	}
	return false
}

// Scan passes each of a keyspace's keys to visit, those that IsSerialized included, until visit returns
// an error. It takes no more than a share of Redis's time. A key may come twice if Redis resizes its table.
func Scan(ctx context.Context, st *redisconn.Store, ks *keyspace.Keyspace, duty float64, visit func(key string) error) error {
	return ScanPages(ctx, st, "*"+keyspace.Glob(ks.Keys.Prefix()), duty, func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool { _, ok := ks.ID(key); return !ok && !IsSerialized(ks, key) })
		return each(keys, visit)
	})
}

// ScanPages is Scan for all the keys that match a pattern, a page at a time.
func ScanPages(ctx context.Context, st *redisconn.Store, match string, duty float64, visit func(keys []string) error) error {
	pace := loop.Pacer{Duty: duty}
	for _, sh := range st.Shards() {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			began := time.Now()
			keys, next, err := st.Node(sh.Addr).Scan(ctx, cursor, match, pageSize).Result()
			if err != nil {
				return fmt.Errorf("scanning redis %s: %w", sh.Addr, err)
			}
			busy := time.Since(began)
			cursor = next
			if err := visit(keys); err != nil {
				return err
			}
			if err := pace.Rest(ctx, busy); err != nil {
				return err
			}
		}
	}
	return nil
}
