package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/store"
)

var errPaused = errors.New("database work was paused")

// pause is the fleet's pause as this instance last saw it.
type pause struct {
	mu      sync.Mutex
	inForce *fleet.Pause
	epoch   time.Time       // of the shard that holds it
	working context.Context // ends when a pause begins
	end     context.CancelCauseFunc
}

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

func (s *shift) followPause(ctx context.Context) error {
	now, err := fleet.Paused(ctx, s.Store)
	if err != nil {
		return err
	}
	p := &s.pause
	p.mu.Lock()
	before, known := p.inForce, p.epoch
	p.mu.Unlock()
	var epoch time.Time
	if !s.DryRun && (before != nil || now != nil) {
		if epoch, err = fleet.Epoch(ctx, s.Store, s.Store.ShardOf(fleet.PauseKey)); err == nil && !epoch.Equal(known) {
			// The data may have gone since the pause was read. A pause that went with it was lifted by nobody.
			if now, err = fleet.Paused(ctx, s.Store); err == nil && now == nil && before != nil {
				now, err = before, fleet.SetPause(ctx, s.Store, before)
			}
		}
		if err != nil {
			return err
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.inForce, p.epoch = now, epoch
	s.Source.Budget().SetPaused(now != nil)
	switch {
	case now != nil && before == nil:
		s.Log.Warn("database work is paused until `stoker resume`", "by", now.By)
		if p.working != nil {
			p.end(errPaused)
			p.working = nil
		}
	case now == nil && before != nil:
		s.Log.Info("database work is resumed")
	}
	return nil
}

func (p *pause) paused() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inForce != nil
}

// interrupt returns a context that also ends when work is paused. A job then gives up its lease rather
// than wait for the budget, so that the same job can be run by hand during the pause.
func (p *pause) interrupt(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inForce != nil {
		cancel(errPaused)
		return ctx, func() {}
	}
	if p.working == nil {
		p.working, p.end = context.WithCancelCause(context.Background())
	}
	unbind := context.AfterFunc(p.working, func() { cancel(errPaused) })
	return ctx, func() {
		unbind()
		cancel(nil)
	}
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
