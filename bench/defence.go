package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/baseline"
	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

const (
	requestsPerSecond = "Requests a second"
	queriesPerSecond  = "Queries a second"
	realQueries       = "Of those, not for bogus ids"
	hottestLoads      = "Loads of the hottest key"
	bogusStopped      = "Bogus ids stopped, %"
)

// defence is one workload on six read paths.
func defence(callers int) func(context.Context, *lab) (plan, error) {
	return func(ctx context.Context, l *lab) (_ plan, err error) {
		job := baseline.Job{Rows: l.size(10_000), TTL: 2 * time.Second, Span: l.span(5*time.Second, 200*time.Millisecond), Workers: callers}
		job.Query, err = shop.Stored(ctx, l.db, job.Rows)
		path := func(kind baseline.Kind, note string) contender {
			job := job
			job.Kind = kind
			return contender{string(kind), note, func(ctx context.Context) (figures, error) { return l.serve(ctx, job) }}
		}
		const (
			whole, none, goZero            = string(baseline.WholeDefence), string(baseline.Unprotected), string(baseline.GoZeroCache)
			filterOnly, mutex, logicalOnly = string(baseline.FilterOnly), string(baseline.MutexOnly), string(baseline.LogicalOnly)
		)
		// A scaled-down run can end before any entry expires, so no divisor is taken to be below one query a second.
		queriesOver := func(others ...string) func(round) float64 {
			return func(r round) float64 {
				fewest := math.Inf(1)
				for _, other := range others {
					fewest = min(fewest, r.get(other, queriesPerSecond))
				}
				return r.get(whole, queriesPerSecond) / max(1, fewest)
			}
		}
		p := plan{
			work: fmt.Sprintf("%s callers read %s rows with a TTL of %s for %s, and %g%% of their ids are bogus",
				count(callers), count(job.Rows), seconds(job.TTL), seconds(job.Span), 100*baseline.BogusShare),
			columns: []string{requestsPerSecond, p50Latency, p99Latency, queriesPerSecond, realQueries, hottestLoads, bogusStopped},
			contenders: []contender{
				path(baseline.Unprotected, "GET, and on a miss SELECT and SET"),
				path(baseline.FilterOnly, "the same, but a miss asks Stoker's filter first"),
				path(baseline.MutexOnly, "Stoker's client with no daemon. In all three of its variants `LoadsPerSecond` and `MaxWait` are lifted, so that it refuses no request"),
				path(baseline.LogicalOnly, "the client with `Logical` and no daemon"),
				path(baseline.WholeDefence, "the client with `Logical` and a local cache, and the daemon at default settings with `prewarm`, `bloom` and `hotkey` blocks; "+
					"the daemon's queries, CPU and memory are included"),
				path(baseline.GoZeroCache, "`Take` with the same TTL; all callers are in one process, so its single flight covers them all"),
			},
			targets: []target{
				{"Bogus ids stopped by the filter alone, %", figureOf(filterOnly, bogusStopped), report.AtLeast, 99},
				{"Bogus ids stopped by the whole defence, %", figureOf(whole, bogusStopped), report.AtLeast, 99},
				{"The whole defence's queries, over go-zero's", queriesOver(goZero), report.AtMost, 0.1},
				{"The whole defence's queries, over the fewest of any one layer", queriesOver(filterOnly, mutex, logicalOnly), report.Under, 1},
				{"The whole defence's requests a second, over the most of any one layer", func(r round) float64 {
					return r.get(whole, requestsPerSecond) / max(r.get(filterOnly, requestsPerSecond), r.get(mutex, requestsPerSecond), r.get(logicalOnly, requestsPerSecond))
				}, report.Above, 1},
			},
		}
		if callers >= 1000 {
			saved := func(r round) float64 {
				return 100 * (1 - max(1, r.get(mutex, realQueries))/max(1, r.get(none, realQueries))/ratioOf(mutex, none, requestsPerSecond)(r))
			}
			// Callers read as fast as they can, so a faster path is asked for more bogus ids in a second.
			perRequest := func(r round) float64 {
				return queriesOver(goZero)(r) / ratioOf(whole, goZero, requestsPerSecond)(r)
			}
			p.targets = append(p.targets,
				target{"The whole defence's p99, over go-zero's", ratioOf(whole, goZero, p99Latency), report.AtMost, 1},
				target{"The whole defence's queries a request, over go-zero's", perRequest, report.AtMost, 0.01},
				target{"The whole defence's queries a second, over go-zero's", queriesOver(goZero), report.AtMost, 0.01},
				target{"The mutex's requests a second, over go-zero's", ratioOf(mutex, goZero, requestsPerSecond), report.AtLeast, 0.85},
				target{"Queries a request, for real ids, that the mutex saves, %", saved, report.None, 0},
			)
		}
		return p, err
	}
}

