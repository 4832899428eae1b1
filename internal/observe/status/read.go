package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

const (
	hottest = 10
	// surveyFor bounds the sweep that Survey makes in a daemon's place.
	surveyFor = 5 * time.Second
)

// Read makes a report from the daemons' records, in a few small commands for each primary and keyspace.
// It writes nothing and leaves the database alone.
func Read(ctx context.Context, e *engine.Engine) *Report { return ReadOf(ctx, e, e.Config.All...) }

// ReadOf is Read for only some of the keyspaces.
func ReadOf(ctx context.Context, e *engine.Engine, keyspaces ...*keyspace.Keyspace) *Report {
	return (&reading{Engine: e, keyspaces: keyspaces}).read(ctx)
}

// Survey is Read for a process that is no daemon. It sweeps a primary that no daemon does, at the
// configured pace, and falls back on the last sweep on record if that takes too long.
func Survey(ctx context.Context, e *engine.Engine) *Report {
	return (&reading{Engine: e, keyspaces: e.Config.All, survey: true}).read(ctx)
}

type reading struct {
	*engine.Engine
	keyspaces keyspace.Set
	survey    bool

	followers map[string]func() (string, error) // by source, who holds its follower's lease; each asks once

	mu     sync.Mutex
	errors []string
}

// note keeps a failure, so that one part that fails spoils no other.
func (r *reading) note(err error) {
	const most = 5
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && len(r.errors) < most && !slices.Contains(r.errors, err.Error()) {
		r.errors = append(r.errors, err.Error())
	}
}

func (r *reading) read(ctx context.Context) *Report {
	shards, keyspaces := r.Store.Shards(), r.keyspaces
	r.followers = map[string]func() (string, error){}
	for _, src := range r.Config.Followed() {
		r.followers[src.Name] = sync.OnceValues(func() (string, error) {
			return r.holder(ctx, fleet.GroupOf(r.Config.FollowedOn(src.Name)).FollowerLease())
		})
	}
	report := &Report{
		Topology: r.Store.Topology, PerSecond: NewActivity().Rates(),
		Instances: []Instance{}, Primaries: make([]Primary, len(shards)), Keyspaces: make([]Keyspace, len(keyspaces)),
	}
	sweeps := make([]*fleet.Sweep, len(shards))
	var parts sync.WaitGroup
	part := func(read func() error) { parts.Go(func() { r.note(read()) }) }
	part(func() error { return r.fleet(ctx, report) })
	for i, sh := range shards {
		part(func() (err error) {
			sweeps[i], err = r.primary(ctx, sh, &report.Primaries[i])
			return err
		})
	}
	sharing := redisconn.Sharing(ctx, len(keyspaces))
	for i, ks := range keyspaces {
		part(func() error { return r.keyspace(sharing, ks, &report.Keyspaces[i]) })
	}
	parts.Wait()

	report.Time = r.Store.Now()
	for i := range report.Keyspaces {
		ks := &report.Keyspaces[i]
		ks.takeFormat(report.Instances)
		if ks.Follow != nil {
			ks.Follow.State = report.followState(*ks)
		}
		if ks.Proof != nil {
			ks.Proof.allowForSweeps(report.Primaries)
		}
		var seen []*keystats.Stats
		for _, sweep := range sweeps {
			if sweep != nil && sweep.Keyspaces[ks.Name] != nil {
				seen = append(seen, sweep.Keyspaces[ks.Name])
			}
		}
		ks.Stats, ks.RefreshesPerSecond = keystats.Merge(seen), report.PerSecond.Refreshes[ks.Name]
	}
	report.HitRate, report.Errors = report.PerSecond.HitRate(), append([]string{}, r.errors...)
	report.Problems = report.problems()
	return report
}

func (r *reading) fleet(ctx context.Context, report *Report) error {
	instances, err := Instances(ctx, r.Store)
	for _, in := range instances {
		report.Instances = append(report.Instances, in)
		report.PerSecond.add(in.PerSecond)
	}
	if err == nil || len(instances) > 0 {
		r.note(err)
		report.Paused, err = fleet.Paused(ctx, r.Store)
	}
	return err
}

func (r *reading) primary(ctx context.Context, sh redisconn.Shard, p *Primary) (sweep *fleet.Sweep, err error) {
	p.Address = sh.Addr
	if full, memory := r.Store.RefusesWrites(ctx, sh); full {
		p.full = memory
	}
	p.Sweeper, err = r.holder(ctx, fleet.GroupOf(r.Config.All).ShardLease(sh))
	if err != nil {
		return nil, err
	}
	sweep, recordErr := fleet.LastSweep(ctx, r.Store, sh, r.Config.All)
	r.note(recordErr)
	if p.Sweeper == "" && sweep != nil { // a daemon with other keyspaces may have these too
		p.Sweeper, err = r.holder(ctx, sweep.Group.ShardLease(sh))
	}
	if r.survey && p.Sweeper == "" && err == nil {
		var fresh *fleet.Sweep
		fresh, err = r.sweep(ctx, sh)
		sweep = cmp.Or(fresh, sweep)
	}
	if sweep != nil {
		p.Swept, p.SweepSeconds, p.RestSeconds = sweep.Ended, sweep.Seconds, sweep.RestSeconds
	}
	return sweep, err
}

