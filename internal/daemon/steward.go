package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cache-stoker/stoker/bloomsync"
	"github.com/cache-stoker/stoker/internal/fleet"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/jobs"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/lease"
)

// startWindow is how long after its start an instance still runs the jobs that are due at start: long
// enough for the leases of a crashed predecessor to lapse. An instance that joins a running fleet runs none.
const startWindow = lease.TTL + 5*time.Second

// steward is the one instance that starts a keyspace's jobs and tends its filter.
type steward struct {
	*shift
	log    hclog.Logger
	ks     *keyspace.Keyspace
	jobs   []jobs.Job
	filter *bloomsync.Filter
}

func (s *shift) contendForKeyspace(ctx context.Context, log hclog.Logger, ks *keyspace.Keyspace) {
	w := &steward{shift: s, log: log, ks: ks, jobs: jobs.Of(s.Store, ks)}
	if ks.Bloom != nil {
		w.filter = s.Filter(ks)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { s.every(ctx, log.Named("clients"), tick, w.followApps()) })
	if s.DryRun {
		w.rehearse(ctx)
		return
	}
	s.every(ctx, log.Named("lease"), tick, func(ctx context.Context) error {
		return s.hold(ctx, log, fleet.StewardLease(ks.Label), w.work)
	})
}

func (w *steward) work(ctx context.Context) {
	starting := w.Store.Now().Sub(w.self.Since) < startWindow
	w.apps[w.ks].stewarding.Store(true)
	defer w.apps[w.ks].stewarding.Store(false)
	var wg sync.WaitGroup
	for _, j := range w.jobs {
		wg.Go(func() { w.schedule(ctx, j, starting && j.Kind != jobs.Audit) })
	}
	if w.filter != nil {
		wg.Go(func() { w.every(ctx, w.log.Named("bloom"), tick, w.tendFilter) })
	}
	wg.Go(func() { w.every(ctx, w.log.Named("lease"), tick, w.touch) })
	wg.Wait()
}

func (w *steward) tendFilter(ctx context.Context) error {
	began := w.Store.Now()
	reason, err := w.filter.Tend(ctx, w.pause.paused())
	if reason == "" {
		return err
	}
	// A build that is under way may well cure it, and Tend says so again if it does not.
	j, _ := jobs.New(w.Store, w.ks, jobs.Bloom)
	if r, loadErr := j.Load(ctx); loadErr != nil || r.Unfinished != nil && j.Due(r) != "" || r.Last != nil && r.Last.Updated.After(began) {
		return err
	}
	return errors.Join(err, j.Request(ctx, began, reason))
}

// touch keeps the bookkeeping from being what eviction takes first. Our own reads of it do not count as use.
func (w *steward) touch(ctx context.Context) error {
	keys := append(hotset.Keys(w.ks.Label), w.ks.Label.Bloom(), w.ks.Label.Added())
	for _, j := range w.jobs {
		keys = append(keys, j.Key())
	}
	return w.Store.Client.Touch(ctx, keys...).Err()
}
