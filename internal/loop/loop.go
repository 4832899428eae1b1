// Package loop supplies the timing, back-off and logging that turn one pass of a worker into a service.
package loop

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/timing"
)

// Pass does a piece of work and says how long to wait before the next.
type Pass func(ctx context.Context) (time.Duration, error)

// Every returns a Pass that starts work once an interval, or at once if the last run took longer.
func Every(interval time.Duration, work func(context.Context) error) Pass {
	return func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		err := work(ctx)
		return interval - time.Since(start), err
	}
}

// Tick is how often an instance looks at what the others, and the operators, have written.
const Tick = time.Second

// Repeat runs work once an interval until ctx ends. It is for work that is cheap to fail, and so is soon
// tried again.
func Repeat(ctx context.Context, log hclog.Logger, interval time.Duration, work func(context.Context) error) {
	Run(ctx, log, max(interval, Tick), Every(interval, work))
}

// Run repeats a pass until ctx ends. After a failure or a panic it backs off, to at most patience.
func Run(ctx context.Context, log hclog.Logger, patience time.Duration, pass Pass) {
	trouble := Trouble{Log: log}
	defer trouble.Forget()
	retry := timing.Backoff{First: 250 * time.Millisecond, Longest: patience, Jitter: 0.25}
	for {
		var wait time.Duration
		err := Guard(log, func() (err error) {
			wait, err = pass(ctx)
			return err
		})
		if ctx.Err() != nil {
			return
		}
		trouble.Note(err)
		if err == nil {
			retry.Reset()
		} else {
			wait = retry.Fail(time.Now())
		}
		if Sleep(ctx, wait) != nil {
			return
		}
	}
}

// Guard runs work, and turns a panic into a logged stack and an error.
func Guard(log hclog.Logger, work func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			log.Error("panic", "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return work()
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}

// Background starts work, and returns what ends it and waits.
func Background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { work(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}
