package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/census"
	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/lease"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/store"
)

const (
	// heirsTurn is how long a free shard is left for the instance whose turn it is.
	heirsTurn = 3 * time.Second
	keepEvery = 250 * time.Millisecond
)

// followShards gives each primary its own goroutines, so that a dead one holds up no other, and starts
// them anew when a failover or a resharding changes the primaries.
func (s *shift) followShards(ctx context.Context) {
	var wg sync.WaitGroup
	running := map[store.Shard]context.CancelFunc{}
	s.every(ctx, s.Log.Named("topology"), tick, func(ctx context.Context) error {
		_, err := s.Store.Discover(ctx)
		shards := s.Store.Shards()
		for sh, stop := range running {
			if !slices.Contains(shards, sh) {
				s.Log.Info("no longer a primary", "redis", sh.Addr)
				stop()
				delete(running, sh)
			}
		}
		for _, sh := range shards {
			if running[sh] == nil {
				ctx, stop := context.WithCancel(ctx)
				running[sh] = stop
				log := s.Log.With("redis", sh.Addr)
				wg.Go(func() { s.every(ctx, log.Named("probe"), tick, s.watched("probing "+sh.Addr, s.watchShard(log, sh))) })
				wg.Go(func() { s.contendForShard(ctx, log, sh) })
			}
		}
		return err
	})
	wg.Wait()
}

func (s *shift) contendForShard(ctx context.Context, log hclog.Logger, sh store.Shard) {
	if s.DryRun {
		s.workShard(ctx, log, sh)
		return
	}
	key, lastHeld := fleet.ShardLease(sh), time.Now()
	s.every(ctx, log.Named("lease"), tick/2, func(ctx context.Context) error {
		heir := s.heir(sh)
		if heir != s.self.Owner {
			if held, err := s.Store.Client.Exists(ctx, key).Result(); err != nil || held > 0 {
				lastHeld = time.Now()
				return err
			}
			if time.Since(lastHeld) < heirsTurn {
				return nil
			}
		}
		return s.hold(ctx, log, key, func(ctx context.Context) {
			defer func() { lastHeld = time.Now() }()
			ctx, yield := context.WithCancel(ctx)
			defer yield()
			log.Info("sweeping this primary")
			var wg sync.WaitGroup
			wg.Go(func() { s.workShard(ctx, log, sh) })
			// An heir that has missed its turn once is not offered the shard again.
			for loop.Sleep(ctx, tick) == nil {
				if next := s.heir(sh); next != s.self.Owner && next != heir {
					log.Info("handing this primary over", "to", next)
					yield()
				}
			}
			wg.Wait()
		})
	})
}

// hold runs work for as long as this instance has a lease. That someone else has it is no failure.
func (s *shift) hold(ctx context.Context, log hclog.Logger, key string, work func(context.Context)) error {
	ctx, l, err := lease.Acquire(ctx, s.Store.Client, key, s.self.Owner)
	if _, held := errors.AsType[*lease.HeldError](err); held {
		return nil
	}
	if err != nil {
		return err
	}
	defer l.Release()
	work(ctx)
	if errors.Is(context.Cause(ctx), lease.ErrLost) {
		log.Warn("lost a lease, and stopped its work", "lease", key)
	}
	return nil
}

// workShard is what the holder of a shard's lease does.
func (s *shift) workShard(ctx context.Context, log hclog.Logger, sh store.Shard) {
	defer s.scanner.Forget(sh)
	defer s.tracker.Forget(sh)
	var wg sync.WaitGroup
	wg.Go(func() { s.restore(ctx, log, sh) })
	wg.Go(func() {
		s.every(ctx, log.Named("sweep"), s.Config.Scan.Interval, s.watched("sweeping "+sh.Addr, func(ctx context.Context) error {
			return s.sweep(ctx, sh)
		}))
	})
	wg.Go(func() {
		sample := s.daemon.vitals.Watch("sampling "+sh.Addr, func(ctx context.Context) error {
			window, err := s.tracker.Sample(ctx, sh)
			s.daemon.metrics.Sample(window.Open, window.Commands)
			return err
		})
		loop.Run(ctx, log.Named("sample"), 5*time.Second, func(ctx context.Context) (time.Duration, error) { return hotkey.Gap(), sample(ctx) })
	})
	wg.Go(func() {
		s.every(ctx, log.Named("hotkey"), keepEvery, s.watched("keeping the hot keys on "+sh.Addr, func(ctx context.Context) error {
			_, err := s.tracker.Keep(ctx, sh)
			return err
		}))
	})
	if !s.DryRun {
		wg.Go(func() { s.every(ctx, log.Named("hitrate"), tick, s.meterApps(sh)) })
	}
	wg.Wait()
}

func (s *shift) sweep(ctx context.Context, sh store.Shard) error {
	start := time.Now()
	seen, err := s.scanner.Sweep(ctx, sh)
	if err != nil {
		return err
	}
	took := time.Since(start)
	sweep := fleet.Sweep{Ended: s.Store.Now(), Seconds: took.Seconds(), Keyspaces: census.ByLabel(seen)}
	for ks, c := range seen {
		for cause, key := range c.Causes {
			s.warnOnce(s.Log.With("keyspace", ks.Label), string(ks.Label)+cause, "entries are left alone", "example", hclog.Quote(key), "because", cause)
		}
	}
	if s.DryRun {
		return nil
	}
	// Only reports read this, so a Redis that refuses the write does not fail the sweep.
	_ = fleet.SaveSweep(ctx, s.Store, sh, sweep, max(took, s.Config.Scan.Interval))
	return nil
}
