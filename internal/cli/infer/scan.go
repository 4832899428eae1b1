package infer

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
)

// The scan for key names ends at the first of these. Each primary has an equal share of them.
const (
	scanKeys  = 500_000
	scanBytes = 64 << 20
	scanTime  = 30 * time.Second
	// scanPatternKeys is enough for one pattern, although other kinds of keys may share its prefix.
	scanPatternKeys = 50_000

	// scanPage is how many keys one SCAN visits. Apps' commands wait behind a page, so it is small.
	scanPage = 500
)

// scanNames returns the sorted names of some keys from each primary, and says how many of all that is. With a pattern in
// the options, it goes on until it has enough keys that may fit that. SCAN's order is that of the keys' hashes, so the
// first ones are as good as any.
func (s *session) scanNames(ctx context.Context) (keys []string, coverage string, err error) {
	shards := s.redis.Shards()
	pace := loop.Pacer{Duty: s.config.Scan.MaxDuty}
	match, enough, patience := "", scanKeys, scanTime
	if s.Key != "" { // a serialized key has a header before its text
		match, enough, patience = "*"+keyspace.Glob(s.pattern.Prefix()), scanPatternKeys, 24*time.Hour
	}
	var total int64
	whole := true
	for _, shard := range shards {
		node := s.redis.Node(shard.Addr)
		size, err := node.DBSize(ctx).Result()
		if err != nil {
			return nil, "", fmt.Errorf("counting the keys of redis %s: %w", shard.Addr, err)
		}
		total += size

		deadline := time.Now().Add(patience / time.Duration(len(shards)))
		seen, bytes := 0, 0
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			began := time.Now()
			if seen >= enough/len(shards) || bytes >= scanBytes/len(shards) || began.After(deadline) {
				whole = false
				break
			}
			var page []string
			page, cursor, err = node.Scan(ctx, cursor, match, scanPage).Result()
			if err != nil {
				return nil, "", fmt.Errorf("scanning redis %s: %w", shard.Addr, err)
			}
			if err := pace.Rest(ctx, time.Since(began)); err != nil {
				return nil, "", err
			}
			for _, key := range page {
				seen, bytes = seen+1, bytes+len(key)
				if len(key) <= keyspace.MaxKeyBytes {
					keys = append(keys, key)
				}
			}
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if whole {
		return keys, fmt.Sprintf("Saw all of Redis's database %d: %s.", s.redis.Database(), display.Plural(len(keys), "key", "keys")), nil
	}
	return keys, fmt.Sprintf("Saw %s of %s keys (%s), so a rare pattern may be missing; --key looks for one among all keys.",
		display.Number(len(keys)), display.Number(total), display.Percent(float64(len(keys))/float64(max(total, 1)))), nil
}

// withPrefix returns those of some sorted keys that start with a prefix.
func withPrefix(sorted []string, prefix string) []string {
	from, _ := slices.BinarySearch(sorted, prefix)
	rest := sorted[from:]
	return rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i], prefix) })]
}
