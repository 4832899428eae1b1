package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
)

// WatchShard probes a primary until ctx ends, and has it filled again when it comes back empty. Every
// instance watches every primary, and tells its followers of the writes there.
func (e *Engine) WatchShard(ctx context.Context, sh redisconn.Shard) {
	log := e.Log.With("redis", sh.Addr)
	defer loop.Background(ctx, func(ctx context.Context) { e.listenForLateWrites(ctx, log.Named("follow"), sh) })()
	loop.Repeat(ctx, log.Named("probe"), loop.Tick, e.Watched("probing "+sh.Addr, e.probe(log, sh)))
}

// probe returns a pass that probes a shard, and asks for a prewarm when the shard's data is newer
// than the last one, or when one had to pass the shard over. Filters notice their own loss.
func (e *Engine) probe(log hclog.Logger, sh redisconn.Shard) func(context.Context) error {
	var known time.Time // the epoch that has been acted on
	var back time.Time  // since when the shard has been answering
	var settled bool
	return func(ctx context.Context) error {
		if _, err := e.Store.Probe(ctx, sh); err != nil || e.DryRun {
			back, settled = time.Time{}, false
			return err
		}
		if back.IsZero() {
			back = e.Store.Now()
		}
		epoch, err := fleet.Epoch(ctx, e.Store, sh)
		if err != nil || epoch.Equal(known) && settled {
			return err
		}
		anyRunning := false
		for _, ks := range e.Config.Keyspaces {
			running, err := e.requestRefill(ctx, ks, epoch, back)
			if err != nil {
				return err
			}
			anyRunning = anyRunning || running
		}
		if !known.IsZero() && !epoch.Equal(known) {
			log.Warn("this primary came back empty; filling it again")
			for _, f := range e.finders {
				f.families.Restart()
				f.spellings.Restart()
			}
		}
		known, settled = epoch, !anyRunning
		return nil
	}
}

// requestRefill reports whether a prewarm from before the shard was back is still running. Only its
// end will show whether it passed any keys over.
func (e *Engine) requestRefill(ctx context.Context, ks *keyspace.Keyspace, epoch, back time.Time) (running bool, err error) {
	j, scheduled := jobs.New(e.Store, ks, jobs.Prewarm)
	if !scheduled {
		return false, nil
	}
	r, err := j.Load(ctx)
	if err != nil {
		return false, err
	}
	if r.Last != nil && countsOf(r.Last)[outcome.Failed] > 0 {
		err = j.Request(ctx, back, "a Redis primary is back")
	}
	running = r.Unfinished != nil && r.Unfinished.Began.Before(back)
	return running, cmp.Or(err, j.Request(ctx, epoch, "a Redis primary is new or was emptied"))
}

// countsOf returns what became of a prewarm's keys.
func countsOf(prewarm *jobs.Run) (counts outcome.Counts) {
	_ = json.Unmarshal(prewarm.Result, &counts) // a result that cannot be read counts nothing
	return counts
}

// markShards dates every shard's data before a prewarm begins. A shard that its watcher dated a moment
// later would look newer than the prewarm, and have it done twice. Failures are the watchers' to tell.
func (e *Engine) markShards(ctx context.Context) {
	for _, sh := range e.Store.Shards() {
		_, _ = fleet.Epoch(ctx, e.Store, sh)
	}
}

// hotMemory is the last list of a keyspace's hot keys that is known to be whole. When Redis comes back
// empty, it is the only record of which keys to fill first.
type hotMemory struct {
	mu       sync.Mutex
	snapshot hotset.Snapshot
	schedule schedule
	epoch    time.Time
}

// syncHot starts a keyspace's scheduled pins when it is time, reloads its hot keys, and writes both back
// if their shard has lost them.
func (e *Engine) syncHot(ctx context.Context, ks *keyspace.Keyspace) error {
	m := e.spaces[ks].remembered
	m.mu.Lock()
	defer m.mu.Unlock()
	for range 2 { // the second time reads what the first wrote back
		// A Redis that is full refuses to start pins, and the keys that are hot already must still be reloaded.
		schedule, scheduleErr := e.syncSchedule(ctx, ks, m.schedule)
		snapshot, err := e.hot.Reload(ctx, ks)
		if err != nil || e.DryRun {
			return err
		}
		// The epoch is read second: if it has not moved, the lists were read before any loss.
		epoch, err := fleet.Epoch(ctx, e.Store, e.Store.ShardOf(ks.Label.Hot()))
		if err != nil {
			return err
		}
		if epoch.Equal(m.epoch) {
			m.snapshot, m.schedule = snapshot, schedule
			return scheduleErr
		}
		err = cmp.Or(hotset.Merge(ctx, e.Store.Client, ks.Label, m.snapshot), hotset.Schedule(ctx, e.Store.Client, ks.Label, m.schedule.pins))
		if err != nil {
			return err
		}
		m.epoch = epoch
	}
	return nil
}
