package scanner

import (
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/loop"
)

// longestRest keeps one stall of Redis from being repaid tenfold.
const longestRest = 5 * time.Second

// pacer keeps the time spent waiting on Redis to a share of the whole. Round trips count in full, so
// Redis's own share is smaller.
type pacer struct {
	duty float64
	owed time.Duration
}

// worked returns how long to rest now. Rests too short for a timer are saved up.
func (p *pacer) worked(busy time.Duration) time.Duration {
	p.owed = min(p.owed+time.Duration(float64(busy)*(1-p.duty)/p.duty), longestRest)
	if p.owed < time.Millisecond {
		return 0
	}
	return p.owed
}

// rested credits a timer's usual lateness, but not a long oversleep, which would buy a burst.
func (p *pacer) rested(d time.Duration) { p.owed = max(p.owed-d, -time.Millisecond) }

func (p *pacer) rest(ctx context.Context, busy time.Duration) error {
	d := p.worked(busy)
	if d == 0 {
		return context.Cause(ctx)
	}
	start := time.Now()
	err := loop.Sleep(ctx, d)
	p.rested(time.Since(start))
	return err
}
