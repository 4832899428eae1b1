package entries

import (
	"context"
	"iter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// PageSize is how many keys one SCAN visits. Apps' commands wait behind a page, so it is small.
const PageSize = 500

// Pattern returns a SCAN pattern that matches every key of some keyspaces, and perhaps others.
func Pattern(keyspaces keyspace.Set) string {
	var prefixes []string
	for _, ks := range keyspaces {
		prefixes = append(prefixes, ks.Keys.Prefix())
	}
	return keyspace.Glob(prefixes...)
}

// Page is one reply to SCAN.
type Page struct {
	Keys []string
	Next uint64        // the cursor to go on from; 0 after the last page
	Took time.Duration // the round trip, by which the caller paces the scan
}

// Scan yields one server's keys that match a pattern, from a cursor on. It ends after the last page or the first error.
func Scan(ctx context.Context, node redis.Cmdable, match string, cursor uint64) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for {
			began := time.Now()
			keys, next, err := node.Scan(ctx, cursor, match, PageSize).Result()
			if !yield(Page{keys, next, time.Since(began)}, err) || err != nil || next == 0 {
				return
			}
			cursor = next
		}
	}
}
