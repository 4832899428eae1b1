package status

import (
	"context"
	"encoding/json"

	"github.com/cache-stoker/stoker/internal/keyfmt"
	"github.com/cache-stoker/stoker/internal/store"
)

// Pulse is what a daemon says of itself, in Redis, for reports that are made elsewhere.
type Pulse struct {
	Version    string   `json:"version"`
	PerSecond  Rates    `json:"per_second"`
	QueryLimit float64  `json:"query_limit"` // a second; 0 for none
	Queued     int      `json:"queued"`
	Problems   []string `json:"problems,omitempty"`
}

func pulseKey(owner string) string { return keyfmt.Namespace + "instances:" + owner }

// Publish stores a daemon's pulse for a few Steps.
func Publish(ctx context.Context, s *store.Store, owner string, p Pulse) error {
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.Client.Set(ctx, pulseKey(owner), encoded, 5*Step).Err()
}

func (p *Pulse) load(ctx context.Context, s *store.Store, owner string) error {
	encoded, err := s.Client.GetRange(ctx, pulseKey(owner), 0, -1).Bytes()
	if err != nil || len(encoded) == 0 {
		return err
	}
	return json.Unmarshal(encoded, p)
}
