package follow

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

// BehindAfter is the lag at which a follower counts as behind.
const BehindAfter = 5 * time.Second

// ResyncDelay is how long a resync waits before its one check of each key. That is when a change's last recheck
// comes, and for the same reason. It also lets the statements of a migration share one run.
const ResyncDelay = 5 * time.Second

// Record is how far a keyspace has been followed. Each keyspace has its own, so that it outlasts a change
// to the others. Any follower's record is true, so a late write by one that has lost its lease only repeats work.
type Record struct {
	// Position is where to go on from: the keys of all earlier changes are settled.
	Position source.Position `json:"position"`
	// Current is a time before which every committed change has reached the cache, on Redis's clock.
	Current time.Time `json:"current,omitzero"`
	// Since is when the keyspace was first followed, on Redis's clock.
	Since time.Time `json:"since,omitzero"`
	// Complete says that the log shows every row that the keyspace gains.
	Complete bool `json:"complete"`
	// IDs is what the followed columns held when they were last seen.
	IDs source.IDKind `json:"ids,omitempty"`
	// Family is nil unless the keyspace is one.
	Family *FamilyState `json:"family,omitempty"`
	// KnowsFamilies says that a star in the keyspace's key was meant as this release reads it.
	KnowsFamilies bool `json:"knows_families,omitempty"`

	Events  int64 `json:"events"`  // that concerned the keyspace
	Keys    int64 `json:"keys"`    // that they named
	Resyncs int64 `json:"resyncs"` // that were asked for; several may share a run
	// Latencies is how long the changes of the last hour took to reach the cache.
	Latencies []period `json:"latencies,omitempty"`

	Settings string   `json:"settings"`         // a digest of what decides which keys an event names
	Values   string   `json:"values,omitempty"` // a digest of what decides their values
	Nodes    []string `json:"nodes"`            // the run ids of the Redis primaries that took the writes
	Lost     string   `json:"lost,omitempty"`   // why there is no going on from Position
}

func recordKey(l keyspace.Label) string { return l.Key("follow") }

// Load returns a keyspace's record, or nil if it has none that can be read.
func Load(ctx context.Context, rdb redis.Cmdable, l keyspace.Label) (*Record, error) {
	stored, err := rdb.GetRange(ctx, recordKey(l), 0, -1).Bytes()
	if err != nil {
		return nil, fmt.Errorf("reading the follower's record: %w", err)
	}
	var r *Record
	if json.Unmarshal(stored, &r) != nil {
		r = nil
	}
	return r, nil
}

// Behind says why the cache may lack changes that were committed a while ago, or returns "".
func (r *Record) Behind(now time.Time) string {
	switch {
	case r == nil || r.Current.IsZero():
		return "changes have not been followed yet"
	case now.Sub(r.Current) > BehindAfter:
		return "the follower is behind or down"
	default:
		return ""
	}
}

// save queues the writing of a record.
func (r *Record) save(ctx context.Context, pipe redis.Pipeliner, l keyspace.Label) {
	encoded, _ := json.Marshal(r) // strings, numbers and a time
	redisconn.Bookkeep(ctx, pipe, "SET", recordKey(l), encoded)
	pipe.Touch(ctx, recordKey(l)) // or eviction would take it first
}
