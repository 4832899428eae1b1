package engine

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cache-stoker/stoker/internal/clientsync"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// clients is what this instance knows of the Go clients of one keyspace.
type clients struct {
	busy    atomic.Bool
	leading atomic.Bool

	mu  sync.Mutex
	sum clientsync.Totals
}

// ClientTotals returns what clients have reported while this instance led their keyspaces, so that a
// sum over the instances counts each report once.
func (e *Engine) ClientTotals() map[keyspace.Label]clientsync.Totals {
	totals := map[keyspace.Label]clientsync.Totals{}
	for _, ks := range e.Config.Keyspaces {
		c := e.spaces[ks].clients
		c.mu.Lock()
		totals[ks.Label] = c.sum
		c.mu.Unlock()
	}
	return totals
}

func (e *Engine) nullTTL(ks *keyspace.Keyspace) time.Duration {
	if e.spaces[ks].clients.busy.Load() {
		return ks.Busy.NullTTL
	}
	return ks.Timing.NullTTL
}

// readReports returns a pass that reads the clients' reports. Every instance runs it, since a key's
// count is for whichever samples that key's shard.
func (e *Engine) readReports(ks *keyspace.Keyspace) func(context.Context) error {
	reader := clientsync.Reader{Label: ks.Label}
	var gauge clientsync.Gauge
	return func(ctx context.Context) error {
		var news clientsync.Totals
		err := reader.Read(ctx, e.Store.Client, func(r clientsync.Report) {
			e.tracker.Report(ks, r.Keys)
			news.Add(r.Totals)
		})
		if news.Reads() > 0 {
			e.evidence.NoteClient(ks)
		}
		qps := gauge.Add(time.Now(), news.Reads())
		if e.spaces[ks].clients.leading.Load() {
			e.countReports(ks, news)
			return errors.Join(err, e.publishProfile(ctx, ks, qps))
		}
		if err != nil {
			return err
		}
		profile, err := clientsync.LoadProfile(ctx, e.Store.Client, ks.Label)
		if err == nil {
			e.spaces[ks].clients.busy.Store(profile.Busy)
		}
		return err
	}
}

func (e *Engine) countReports(ks *keyspace.Keyspace, news clientsync.Totals) {
	if f := e.spaces[ks].filter; f != nil {
		f.Observe(news.FalsePositives, news.Rejections)
	}
	c := e.spaces[ks].clients
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sum.Add(news)
}

// publishProfile decides whether the keyspace is busy, tells the clients their TTLs, and asks for their reports.
func (e *Engine) publishProfile(ctx context.Context, ks *keyspace.Keyspace, qps float64) error {
	c := e.spaces[ks].clients
	busy := isBusy(ks.Busy, c.busy.Load(), qps)
	if c.busy.Swap(busy) != busy {
		e.logOf(ks).Info("null markers have a new life", "null_ttl", e.nullTTL(ks).String(), "busy", busy, "qps", math.Round(qps))
	}
	profile := clientsync.Profile{Key: ks.Keys.String(), Timing: ks.Timing, Busy: busy, Hotkeys: ks.Hotkey != nil}
	profile.Timing.NullTTL = e.nullTTL(ks)
	if err := clientsync.KeepOpen(ctx, e.Store.Client, ks.Label, e.Store.Now()); err != nil {
		return err
	}
	return clientsync.Publish(ctx, e.Store.Client, ks.Label, profile)
}

func isBusy(b keyspace.Busy, was bool, qps float64) bool {
	return qps > b.AboveQPS || was && qps >= b.BelowQPS
}
