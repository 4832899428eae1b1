package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// assigneesTurn is how long a free shard is left for the instance that it is assigned to.
const assigneesTurn = 3 * time.Second

// runOnShards gives each primary its own goroutines, so that a dead one holds up no other, and starts
// them anew when a failover or a resharding changes the primaries.
func (g *generation) runOnShards(ctx context.Context, works ...func(context.Context, redisconn.Shard)) {
	var wg sync.WaitGroup
	running := map[redisconn.Shard]context.CancelFunc{}
	loop.Repeat(ctx, g.Log.Named("topology"), loop.Tick, func(ctx context.Context) error {
		_, err := g.Store.Discover(ctx)
		shards := g.Store.Shards()
		for sh, stop := range running {
			if !slices.Contains(shards, sh) {
				g.Log.Info("no longer a primary", "redis", sh.Addr)
				stop()
				delete(running, sh)
			}
		}
		for _, sh := range shards {
			if running[sh] == nil {
				ctx, stop := context.WithCancel(ctx)
				running[sh] = stop
				wg.Go(func() { g.WatchShard(ctx, sh) })
				for _, work := range works {
					wg.Go(func() { work(ctx, sh) })
				}
			}
		}
		return err
	})
	wg.Wait()
}

// assignee returns the instance that should have a shard: the shards are dealt out in turn, oldest
// instance first. Every instance of the group works out the same answer.
func (g *generation) assignee(sh redisconn.Shard) string {
	members := g.members.Load()
	i := slices.Index(g.Store.Shards(), sh)
	if members == nil || len(*members) == 0 || i < 0 {
		return g.self.Owner
	}
	return (*members)[i%len(*members)].Owner
}

func (g *generation) contendForShard(ctx context.Context, sh redisconn.Shard) {
	log, key := g.Log.With("redis", sh.Addr), g.group.ShardLease(sh)
	lastHeld := time.Now()
	loop.Repeat(ctx, log.Named("lease"), loop.Tick/2, func(ctx context.Context) error {
		assignee := g.assignee(sh)
		if assignee != g.self.Owner {
			held, err := g.Store.Client.Exists(ctx, key).Result()
			if err != nil || held > 0 {
				lastHeld = time.Now()
				return err
			}
			if time.Since(lastHeld) < assigneesTurn {
				return nil
			}
		}
		return g.hold(ctx, log, key, func(ctx context.Context) {
			defer func() { lastHeld = time.Now() }()
			log.Info("sweeping this primary")
			defer loop.Background(ctx, func(ctx context.Context) { g.RunShard(ctx, sh) })()
			for loop.Sleep(ctx, loop.Tick) == nil {
				// An assignee that has missed its turn once is not offered the shard again.
				if next := g.assignee(sh); next != g.self.Owner && next != assignee {
					log.Info("handing this primary over", "to", next)
					return
				}
			}
		})
	})
}

func (g *generation) contendForHitRate(ctx context.Context, sh redisconn.Shard) {
	log := g.Log.With("redis", sh.Addr)
	loop.Repeat(ctx, log.Named("lease"), loop.Tick, func(ctx context.Context) error {
		return g.hold(ctx, log, fleet.HitRateLease(sh), func(ctx context.Context) { g.MeterApps(ctx, sh) })
	})
}

func (g *generation) contendForKeyspace(ctx context.Context, ks *keyspace.Keyspace) {
	log := g.Log.With("keyspace", ks.Label)
	loop.Repeat(ctx, log.Named("lease"), loop.Tick, func(ctx context.Context) error {
		return g.hold(ctx, log, fleet.LeaderLease(ks.Label), func(ctx context.Context) { g.Lead(ctx, ks, g.self.Since) })
	})
}

func (g *generation) contendForLog(ctx context.Context, source string) {
	log, key := g.Log.Named("follow"), fleet.GroupOf(g.Config.FollowedOn(source)).FollowerLease()
	loop.Repeat(ctx, log.Named("lease"), loop.Tick/4, func(ctx context.Context) error {
		ours := false
		err := g.hold(ctx, log, key, func(ctx context.Context) {
			ours = true
			g.FollowSource(ctx, source)
		})
		if err == nil && !ours {
			g.NoteOtherFollower(source)
		}
		return err
	})
}

// hold runs work for as long as this instance has a lease. If someone else has it, hold does nothing.
func (g *generation) hold(ctx context.Context, log hclog.Logger, key string, work func(context.Context)) error {
	ctx, l, err := lease.Acquire(ctx, g.Store.Client, key, g.self.Owner)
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
