package fleet

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cache-stoker/stoker/internal/census"
	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/store"
)

// Sweep is what one sweep of one shard saw.
type Sweep struct {
	Ended     time.Time                       `json:"ended"`
	Seconds   float64                         `json:"seconds"`
	Keyspaces map[keyfmt.Label]*census.Census `json:"keyspaces"`
}

// SaveSweep stores a shard's last sweep on that shard, until well after the next one is due.
func SaveSweep(ctx context.Context, s *store.Store, sh store.Shard, sweep Sweep, cycle time.Duration) error {
	encoded, err := json.Marshal(sweep)
	if err != nil {
		return err
	}
	return s.Client.Set(ctx, sh.Key("sweep"), encoded, time.Hour+3*cycle).Err()
}

// LastSweep returns a shard's last sweep, or nil.
func LastSweep(ctx context.Context, s *store.Store, sh store.Shard) (sweep *Sweep, err error) {
	encoded, err := s.Client.GetRange(ctx, sh.Key("sweep"), 0, -1).Bytes()
	if err != nil || len(encoded) == 0 {
		return nil, err
	}
	err = json.Unmarshal(encoded, &sweep)
	return sweep, err
}
