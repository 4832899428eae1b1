package fleet

import (
	"context"
	_ "embed" // the script
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

//go:embed epoch.lua
var epochSource string

var epochScript = redisconn.BookkeepingScript(epochSource)

// Epoch returns when a daemon first saw the data that a shard holds now. It is a key on the shard,
// written if it is missing, so it moves when the shard comes back empty: after a restart without
// persistence, a FLUSHALL, or a failover to an empty node.
func Epoch(ctx context.Context, s *redisconn.Store, sh redisconn.Shard) (time.Time, error) {
	key, pipe := sh.Key("epoch"), s.Client.Pipeline()
	stored := pipe.GetRange(ctx, key, 0, 31)
	pipe.Touch(ctx, key)  // or eviction would take it first
	_, _ = pipe.Exec(ctx) // only the read matters
	ms, err := stored.Int64()
	if err != nil && stored.Err() == nil { // there is no epoch yet
		ms, err = epochScript.Run(ctx, s.Client, []string{key}, s.Now().UnixMilli()).Int64()
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("marking redis %s: %w", sh.Addr, err)
	}
	return time.UnixMilli(ms), nil
}

// Sweep is what one sweep of one shard saw.
type Sweep struct {
	Group   Group     `json:"group,omitempty"` // whose daemon made it
	Ended   time.Time `json:"ended"`
	Seconds float64   `json:"seconds"`
	// RestSeconds is how long sweeps now take, if they have slowed down.
	RestSeconds float64                            `json:"rest_seconds,omitempty"`
	Keyspaces   map[keyspace.Label]*keystats.Stats `json:"keyspaces"`
}

// SweepName is the part of the name of a keyspace's record of a sweep that follows its shard's.
func SweepName(l keyspace.Label) string { return "sweep:" + string(l) }

func sweepKey(sh redisconn.Shard, l keyspace.Label) string { return sh.Key(SweepName(l)) }

// IsOnShard reports whether a key is the bookkeeping of some name, on any shard that there is or has been.
func IsOnShard(key, name string) bool {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, _ := strings.Cut(rest, "}")
	return key == redisconn.Shard{Tag: tag}.Key(name)
}

// SaveSweep stores a shard's last sweep on that shard, until well after the next one is due. Each
// keyspace has its own record, so that one group's sweep hides no other's.
func SaveSweep(ctx context.Context, s *redisconn.Store, sh redisconn.Shard, sweep *Sweep, interval time.Duration) error {
	cycle := max(time.Duration(max(sweep.Seconds, sweep.RestSeconds)*float64(time.Second)), interval)
	pipe := s.Client.Pipeline()
	for label, stats := range sweep.Keyspaces {
		part := *sweep
		part.Keyspaces = map[keyspace.Label]*keystats.Stats{label: stats}
		encoded, err := json.Marshal(part)
		if err != nil {
			return err
		}
		redisconn.Bookkeep(ctx, pipe, "SET", sweepKey(sh, label), encoded, "PX", (time.Hour + 3*cycle).Milliseconds())
		pipe.Touch(ctx, sweepKey(sh, label))
	}
	_, err := pipe.Exec(ctx)
	return err
}

// LastSweep returns what was last seen of each keyspace on a shard, with the times and the group of the
// newest sweep that saw any. It returns nil if there is no record.
func LastSweep(ctx context.Context, s *redisconn.Store, sh redisconn.Shard, keyspaces keyspace.Set) (*Sweep, error) {
	pipe := s.Client.Pipeline()
	var records []*redis.StringCmd
	for _, ks := range keyspaces {
		records = append(records, pipe.GetRange(ctx, sweepKey(sh, ks.Label), 0, -1))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var sweeps []Sweep
	seen := map[keyspace.Label]*keystats.Stats{}
	for _, record := range records {
		if record.Val() == "" {
			continue
		}
		var sweep Sweep
		if err := json.Unmarshal([]byte(record.Val()), &sweep); err != nil {
			return nil, err
		}
		sweeps = append(sweeps, sweep)
		maps.Copy(seen, sweep.Keyspaces)
	}
	if len(sweeps) == 0 {
		return nil, nil
	}
	last := slices.MaxFunc(sweeps, func(a, b Sweep) int { return a.Ended.Compare(b.Ended) })
	last.Keyspaces = seen
	return &last, nil
}
