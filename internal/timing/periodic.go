package timing

import (
	"context"
	"sync"
	"time"
)

// Periodically repeats a small task beside other work, such as renewing a lock while a row loads. It waits an
// interval before each call, until ctx ends or stop is called. stop waits for a call that is under way.
func Periodically(ctx context.Context, interval time.Duration, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(interval):
				task(ctx)
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}
