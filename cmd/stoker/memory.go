package main

import (
	"os"
	"runtime/debug"
	"slices"

	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// baseMemory is Go's soft limit. With large values or millions of timers in hand, it makes Go collect garbage sooner,
// instead of letting the heap double.
const baseMemory = 115e6

// softLimit adds room for the indexes of families. Above its limit, Go would collect garbage without a pause.
func softLimit(cfg *config.Config) int64 {
	limit := int64(baseMemory)
	for _, src := range cfg.Followed() {
		if slices.ContainsFunc(cfg.FollowedOn(src.Name), func(ks *keyspace.Keyspace) bool { return ks.Keys.Family() }) {
			limit += 2 * int64(cfg.Scan.MaxIndexBytes)
		}
	}
	return limit
}

// limitMemory sets the soft limit, unless the operator has.
func limitMemory(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes)
	}
}
