package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/store"
	"github.com/cache-stoker/stoker/internal/tally"
)

// watchShard returns a pass that probes a shard, and asks for a prewarm when the shard's data is newer
// than the last one, or when one had to pass the shard over. Filters notice their own loss.
func (s *shift) watchShard(log hclog.Logger, sh store.Shard) func(context.Context) error {
	var known time.Time // the epoch that has been acted on
	var back time.Time  // since when the shard has been answering
	var settled bool
	return func(ctx context.Context) error {
		if _, err := s.Store.Probe(ctx, sh); err != nil || s.DryRun {
			back, settled = time.Time{}, false
			return err
		}
		if back.IsZero() {
			back = s.Store.Now()
		}
		epoch, err := fleet.Epoch(ctx, s.Store, sh)
		if err != nil || epoch.Equal(known) && settled {
			return err
		}
		anyRunning := false
		for _, ks := range s.Config.Keyspaces {
			running, err := s.requestRefill(ctx, ks, epoch, back)
			if err != nil {
				return err
			}
			anyRunning = anyRunning || running
		}
		if !known.IsZero() && !epoch.Equal(known) {
			log.Warn("this primary came back empty; filling it again")
		}
		known, settled = epoch, !anyRunning
		return nil
	}
}

// requestRefill reports whether a prewarm from before the shard was back is still running. Only its
// end will show whether it passed any keys over.
func (s *shift) requestRefill(ctx context.Context, ks *keyspace.Keyspace, epoch, back time.Time) (running bool, err error) {
	j, scheduled := jobs.New(s.Store, ks, jobs.Prewarm)
	if !scheduled {
		return false, nil
	}
	r, err := j.Load(ctx)
	if err != nil {
		return false, err
	}
	var counts tally.Counts
	if r.Last != nil && json.Unmarshal(r.Last.Result, &counts) == nil && counts[tally.Failed] > 0 {
		err = j.Request(ctx, back, "a Redis primary is back")
	}
	running = r.Unfinished != nil && r.Unfinished.Began.Before(back)
	return running, cmp.Or(err, j.Request(ctx, epoch, "a Redis primary is new or was emptied"))
}

// markShards dates every shard's data before a prewarm begins. A shard that its watcher dated a moment
// later would look newer than the prewarm, and have it done twice. Failures are the watchers' to tell.
func (s *shift) markShards(ctx context.Context) {
	for _, sh := range s.Store.Shards() {
		_, _ = fleet.Epoch(ctx, s.Store, sh)
	}
}

// hotMemory is the last list of a keyspace's hot keys that is known to be whole. When Redis comes back
// empty, it is the only record of which keys to fill first.
type hotMemory struct {
	mu       sync.Mutex
	snapshot hotset.Snapshot
	epoch    time.Time
}

// followHot reloads a keyspace's hot keys, and writes them back if their shard has lost them.
func (s *shift) followHot(ctx context.Context, ks *keyspace.Keyspace) error {
	m := s.hot[ks]
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot, err := s.Hot.Reload(ctx, ks)
	if err != nil || s.DryRun {
		return err
	}
	// The epoch is read second: if it has not moved, the list was read before any loss.
	epoch, err := fleet.Epoch(ctx, s.Store, s.Store.ShardOf(ks.Label.Hot()))
	if err == nil && !epoch.Equal(m.epoch) {
		if err = hotset.Merge(ctx, s.Store.Client, ks.Label, m.snapshot); err == nil {
			snapshot, err = s.Hot.Reload(ctx, ks)
		}
	}
	if err == nil {
		m.snapshot, m.epoch = snapshot, epoch
	}
	return err
}
