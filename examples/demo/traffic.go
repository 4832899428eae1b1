package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/filter"
)

// startReads reads the keys that pick returns, at a steady rate. The function that it returns stops
// the reads and gives the rate that they reached.
func (s *shop) startReads(ctx context.Context, perSecond int, pick func() string) (stop func() (int, error)) {
	ctx, cancel := context.WithCancel(ctx)
	started, pace := time.Now(), rate.NewLimiter(rate.Limit(perSecond), 10)
	var reader sync.WaitGroup
	var reads float64
	var failure error
	reader.Go(func() {
		for pace.Wait(ctx) == nil {
			if err := s.redis.Get(ctx, pick()).Err(); err != nil && !errors.Is(err, redis.Nil) && ctx.Err() == nil {
				failure = err
				return
			}
			reads++
		}
	})
	return func() (int, error) {
		cancel()
		reader.Wait()
		return int(reads / time.Since(started).Seconds()), failure
	}
}

// turnedAway asks the filter about keys, as an app does after a miss, and counts those it calls absent.
func (s *shop) turnedAway(ctx context.Context, keys []string) (n int, err error) {
	answers, err := filter.NewReader(s.redis, catalogue).Test(ctx, keys...)
	for _, answer := range answers {
		if answer == filter.Absent {
			n++
		}
	}
	return n, err
}
