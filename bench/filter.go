package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
	"github.com/cache-stoker/stoker/internal/bloom/filter"
)

const (
	longestCommand = "Longest Redis command, ms"
	falsePositives = "False positives, %"
	filterSize     = "Filter MB"
)

func buildFilter(_ context.Context, l *lab) (plan, error) {
	const setBit, goZero = "Pipelined SETBIT", "go-zero's core/bloom"
	n, span := l.size(10_000_000), l.span(3*time.Second, 200*time.Millisecond)
	adding := func(kind baseline.Kind, workers int) func(context.Context) (figures, error) {
		return func(ctx context.Context) (figures, error) {
			o, u, err := l.runBaseline(ctx, baseline.Job{Kind: kind, Query: shop.IDs(n), Rows: n, Span: span, Workers: workers})
			return u.perKey(o.Done), err
		}
	}
	overFaster := func(r round) float64 {
		return r.get(stoker, keysPerSecond) / max(r.get(setBit, keysPerSecond), r.get(goZero, keysPerSecond))
	}
	return plan{
		work:    "Build and publish a filter of " + count(n) + " ids",
		columns: []string{keysPerSecond, redisPerKey, longestCommand, falsePositives},
		charted: keysPerSecond,
		contenders: []contender{
			{stoker, "default settings; a first build, which also counts the ids", func(ctx context.Context) (figures, error) { return l.rebuild(ctx, n, 1) }},
			{setBit, "4 goroutines, 1,000 ids a pipeline; " + aRate + seconds(span), adding(baseline.SetBit, 4)},
			{goZero, "16 goroutines, with its fixed 14 hashes to the others' 7; " + aRate + seconds(span), adding(baseline.GoZeroBloom, 16)},
		},
		targets: []target{
			{"Keys a second, over the faster baseline's", overFaster, report.AtLeast, 15},
			{longestCommand, figureOf(stoker, longestCommand), report.AtMost, 10},
		},
	}, nil
}

// sized builds a filter in one part, as the default is.
func (l *lab) sized(n int) contender {
	return contender{name: "Stoker, " + count(n) + " ids", run: func(ctx context.Context) (figures, error) { return l.rebuild(ctx, n, 1) }}
}

// inParts builds a filter in as many parts as `stoker check` advises, and in two at a scale that needs none.
func (l *lab) inParts(n int) contender {
	parts := max(filter.LayoutFor(int64(n), 1, 0.01).AdvisedParts(), 2)
	return contender{
		name: fmt.Sprintf("Stoker, %s ids in %d parts", count(n), parts),
		note: fmt.Sprintf("`parts = %d`, as `stoker check` advises", parts),
		run:  func(ctx context.Context) (figures, error) { return l.rebuild(ctx, n, parts) },
	}
}

// partsPlan holds a filter in parts to its targets, beside any others.
func partsPlan(n int, parted contender, others ...contender) plan {
	overAllowance := func(r round) float64 {
		return r.get(parted.name, peakMemory) / (1.5*r.get(parted.name, filterSize) + 50)
	}
	return plan{
		work:       "Build and publish a filter of " + count(n) + " ids",
		columns:    []string{keysPerSecond, filterSize, longestCommand, falsePositives},
		contenders: append([]contender{parted}, others...),
		targets: []target{
			{"Longest Redis command with parts, ms", figureOf(parted.name, longestCommand), report.AtMost, 10},
			{"Peak memory, over 1.5 times the filter + 50 MB", overAllowance, report.Under, 1},
		},
	}
}

func hugeFilter(_ context.Context, l *lab) (plan, error) {
	small := l.size(10_000_000)
	base, parted := l.sized(small), l.inParts(10*small)
	p := partsPlan(10*small, parted, l.sized(10*small), base)
	p.targets = append(p.targets, target{"Time an id, over the smaller filter's", ratioOf(base.name, parted.name, keysPerSecond), report.AtMost, linear})
	return p, nil
}

func billionFilter(_ context.Context, l *lab) (plan, error) {
	n := l.size(1_000_000_000)
	return partsPlan(n, l.inParts(n)), nil
}

// rebuild has Stoker build a filter while Redis logs the time of every command.
func (l *lab) rebuild(ctx context.Context, n, parts int) (figures, error) {
	if err := l.rdb.Do(ctx, "config", "set", "slowlog-max-len", 1_000_000).Err(); err != nil {
		return nil, err
	}
	if err := l.rdb.Do(ctx, "config", "set", "slowlog-log-slower-than", 0).Err(); err != nil {
		return nil, err
	}
	block := fmt.Sprintf("bloom { parts = %d }", parts)
	u, err := l.runStoker(ctx, settings{query: shop.IDs(n), ttl: longTTL, blocks: []string{block}}, "bloom", "rebuild")
	if err != nil {
		return nil, err
	}
	f := u.perKey(n)
	commands, err := l.rdb.SlowLogGet(ctx, -1).Result()
	if err != nil {
		return nil, err
	}
	for _, command := range commands {
		f[longestCommand] = max(f[longestCommand], micros(command.Duration)/1000)
		if command.Duration > 10*time.Millisecond {
			fmt.Fprintf(l.out, "%s took %s\n", command.Args[0], command.Duration)
		}
	}
	state, err := filter.LoadState(ctx, l.rdb, label)
	if err != nil {
		return nil, err
	}
	f[filterSize] = float64(state.Bytes) / 1e6
	f[falsePositives], err = l.tryFilter(ctx, n)
	return f, err
}

// tryFilter asks about ids from all over the table, and returns the percentage of bogus ones that pass.
func (l *lab) tryFilter(ctx context.Context, n int) (float64, error) {
	tries := min(n, 20_000)
	var keys []string
	for i := range tries {
		keys = append(keys, shop.Key(n-i*n/tries), shop.Key(n+1+i))
	}
	answers, err := filter.NewReader(l.rdb, label).Test(ctx, keys...)
	if err != nil {
		return 0, err
	}
	if slices.Contains(answers, filter.Unfiltered) {
		return 0, errors.New("no filter was published")
	}
	passed := 0
	for i := 0; i < len(answers); i += 2 {
		if answers[i].Lacks() {
			return 0, fmt.Errorf("the filter refuses %s, which exists", keys[i])
		}
		if !answers[i+1].Lacks() {
			passed++
		}
	}
	if passed > tries/20 {
		return 0, fmt.Errorf("the filter passes %d of %d bogus ids", passed, tries)
	}
	return 100 * float64(passed) / float64(tries), nil
}
