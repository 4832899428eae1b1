package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/fleet"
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
