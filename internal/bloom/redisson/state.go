package redisson

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
)

// Receipt is what a merge leaves in the keyspace's info hash, to tell later whether its work is still there.
type Receipt struct {
	Config Config `json:"config"`
	Node   string `json:"node"`
	// Witnesses are bits that it set. A bitmap that was lost comes back with the app's next add, but without these.
	Witnesses []int64 `json:"witnesses"`
}

// MarshalBinary and ScanRedis keep a Receipt in one field of a hash.
func (r Receipt) MarshalBinary() ([]byte, error) { return json.Marshal(r) }

// ScanRedis reads what MarshalBinary wrote.
func (r *Receipt) ScanRedis(field string) error { return json.Unmarshal([]byte(field), r) }

// State describes the filter. It is Sealed while nothing suggests that it lacks an id; unlike Stoker's
// own filter, it goes on refusing keys when it is not.
func (f *Filter) State(ctx context.Context) (filter.State, error) {
	var info struct {
		IDs     int64   `redis:"ids"`
		Rate    float64 `redis:"rate"`
		Built   int64   `redis:"built"`
		Reason  string  `redis:"reason"`
		Trouble string  `redis:"suspended"`
		Receipt Receipt `redis:"receipt"`
	}
	if err := f.rdb.HGetAll(ctx, filter.InfoKey(f.ks.Label)).Scan(&info); err != nil {
		return filter.State{}, fmt.Errorf("reading the filter's record: %w", err)
	}
	live, err := f.Snapshot(ctx)
	if err != nil {
		return filter.State{}, err
	}
	intact, err := f.has(ctx, info.Receipt.Witnesses)
	if err != nil {
		return filter.State{}, err
	}

	s := filter.State{
		Present: live.Config.Exists(), Bytes: live.Bytes, M: uint64(live.Config.Size), K: uint64(live.Config.Hashes),
		IDs: info.IDs, FalsePositiveRate: info.Rate,
	}
	if info.Built > 0 {
		s.Built = time.UnixMilli(info.Built)
	}
	switch merged := info.Receipt; {
	case !s.Present:
		s.Reason = "the app's filter does not exist"
	case info.Reason != "" || !merged.Config.Exists():
		s.Reason = cmp.Or(info.Reason, "it has not been built")
	case merged.Config != live.Config:
		s.Reason = "the app made it anew, in another size"
	case !intact || live.Bytes < live.Config.Bytes(): // a merge leaves it whole, even one of no ids
		s.Reason = "its bitmap was lost"
	case merged.Node != live.Node:
		s.Reason = "Redis restarted or failed over"
	case info.Trouble != "":
		s.Unsure, s.Reason = true, "it refuses new rows that the app does not add itself: "+info.Trouble
	default:
		s.Sealed = true
	}
	return s, nil
}
