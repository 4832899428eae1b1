// Package filter reads and adds to a keyspace's Bloom filter in Redis. The daemon and the client both
// stand on it; only package bloomsync writes the bitmap.
package filter

import (
	"context"
	_ "embed" // the script
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Seal is the member of the added set which says that the filter is complete: every row's key is in the
// set or the bitmap.
const Seal = ""

// Unsure takes the seal's place while a new row may be missing. It says that no add has been lost, so that the
// seal can come back without a rebuild. A reader that knows only the seal then refuses nothing.
const Unsure = keyspace.Namespace + "suspended"

// InfoKey names the hash in which the daemon keeps what it knows about the filter.
func InfoKey(l keyspace.Label) string { return l.Key("bloom:info") }

// maxAdded bounds the added set when no daemon empties it.
const maxAdded = 1_000_000

//go:embed add.lua
var addSource string

var addScript = redis.NewScript(addSource)

// Add announces keys whose rows have been committed. It does nothing where no filter is kept.
func Add(ctx context.Context, rdb redis.Scripter, label keyspace.Label, keys ...string) error {
	for chunk := range slices.Chunk(keys, keysPerCommand) {
		args := append(make([]any, 0, 1+len(chunk)), maxAdded)
		for _, key := range chunk {
			if key != Seal && key != Unsure {
				args = append(args, key)
			}
		}
		if err := addScript.Run(ctx, rdb, []string{label.Added()}, args...).Err(); err != nil {
			return fmt.Errorf("adding to the filter %s: %w", label.Bloom(), err)
		}
	}
	return nil
}
