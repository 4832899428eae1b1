package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/bench/internal/report"
	"github.com/cache-stoker/stoker/bench/internal/shop"
)

const (
	meanRate = "Requests a second"
	peakRate = "Requests in the busiest second"

	// routeTime is how long the app takes over a request.
	routeTime = 2 * time.Millisecond
)

// loaderRate prewarms through an app, and counts the requests where they arrive.
func loaderRate(_ context.Context, l *lab) (plan, error) {
	length := l.span(5*time.Second, 2*time.Second)
	p := plan{
		work:    "Prewarm through a loader for about " + seconds(length) + ", from an app that answers in " + routeTime.String(),
		columns: []string{meanRate, peakRate},
	}
	for _, limit := range []int{50, 500} {
		c := contender{name: fmt.Sprintf("Stoker, limited to %d", limit), run: func(ctx context.Context) (figures, error) {
			return l.prewarmThroughApp(ctx, limit, limit*int(length/time.Second)/2) // a fill costs two requests
		}}
		share := func(column string) func(round) float64 {
			return func(r round) float64 { return r.get(c.name, column) / float64(limit) }
		}
		p.contenders = append(p.contenders, c)
		p.targets = append(p.targets,
			target{fmt.Sprintf("Requests a second, over a limit of %d", limit), share(meanRate), report.AtLeast, 0.9},
			target{"Requests in the busiest second, over the limit", share(peakRate), report.AtMost, 1})
	}
	return p, nil
}

func (l *lab) prewarmThroughApp(ctx context.Context, limit, n int) (figures, error) {
	var mu sync.Mutex
	var arrivals []time.Time
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		arrivals = append(arrivals, time.Now())
		mu.Unlock()
		id, _ := strconv.Atoi(r.URL.Path[1:]) // a wrong id fails the check of the entries
		time.Sleep(routeTime)
		_ = json.NewEncoder(w).Encode(shop.Row(id))
	}))
	loader := fmt.Sprintf("loader {\nurl = %q\nmax_requests_per_second = %d\n}", app.URL+"/<id>", limit)
	u, err := l.runStoker(ctx, settings{query: shop.Computed(n), ttl: longTTL, blocks: []string{loader, "prewarm {}"}}, "prewarm")
	app.Close()
	if err != nil {
		return nil, err
	}
	if len(arrivals) < 2 {
		return nil, errors.New("the app was not asked")
	}
	took := arrivals[len(arrivals)-1].Sub(arrivals[0])
	f := u.with(figures{meanRate: float64(len(arrivals)-1) / took.Seconds(), peakRate: float64(busiestSecond(arrivals))})
	return f, l.allCached(ctx, oneID, n)
}

// busiestSecond returns the most of some times, in order, that lie within any one second.
func busiestSecond(times []time.Time) (most int) {
	first := 0
	for last, t := range times {
		for t.Sub(times[first]) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
