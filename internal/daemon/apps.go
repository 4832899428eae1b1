package daemon

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/reports"
)

// apps is what this instance knows of the Go clients of one keyspace.
type apps struct {
	busy       atomic.Bool
	stewarding atomic.Bool

	mu  sync.Mutex
	sum reports.Totals
}

// totals returns what clients have reported while this instance was the keyspace's steward, so that a
// sum over the instances counts each report once.
func (a *apps) totals() reports.Totals {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sum
}

func (s *shift) nullTTL(ks *keyspace.Keyspace) time.Duration {
	if s.apps[ks].busy.Load() {
		return ks.Busy.NullTTL
	}
	return ks.Timing.NullTTL
}

// followApps returns a pass that reads the clients' reports. Every instance runs it, since a key's
// count is for whichever samples that key's shard.
func (w *steward) followApps() func(context.Context) error {
	a, reader := w.apps[w.ks], reports.Reader{Label: w.ks.Label}
	var gauge reports.Gauge
	return func(ctx context.Context) error {
		var news reports.Totals
		err := reader.Read(ctx, w.Store.Client, func(r reports.Report) {
			w.tracker.Report(w.ks, r.Keys)
			news.Add(r.Totals)
		})
		qps := gauge.Add(time.Now(), news.Reads())
		if a.stewarding.Load() {
			w.count(news)
			return errors.Join(err, w.publish(ctx, qps))
		}
		if err != nil {
			return err
		}
		profile, err := reports.LoadProfile(ctx, w.Store.Client, w.ks.Label)
		if err == nil {
			a.busy.Store(profile.Busy)
		}
		return err
	}
}

func (w *steward) count(news reports.Totals) {
	if w.filter != nil {
		w.filter.Observe(news.FalsePositives, news.Rejections)
	}
	a := w.apps[w.ks]
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sum.Add(news)
}

// publish decides whether the keyspace is busy, tells the clients their TTLs, and asks for their reports.
func (w *steward) publish(ctx context.Context, qps float64) error {
	a := w.apps[w.ks]
	busy := isBusy(w.ks.Busy, a.busy.Load(), qps)
	if a.busy.Swap(busy) != busy {
		w.log.Info("null markers have a new life", "null_ttl", w.nullTTL(w.ks).String(), "busy", busy, "qps", math.Round(qps))
	}
	profile := reports.Profile{Key: w.ks.Keys.String(), Timing: w.ks.Timing, Busy: busy, Hotkeys: w.ks.Hotkey != nil}
	profile.Timing.NullTTL = w.nullTTL(w.ks)
	if err := reports.KeepOpen(ctx, w.Store.Client, w.ks.Label, w.Store.Now()); err != nil {
		return err
	}
	return reports.Publish(ctx, w.Store.Client, w.ks.Label, profile)
}

func isBusy(b keyspace.Busy, was bool, qps float64) bool {
	return qps > b.AboveQPS || was && qps >= b.BelowQPS
}