// serve runs a read path, with whatever it needs of the daemon.
func (l *lab) serve(ctx context.Context, job baseline.Job) (figures, error) {
	s := settings{query: job.Query, ttl: job.TTL, blocks: []string{"prewarm {}", "bloom {}", "hotkey {}"}}
	var daemon *child
	var err error
	switch job.Kind {
	case baseline.FilterOnly:
		_, err = l.runStoker(ctx, s, "bloom", "rebuild")
		l.killChildren() // so that its memory is not counted
	case baseline.WholeDefence:
		daemon, err = l.startStoker(s, "run")
		if err == nil {
			err = errors.Join(daemon.awaitLog(ctx, "prewarm: done"), daemon.awaitLog(ctx, "bloom: done"))
		}
	}
	if err != nil {
		return nil, err
	}
	o, u, err := l.runBaseline(ctx, job)
	if err == nil && daemon != nil {
		err = daemon.stop(ctx)
		u.peak = l.peak()
	}
	took := o.Took.Seconds()
	return u.with(figures{
		requestsPerSecond: float64(o.Done) / took, p50Latency: micros(o.P50), p99Latency: micros(o.P99),
		queriesPerSecond: float64(o.Queries) / took, realQueries: float64(o.Queries-o.BogusLoads) / took,
		hottestLoads: float64(o.HottestLoads), bogusStopped: 100 * (1 - float64(o.BogusLoads)/float64(o.Bogus)),
	}), err
}

// stampede is what the expiry of one hot key costs when its query is slow.
func stampede(ctx context.Context, l *lab) (_ plan, err error) {
	const none, mutex, slowest = string(baseline.Unprotected), string(baseline.MutexOnly), "Slowest request, µs"
	job := baseline.Job{TTL: longTTL, Span: l.span(2*time.Second, 200*time.Millisecond), Workers: 1000, QueryTime: 100 * time.Millisecond}
	job.Query, err = shop.Stored(ctx, l.db, 1000)
	path := func(kind baseline.Kind, note string) contender {
		job := job
		job.Kind = kind
		return contender{string(kind), note, func(ctx context.Context) (figures, error) {
			o, u, err := l.runBaseline(ctx, job)
			return u.with(figures{queryCount: float64(o.Queries), slowest: micros(o.Slowest), requestsPerSecond: float64(o.Done) / o.Took.Seconds()}), err
		}}
	}
	saved := func(r round) float64 { return 100 * (1 - r.get(mutex, queryCount)/r.get(none, queryCount)) }
	return plan{
		work: fmt.Sprintf("%s callers read one key through %d caches for %s. It expires once, and its query takes %s",
			count(job.Workers), baseline.Instances, seconds(job.Span), seconds(job.QueryTime)),
		columns: []string{queryCount, slowest, requestsPerSecond},
		contenders: []contender{
			path(baseline.Unprotected, "GET, and on a miss SELECT and SET"),
			path(baseline.MutexOnly, "Stoker's client with no daemon, and with `LoadsPerSecond` and `MaxWait` lifted"),
			path(baseline.GoZeroCache, "`Take`, with a single flight for each cache"),
		},
		targets: []target{{"Queries that the mutex saves, %", saved, report.AtLeast, 98}},
	}, err
}

// hit is what the client adds to a read that Redis answers.
func hit(ctx context.Context, l *lab) (plan, error) {
	const rows, throughClient, bare = 1000, "client.Get, µs", "GET and decode, µs"
	query, err := shop.Stored(ctx, l.db, rows)
	p := plan{work: "One caller's Redis hits, with no local cache", columns: []string{throughClient, bare}}
	for _, kind := range []baseline.Kind{baseline.PlainHits, baseline.EnvelopeHits} {
		name := string(kind)
		p.contenders = append(p.contenders, contender{name: name, run: func(ctx context.Context) (figures, error) {
			o, u, err := l.runBaseline(ctx, baseline.Job{Kind: kind, Query: query, Rows: rows, TTL: longTTL, Span: l.span(2*time.Second, 100*time.Millisecond)})
			return u.with(figures{throughClient: micros(o.Took) / float64(o.Done), bare: micros(o.BareTook) / float64(o.Done)}), err
		}})
		overBare := func(r round) float64 { return r.get(name, throughClient) / r.get(name, bare) }
		p.targets = append(p.targets, target{name + ": the client's time, over a bare GET and decode", overBare, report.AtMost, 1.1})
	}
	return p, err
}
