package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

// appApart is app's steady readers, with the daemon and MySQL on another core than they and Redis are. What they still
// feel is what Redis spends on Stoker.
func appApart(ctx context.Context, l *lab) (plan, error) {
	n, span := l.size(1_000_000), l.span(8*time.Second, time.Second)
	query, err := shop.Stored(ctx, l.db, n)
	s := settings{query: query, ttl: longTTL, blocks: []string{"hotkey {}", "bloom {}"}, fullDuty: true}
	run := func(ctx context.Context, tended bool) (f figures, err error) {
		if err := shop.Seed(ctx, l.rdb, n, shop.Row, time.Now().Add(l.span(15*time.Second, time.Second)), longTTL); err != nil {
			return nil, err
		}
		near, far := []int{os.Getpid(), l.redis.PID()}, []int{l.mysql.PID()}
		if tended {
			daemon, err := l.startAtRest(ctx, s, n)
			if err != nil {
				return nil, err
			}
			far = append(far, daemon.cmd.Process.Pid)
		}
		last := strconv.Itoa(runtime.NumCPU() - 1)
		defer func() { err = errors.Join(err, pin("0-"+last, append(near, far...))) }()
		if err := errors.Join(pin("0", near), pin(last, far)); err != nil {
			return nil, err
		}
		pick := load.Zipf(n)
		timing, err := load.Paced(ctx, readsPerSecond, span, func(ctx context.Context) error { return l.rdb.Get(ctx, shop.Key(pick())).Err() })
		return figures{p50Latency: micros(timing.P50), p99Latency: micros(timing.P99)}, err
	}
	return plan{
		work:    fmt.Sprintf("The same %s GETs a second, with the readers and Redis on one core, and Stoker and MySQL on another", count(readsPerSecond)),
		columns: []string{p50Latency, p99Latency},
		contenders: []contender{
			{stoker, "as in `app`", func(ctx context.Context) (figures, error) { return run(ctx, true) }},
			{noDaemon, "", func(ctx context.Context) (figures, error) { return run(ctx, false) }},
		},
		targets: []target{{"p99, over that with no daemon", ratioOf(stoker, noDaemon, p99Latency), report.AtMost, 1.5}},
	}, err
}

// pin keeps every thread of some processes to some cores.
func pin(cores string, processes []int) error {
	for _, pid := range processes {
		if out, err := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", cores, strconv.Itoa(pid)).CombinedOutput(); err != nil {
			return fmt.Errorf("taskset: %w: %s", err, out)
		}
	}
	return nil
}
