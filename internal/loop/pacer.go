package loop

import (
	"context"
	"time"
)

// longestRest keeps one stall of Redis from being repaid tenfold.
const longestRest = 5 * time.Second

// Pacer keeps the time spent waiting on Redis to a share of the whole. Round trips count in full, so
// Redis's own share is smaller.
type Pacer struct {
	Duty float64
	owed time.Duration
}

// worked returns how long to rest now. Rests too short for a timer are saved up.
func (p *Pacer) worked(busy time.Duration) time.Duration {
	p.owed = min(p.owed+time.Duration(float64(busy)*(1-p.Duty)/p.Duty), longestRest)
	if p.owed < time.Millisecond {
		return 0
	}
	return p.owed
}

// rested credits a timer's usual lateness, but not a long oversleep, which would buy a burst.
func (p *Pacer) rested(d time.Duration) { p.owed = max(p.owed-d, -time.Millisecond) }

// Rest sleeps for as long as the work just done calls for.
func (p *Pacer) Rest(ctx context.Context, busy time.Duration) error {
	d := p.worked(busy)
	if d == 0 {
		return context.Cause(ctx)
	}
	start := time.Now()
	err := Sleep(ctx, d)
	p.rested(time.Since(start))
	return err
}
