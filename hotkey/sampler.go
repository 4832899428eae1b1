package hotkey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/health"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/redisconn/monitor"
)

// replicaPause is how long a replica that cannot be reached is left alone. Each attempt holds a Watch up.
const replicaPause = 30 * time.Second

// sampler gathers the traffic of one shard.
type sampler struct {
	*Tracker
	traffic  map[*keyspace.Keyspace]*traffic // of keyspaces with a hotkey block
	monitors bool
	paused   map[string]time.Time // until when, by address
	replicas loop.Trouble
}

func newSampler(t *Tracker) *sampler {
	s := &sampler{Tracker: t, traffic: map[*keyspace.Keyspace]*traffic{}, paused: map[string]time.Time{}}
	s.replicas.Log = t.opts.Log.With("job", "watching replicas")
	for _, ks := range t.opts.Keyspaces {
		if ks.Hotkey != nil {
			s.traffic[ks] = newTraffic(ks.Hotkey, time.Now())
			s.monitors = s.monitors || ks.Hotkey.Monitor
		}
	}
	return s
}

// observe feeds one window, and the reports since the last, to each keyspace's estimates.
func (s *sampler) observe(ctx context.Context, sh redisconn.Shard) (w Window, err error) {
	var captures []capture
	if s.monitors {
		captures, err = s.capture(ctx, sh)
	}
	// Counts add up only over equal times, so every server's window is cut to the shortest.
	open := time.Duration(0)
	for i, c := range captures {
		w.Commands, w.Open = w.Commands+c.Commands, max(w.Open, c.Open)
		if i == 0 || c.Open < open {
			open = c.Open
		}
	}
	seen := map[*keyspace.Keyspace]counts{}
	for ks := range s.traffic {
		seen[ks] = counts{}
	}
	for _, c := range captures {
		for _, r := range c.reads {
			ks, _ := s.opts.Keyspaces.Owner(r.key)
			if r.after <= open && seen[ks] != nil && ks.Hotkey.Monitor && r.hash == (ks.Shape == keyspace.Hash) {
				seen[ks][r.key]++
			}
		}
	}
	for ks, tr := range s.traffic {
		tr.observe(time.Now(), seen[ks], open)
	}
	return w, err
}

// capture opens a window on the primary and on each replica at once. Only the primary's failure is an error.
func (s *sampler) capture(ctx context.Context, sh redisconn.Shard) (captures []capture, failure error) {
	info, err := redisconn.ReadInfo(ctx, s.opts.Store.Node(sh.Addr), "replication")
	if err != nil && !redisconn.Refused(err) {
		return nil, fmt.Errorf("watching %s: %w", sh.Addr, err)
	}
	maps.DeleteFunc(s.paused, func(_ string, until time.Time) bool { return time.Now().After(until) })
	addrs := slices.DeleteFunc(append(info.Replicas(), sh.Addr), func(addr string) bool { return !s.paused[addr].IsZero() })

	results, errs := make([]capture, len(addrs)), make([]error, len(addrs))
	var wg sync.WaitGroup
	for i, addr := range addrs {
		wg.Go(func() { results[i], errs[i] = captureWindow(ctx, s.opts.Store, addr) })
	}
	wg.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	for i, addr := range addrs {
		switch err := errs[i]; {
		case err == nil:
			captures = append(captures, results[i])
		case errors.Is(err, monitor.ErrRefused):
			s.paused[addr] = time.Now().Add(monitor.RefusedPause)
			health.Warn(s.opts.Log, 2*monitor.RefusedPause, `hot keys are found from clients' reports alone; allow MONITOR, or set sampler = "reports" in each hotkey block`, "redis", addr, "error", err)
		case addr == sh.Addr:
			failure = fmt.Errorf("watching %s: %w", addr, err)
		default:
			s.paused[addr] = time.Now().Add(replicaPause)
			s.replicas.Note(fmt.Errorf("reads on %s are not counted: %w", addr, err))
		}
	}
	if len(s.paused) == 0 {
		s.replicas.Note(nil)
	}
	return captures, failure
}
