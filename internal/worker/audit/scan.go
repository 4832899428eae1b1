package audit

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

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

// eachEntry visits a keyspace's entries in one page of a scan, those that IsSerialized included.
func eachEntry(ctx context.Context, st *redisconn.Store, ks *keyspace.Keyspace, page []string, duty float64, visit func(key string) error) error {
	if ks.Keys.HasField() {
		return scanFields(ctx, st, ks, page, duty, func(names []string) error { return each(names, visit) })
	}
	return each(page, func(key string) error {
		if _, ours := ks.ID(key); ours || IsSerialized(ks, key) {
			return visit(key)
		}
		return nil
	})
}

// scanFields passes visit the entries in those of some keys that are a keyspace's hashes, a page at a time.
func scanFields(ctx context.Context, st *redisconn.Store, ks *keyspace.Keyspace, keys []string, duty float64, visit func(names []string) error) error {
	cache, pace := entries.New(st.Client, st.Now), loop.Pacer{Duty: duty}
	for scan := entries.NewFieldScan(ks, keys); scan.More(); {
		began := time.Now()
		names, _, err := cache.ScanFields(ctx, scan)
		busy := time.Since(began)
		if err := cmp.Or(err, visit(names), pace.Rest(ctx, busy)); err != nil {
			return err
		}
	}
	return nil
}

// matchOf returns a pattern for the keys of some keyspaces, serialized or not.
func matchOf(keyspaces ...*keyspace.Keyspace) string { return "*" + entries.Pattern(keyspaces) }

// ScanPages passes visit the keys that match a pattern, a page at a time, until visit returns an error. It takes no more
// than a share of Redis's time. A key may come twice if Redis resizes its table.
func ScanPages(ctx context.Context, st *redisconn.Store, match string, duty float64, visit func(keys []string) error) error {
	return scanFrom(ctx, st, &Place{}, match, duty, func(keys []string, _ bool) error { return visit(keys) })
}

// Place is how far a scan has come. It is stored in Redis.
type Place struct {
	Layout string `json:"layout"` // which primary had which slots
	// Cursors has each server's by its run id, since a cursor means nothing to another. That of one which is done is 0.
	Cursors map[string]uint64 `json:"cursors"`
}

// scanFrom scans every primary, and moves a place past each page before it is visited. A primary that fails holds up no
// other. If slots move meanwhile, their keys may have gone from where the scan has yet to come to where it has been, so
// it begins again.
func scanFrom(ctx context.Context, st *redisconn.Store, at *Place, match string, duty float64, visit func(keys []string, endsShard bool) error) error {
	pace := loop.Pacer{Duty: duty}
	for {
		if layout := st.Layout(); at.Layout != layout {
			*at = Place{Layout: layout, Cursors: map[string]uint64{}}
		}
		var failure error
		for _, sh := range st.Shards() {
			down, err := scanShard(ctx, st.Node(sh.Addr), at, match, &pace, visit)
			if err != nil {
				return err
			}
			if down != nil {
				failure = fmt.Errorf("scanning redis %s: %w", sh.Addr, down)
			}
		}
		if failure == nil && st.Topology == redisconn.Cluster {
			_, failure = st.Discover(ctx)
		}
		if failure != nil || st.Layout() == at.Layout {
			return failure
		}
	}
}

// scanShard tells a failure of the primary from one of visit.
func scanShard(ctx context.Context, node *redis.Client, at *Place, match string, pace *loop.Pacer, visit func([]string, bool) error) (down, err error) {
	info, down := redisconn.ReadInfo(ctx, node, "server")
	if down != nil {
		return down, nil
	}
	server := cmp.Or(info["run_id"], node.Options().Addr)
	cursor, begun := at.Cursors[server]
	if begun && cursor == 0 {
		return nil, nil
	}
	for page, down := range entries.Scan(ctx, node, match, cursor) {
		if down != nil {
			return down, visit(nil, true)
		}
		at.Cursors[server] = page.Next
		if err := cmp.Or(visit(page.Keys, page.Next == 0), pace.Rest(ctx, page.Took)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
