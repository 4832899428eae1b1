package daemon

import (
	"cmp"
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/store"
)

// followFleet attends, and learns who else is there and whether work is paused. If Redis fails, what
// was last known stands.
func (s *shift) followFleet(ctx context.Context) error {
	err := s.followPause(ctx)
	if s.DryRun {
		return err
	}
	err = cmp.Or(err, fleet.Attend(ctx, s.Store, s.self))
	members, readErr := fleet.Members(ctx, s.Store)
	if readErr == nil {
		s.members.Store(&members)
	}
	return cmp.Or(err, readErr)
}

// heir returns the instance that should have a shard: the shards are dealt out in turn, oldest
// instance first. Every instance works out the same answer.
func (s *shift) heir(sh store.Shard) string {
	members := s.members.Load()
	i := slices.Index(s.Store.Shards(), sh)
	if members == nil || len(*members) == 0 || i < 0 {
		return s.self.Owner
	}
	return (*members)[i%len(*members)].Owner
}
