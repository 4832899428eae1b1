// Package load plays the app: it chooses ids, makes calls and times them.
package load

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Exponent is Zipf's s. The library needs it to be above 1.
const Exponent = 1.01

// PacedCallers is how many calls Paced can have under way.
const PacedCallers = 32

type sharedSource struct{}

func (sharedSource) Uint64() uint64 { return rand.Uint64() }

// Zipf returns a function that draws ids from 1 to n, the lowest most often. It is safe for concurrent use.
func Zipf(n int) func() int {
	z := rand.NewZipf(rand.New(sharedSource{}), Exponent, 1, uint64(n-1))
	return func() int { return int(z.Uint64()) + 1 }
}

// Timing is how a series of calls went.
type Timing struct {
	Calls    int
	Took     time.Duration
	P50, P99 time.Duration
	Slowest  time.Duration
}

// PerSecond returns the rate of calls.
func (t Timing) PerSecond() float64 { return float64(t.Calls) / t.Took.Seconds() }

// Paced makes calls at a fixed rate, however slowly they return. A call is timed from when it was
// handed out, so a stall counts against every call that waited behind it.
func Paced(ctx context.Context, perSecond int, span time.Duration, call func(context.Context) error) (Timing, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	due := make(chan time.Time, perSecond)
	go func() {
		defer close(due)
		tick := time.NewTicker(time.Millisecond)
		defer tick.Stop()
		for start, sent, passed := time.Now(), 0, time.Duration(0); passed < span; {
			<-tick.C
			for passed = min(time.Since(start), span); sent < int(passed.Seconds()*float64(perSecond)); sent++ {
				select {
				case due <- time.Now():
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	return run(ctx, PacedCallers, call, func(int) (time.Time, bool) {
		at, ok := <-due
		return at, ok
	})
}

// Flood has each caller make one call after another, and at least one.
func Flood(ctx context.Context, callers int, span time.Duration, call func(context.Context) error) (Timing, error) {
	end := time.Now().Add(span)
	return run(ctx, callers, call, func(made int) (time.Time, bool) {
		now := time.Now()
		return now, made == 0 || now.Before(end)
	})
}

// run has each caller ask next when its call began, until there is none.
func run(ctx context.Context, callers int, call func(context.Context) error, next func(made int) (time.Time, bool)) (Timing, error) {
	g, ctx := errgroup.WithContext(ctx)
	start, times := time.Now(), make([][]time.Duration, callers)
	for i := range times {
		g.Go(func() error {
			for ctx.Err() == nil {
				began, ok := next(len(times[i]))
				if !ok {
					return nil
				}
				if err := call(ctx); err != nil {
					return err
				}
				times[i] = append(times[i], time.Since(began))
			}
			return ctx.Err()
		})
	}
	if err := g.Wait(); err != nil {
		return Timing{}, err
	}
	took := time.Since(start)
	return Summarize(slices.Concat(times...), took), nil
}

// Summarize sorts the times of some calls, of which there must be one, and returns their percentiles.
func Summarize(times []time.Duration, took time.Duration) Timing {
	slices.Sort(times)
	return Timing{Calls: len(times), Took: took, P50: times[len(times)/2], P99: times[len(times)*99/100], Slowest: times[len(times)-1]}
}
