package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/load"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

const (
	p50Latency = "p50, µs"
	p99Latency = "p99, µs"

	samplerShare   = "Sampler's share of Redis CPU, %"
	saturatedShare = "Sampler's share of Redis CPU at saturation, %"
	saturatedGets  = "GETs a second at saturation"
	saturatedBusy  = "Redis CPU at saturation, %"
	noDaemon       = "No daemon"
	again          = "No daemon again"
	nothingDue     = "Stoker, nothing due"
)

// app is what readers feel of a daemon that tends their cache.
func app(ctx context.Context, l *lab) (plan, error) {
	n, span := l.size(1_000_000), l.span(4*time.Second, 3*time.Second) // the least has room for two MONITOR windows
	query, err := shop.Stored(ctx, l.db, n)
	s := settings{query: query, ttl: longTTL, blocks: []string{"hotkey {}", "bloom {}"}, fullDuty: true}
	pick := load.Zipf(n)
	key := func() string { return shop.Key(pick()) }
	var timing load.Timing
	steady := func(ctx context.Context) (err error) {
		timing, err = load.Paced(ctx, readsPerSecond, span, func(ctx context.Context) error { return l.rdb.Get(ctx, key()).Err() })
		return err
	}
	saturating := func(ctx context.Context) error {
		return load.Saturate(ctx, l.redis.Addr, span, key)
	}

	// Both contenders are watched alike, though only one has a sampler.
	read := func(ctx context.Context) (f figures, steadily, saturated trace, err error) {
		steadily, err = l.trace(ctx, steady)
		if err == nil {
			saturated, err = l.trace(ctx, saturating)
		}
		if err != nil {
			return nil, nil, nil, err
		}
		whole := saturated.whole()
		return figures{
			p50Latency: micros(timing.P50), p99Latency: micros(timing.P99),
			saturatedGets: float64(whole.gets) / whole.at.Seconds(), saturatedBusy: 100 * whole.cpu.Seconds() / whole.at.Seconds(),
		}, steadily, saturated, nil
	}
	soon := l.span(15*time.Second, time.Second) // so that nothing is overdue when the daemon has started
	alone := func(ctx context.Context) (figures, error) {
		if err := shop.Seed(ctx, l.rdb, n, shop.Row, time.Now().Add(soon), longTTL); err != nil {
			return nil, err
		}
		f, _, _, err := read(ctx)
		return f, err
	}
	tended := func(ctx context.Context, firstExpiry time.Duration) (figures, error) {
		if err := shop.Seed(ctx, l.rdb, n, shop.Row, time.Now().Add(firstExpiry), longTTL); err != nil {
			return nil, err
		}
		daemon, err := l.startAtRest(ctx, s, n)
		if err != nil {
			return nil, err
		}
		var f figures
		var steadily, saturated trace
		u, err := l.meteredUntilStop(ctx, daemon, func() (err error) {
			f, steadily, saturated, err = read(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
		var steadyErr, saturatedErr error
		f[samplerShare], steadyErr = steadily.samplerShare()
		f[saturatedShare], saturatedErr = saturated.samplerShare()
		return u.with(f), errors.Join(steadyErr, saturatedErr)
	}
	return plan{
		work:    fmt.Sprintf("Read %s entries, at %s GETs a second and then as fast as Redis answers", count(n), count(readsPerSecond)),
		columns: []string{p50Latency, p99Latency, saturatedGets, saturatedBusy},
		contenders: []contender{
			{stoker, s.note() + quickStart + ", with `hotkey` and `bloom` blocks; it sweeps at rest, refreshes and samples meanwhile",
				func(ctx context.Context) (figures, error) { return tended(ctx, soon) }},
			{nothingDue, "the same, but no entry expires during the run", func(ctx context.Context) (figures, error) { return tended(ctx, 5*time.Minute) }},
			{noDaemon, "", alone},
			{again, "the same as the last, to show the noise", alone},
		},
		targets: []target{
			{"p99, over that with no daemon", ratioOf(stoker, noDaemon, p99Latency), report.AtMost, 1.5},
			{"p99 with nothing due, over that with no daemon", ratioOf(nothingDue, noDaemon, p99Latency), report.AtMost, 1.1},
			{"p99 of one run with no daemon, over another's", ratioOf(again, noDaemon, p99Latency), report.None, 0},
			{"GETs at saturation, over those with no daemon", ratioOf(stoker, noDaemon, saturatedGets), report.AtLeast, 0.97},
			{"GETs at saturation with nothing due, over those with no daemon", ratioOf(nothingDue, noDaemon, saturatedGets), report.AtLeast, 0.97},
			{"GETs at saturation of one run with no daemon, over another's", ratioOf(again, noDaemon, saturatedGets), report.None, 0},
			{samplerShare, figureOf(stoker, samplerShare), report.Under, 2},
			{saturatedShare, figureOf(stoker, saturatedShare), report.Under, 2},
		},
	}, err
}

// startAtRest starts a daemon, and waits until it has built its filter and swept n entries.
func (l *lab) startAtRest(ctx context.Context, s settings, n int) (*child, error) {
	daemon, err := l.startStoker(s, "run")
	if err != nil {
		return nil, err
	}
	if err := daemon.awaitLog(ctx, "bloom: done"); err != nil {
		return nil, err
	}
	_, err = l.awaitRest(ctx, daemon, n)
	return daemon, err
}