// sweep returns nil if it runs out of time.
func (r *reading) sweep(ctx context.Context, sh redisconn.Shard) (*fleet.Sweep, error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, surveyFor)
	defer cancel()
	sweep, err := r.CountShard(ctx, sh)
	if err != nil && time.Since(start) >= surveyFor {
		return nil, nil
	}
	return sweep, err
}

func (r *reading) keyspace(ctx context.Context, ks *keyspace.Keyspace, k *Keyspace) (err error) {
	*k = Keyspace{Name: ks.Label, Key: ks.Keys.String(), TTLSeconds: ks.Timing.TTL.Seconds(), Jobs: []Job{}, Hottest: []engine.HotKey{}}
	k.Source = ks.Source
	if ks.Loader != nil {
		k.Loader = ks.Loader.Writes()
	}
	k.Leader, err = r.holder(ctx, fleet.LeaderLease(ks.Label))
	if err != nil {
		return err
	}
	if ks.Loads() && !ks.AppWrites() {
		format, err := r.StoredFormat(ctx, ks)
		r.note(err)
		k.Format, k.awaitsFormat = &format, ks.Prewarm != nil || ks.Restore
	}
	if ks.CanBeAudited() {
		proof, err := audit.LoadProof(ctx, r.Store, ks.Label)
		r.note(err)
		if err == nil {
			k.Proof = &Proof{Proof: proof, followed: ks.Follow != nil, deletes: ks.DeletesChanged(), hasIDs: !ks.Keys.Single(), held: k.Format != nil && !k.Format.Writable()}
		}
	}
	if ks.Follow != nil {
		k.Follow, err = r.follow(ctx, ks)
		r.note(err)
	}
	if k.Proof != nil && k.Follow != nil {
		k.Proof.followedSince = k.Follow.Since
	}
	for _, j := range jobs.Of(r.Store, ks) {
		r.note(r.job(ctx, j, k))
	}
	if !k.Loads() {
		return nil
	}
	if ks.Bloom != nil {
		state, err := r.FilterState(ctx, ks)
		r.note(err)
		if err == nil {
			k.Filter = &Filter{State: state, Target: ks.Bloom.FalsePositiveRate}
		}
	}
	hot, err := r.HotKeys(ctx, ks)
	k.HotKeys, k.Hottest = len(hot), slices.Clone(hot[:min(len(hot), hottest)])
	return err
}

func (r *reading) job(ctx context.Context, j jobs.Job, k *Keyspace) error {
	record, loadErr := j.Load(ctx)
	runner, err := r.holder(ctx, j.LeaseKey())
	if err := cmp.Or(loadErr, err); err != nil {
		return err
	}
	run := func(r *jobs.Run) *Run {
		if r == nil {
			return nil
		}
		return &Run{Began: r.Began, Updated: r.Updated, Reason: r.Reason, Done: r.Done, Total: r.Total, Summary: r.Summary, Error: r.Error}
	}
	k.Jobs = append(k.Jobs, Job{
		Kind: j.Kind, Runner: runner, Due: j.Due(record), Next: j.Next(record), Unfinished: run(record.Unfinished), Last: run(record.Last),
	})
	if j.Kind == jobs.Resync && k.Follow != nil {
		k.Follow.resyncing = j.Due(record) != ""
	}
	switch {
	case record.Last == nil:
	case j.Kind == jobs.Audit:
		return json.Unmarshal(record.Last.Result, &k.Audit)
	case j.Kind == jobs.Resync && k.Follow != nil:
		k.Follow.takeResync(record.Last, r.Store.Now())
	}
	return nil
}

// holder returns who has a lease, or "".
func (r *reading) holder(ctx context.Context, key string) (string, error) {
	if r.Store.Down(key) {
		return "", errors.New("redis " + r.Store.ShardOf(key).Addr + " is down")
	}
	value, err := r.Store.Client.GetRange(ctx, key, 0, 1023).Result()
	return lease.Holder(value), err
}

// Cache bounds what reports cost Redis, however many are asked for: one a Step at most, and a tenth of the time.
type Cache struct {
	mu     sync.Mutex
	report *Report
	until  time.Time
}

// Read returns a recent report, which is shared and must not be changed.
func (c *Cache) Read(e *engine.Engine) *Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	if start := time.Now(); start.After(c.until) {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second) // well within a scrape's timeout
		defer cancel()
		c.report = Read(ctx, e)
		c.until = time.Now().Add(Step)
		if len(c.report.Errors) == 0 { // the wait for a dead server is no load on it
			c.until = start.Add(max(Step, 10*time.Since(start)))
		}
	}
	return c.report
}
