package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

const (
	minQPS = 100 // Stoker's default

	clearlyHot = "Keys above twice min_qps"
	listedHot  = "Keys listed"
	precision  = "Precision"
	recall     = "Recall"
)

func hotKeys(ctx context.Context, l *lab) (plan, error) {
	const perSecond, perPipeline = 50_000, 50
	n, span := l.size(1_000_000), l.span(20*time.Second, 2*time.Second)
	query, err := shop.Stored(ctx, l.db, n)
	s := settings{query: query, ttl: longTTL, blocks: []string{"hotkey {}"}}
	pick := load.Zipf(n)

	run := func(ctx context.Context) (figures, error) {
		if err := shop.Seed(ctx, l.rdb, n, shop.Row, time.Now(), longTTL); err != nil {
			return nil, err
		}
		daemon, err := l.startStoker(s, "run")
		if err != nil {
			return nil, err
		}
		if err := daemon.awaitLog(ctx, "sweeping this primary"); err != nil {
			return nil, err
		}
		reads := make([]atomic.Int32, n+1)
		u, err := l.meteredUntilStop(ctx, daemon, func() error {
			_, err := load.Paced(ctx, perSecond/perPipeline, span, func(ctx context.Context) error {
				pipe := l.rdb.Pipeline()
				for range perPipeline {
					id := pick()
					reads[id].Add(1)
					pipe.Get(ctx, shop.Key(id))
				}
				_, err := pipe.Exec(ctx)
				return err
			})
			return err
		})
		if err != nil {
			return nil, err
		}
		listed, err := l.rdb.ZRangeArgs(ctx, redis.ZRangeArgs{Key: label.Hot(), ByScore: true, Start: "(" + strconv.FormatInt(time.Now().Unix(), 10), Stop: "+inf"}).Result()
		if err != nil {
			return nil, err
		}
		rates := map[string]float64{}
		for id := range reads {
			if rate := float64(reads[id].Load()) / u.took.Seconds(); rate >= minQPS/2 {
				rates[shop.Key(id)] = rate
			}
		}
		f, err := score(listed, rates)
		return u.with(f), err
	}
	return plan{
		work:       fmt.Sprintf("Find the hot keys among %s, in %s of %s reads a second", count(n), seconds(span), count(perSecond)),
		columns:    []string{clearlyHot, listedHot, precision, recall},
		contenders: []contender{{stoker, s.note() + "; judged by exact counts, leaving aside keys within a factor of two of `min_qps`", run}},
		targets: []target{
			{precision, figureOf(stoker, precision), report.AtLeast, 0.95},
			{recall, figureOf(stoker, recall), report.AtLeast, 0.95},
		},
	}, err
}

// score compares the keys that were listed as hot with their true rates, of which the low ones may be missing.
func score(listed []string, rates map[string]float64) (figures, error) {
	var hot, right, wrong float64
	for _, rate := range rates {
		if rate > 2*minQPS {
			hot++
		}
	}
	for _, key := range listed {
		if rates[key] > 2*minQPS {
			right++
		} else if rates[key] < minQPS/2 {
			wrong++
		}
	}
	if hot == 0 {
		return nil, errors.New("the reads were too slow to make any key hot")
	}
	return figures{clearlyHot: hot, listedHot: float64(len(listed)), precision: right / max(1, right+wrong), recall: right / hot}, nil
}
