// Package timing spaces out attempts that fail and tasks that repeat. Unlike package loop it logs nothing, so the
// client can use it too.
package timing

import (
	"math/rand/v2"
	"time"
)

// Backoff is a wait that doubles with each failure, from First to Longest. It is for one goroutine.
type Backoff struct {
	First, Longest time.Duration
	Jitter         float64 // the share of each wait that may be left out, at random

	step  time.Duration
	until time.Time
}

// Fail starts the next wait, and returns its length.
func (b *Backoff) Fail(now time.Time) time.Duration {
	b.step = min(max(2*b.step, b.First), b.Longest)
	b.Restart(now)
	return b.Left(now)
}

// Restart begins the current wait again.
func (b *Backoff) Restart(now time.Time) {
	b.until = now.Add(b.step - time.Duration(b.Jitter*rand.Float64()*float64(b.step)))
}

// Left returns what remains of the wait. Once that is over, it is the negative of the time since.
func (b *Backoff) Left(now time.Time) time.Duration { return b.until.Sub(now) }

// Waiting reports whether it is too early for another attempt.
func (b *Backoff) Waiting(now time.Time) bool { return now.Before(b.until) }

// Reset ends the wait, and has the next be the first.
func (b *Backoff) Reset() { b.step, b.until = 0, time.Time{} }
