package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/worker/evidence"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

const (
	// The share of Redis's time that sampling may take: where sweeps may slow down and nothing is held, and otherwise.
	sampleDutyAtRest = 0.001
	sampleDuty       = 0.01
	// longestSampleGap bounds the wait, since a busy machine makes Redis seem slower than it is.
	longestSampleGap = 30 * time.Second
	// reviewDuty is the share of one connection's time that a keyspace's reviews may take, and reviewsPerSecond bounds
	// those of all keyspaces.
	reviewDuty       = 0.01
	reviewsPerSecond = 4
	// firstReviewLimit is how long a daemon's start waits for its sources.
	firstReviewLimit = 3 * time.Second
)

func (e *Engine) newKeeper() *evidence.Keeper {
	opts := evidence.Options{Store: e.Store, Log: e.Log, DryRun: e.DryRun, Force: e.Force}
	for _, ks := range e.Config.All {
		s := evidence.Subject{Keyspace: ks}
		if ks.UsesDatabase() {
			s.Origin = e.servers[ks.Source].Database()
		}
		if !ks.AppWrites() {
			s.Values = e.spaces[ks].source
		}
		if ks.Follow != nil {
			s.Applied = func(ctx context.Context) (time.Time, error) {
				record, err := follow.Load(ctx, e.Store.Client, ks.Label)
				return cmp.Or(record, &follow.Record{}).Current, err
			}
		}
		if !ks.Stated {
			s.IgnoredMark = e.table(ks).IgnoredDeletionMark
		}
		if ks.Loader != nil && ks.Bloom != nil {
			s.IDs = e.table(ks)
		}
		opts.Subjects = append(opts.Subjects, s)
	}
	return evidence.New(opts)
}

// Formats returns the state of the format of each keyspace whose values Stoker writes, as this process knows it.
func (e *Engine) Formats() map[keyspace.Label]judge.Format {
	formats := map[keyspace.Label]judge.Format{}
	for _, ks := range e.Config.Keyspaces {
		if format := e.evidence.Of(ks).Format; !ks.AppWrites() || !format.Writable() {
			formats[ks.Label] = format
		}
	}
	return formats
}

// Holds returns the cause for each keyspace whose format is contradicted.
func (e *Engine) Holds() map[keyspace.Label]string {
	causes := map[keyspace.Label]string{}
	for label, format := range e.Formats() {
		if format.State == judge.Contradicted {
			causes[label] = format.Evidence.Error()
		}
	}
	return causes
}

// StoredFormat returns the state of a keyspace's format from the configuration and from Redis's record, with no sample.
func (e *Engine) StoredFormat(ctx context.Context, ks *keyspace.Keyspace) (judge.Format, error) {
	err := e.evidence.Load(ctx, ks)
	return e.evidence.Of(ks).Format, err
}

// Sample draws the keys by which Judge will go, for several keyspaces at once.
func (e *Engine) Sample(ctx context.Context, keyspaces keyspace.Set) error {
	if !e.running.Load() { // a daemon does this all the time
		e.probeShards(ctx)
	}
	return e.evidence.Sample(ctx, keyspaces)
}

// Judge compares a keyspace's last sample with its source, as a daemon does, and writes nothing. The Tally is nil if
// there was nothing to compare it with.
func (e *Engine) Judge(ctx context.Context, ks *keyspace.Keyspace) (judge.Gate, *judge.Tally, error) {
	err := e.evidence.ReviewBeforeJob(ctx, ks)
	if errors.Is(err, source.ErrEmpty) {
		err = nil
	}
	return e.evidence.Gate(ks), e.evidence.Tally(ks), err
}

// Prepare is what has to come before any work of a daemon, or it might write what a pause forbids, or delete what it
// could have refreshed. It returns once Redis has shown its entries, or ctx has ended.
func (e *Engine) Prepare(ctx context.Context) {
	_ = e.syncPause(ctx) // Run tries again, and logs a failure
	sampling, sampled := context.WithCancel(ctx)
	defer sampled()
	loop.Repeat(sampling, e.Log.Named("format"), loop.Tick, e.Watched("sampling the entries", func(ctx context.Context) error {
		err := e.evidence.Sample(ctx, e.Config.All)
		if err == nil {
			sampled()
		} else {
			e.probeShards(ctx)
		}
		return err
	}))

	ctx, cancel := context.WithTimeout(ctx, firstReviewLimit)
	defer cancel()
	var wg sync.WaitGroup
	for _, ks := range e.Config.All {
		wg.Go(func() { // a failure is met again, and logged, by keepReviewing
			if e.evidence.Load(ctx, ks) == nil && !e.Paused() {
				_, _ = e.evidence.Review(ctx, ks)
			}
		})
	}
	wg.Wait()
}

// probeShards has the next sample pass over the shards that are down.
func (e *Engine) probeShards(ctx context.Context) {
	for _, sh := range e.Store.Shards() {
		_, _ = e.Store.Probe(ctx, sh)
	}
}

// keepSampling draws new samples until ctx ends.
func (e *Engine) keepSampling(ctx context.Context) {
	if loop.Sleep(ctx, e.Config.Scan.Interval) != nil {
		return
	}
	loop.Run(ctx, e.Log.Named("format"), loop.Tick, func(ctx context.Context) (time.Duration, error) {
		err := e.evidence.Sample(ctx, e.Config.All)
		duty := sampleDutyAtRest
		if e.Config.Scan.Fixed || slices.ContainsFunc(e.Config.All, e.isHeld) {
			duty = sampleDuty
		}
		return max(e.Config.Scan.Interval, min(time.Duration(float64(e.evidence.TakeBusy())/duty), longestSampleGap)), err
	})
}

// keepReviewing weighs each of a keyspace's samples, and saves the evidence, until ctx ends.
func (e *Engine) keepReviewing(ctx context.Context, ks *keyspace.Keyspace, turns *rate.Limiter) {
	awaitSample := false // not at first, nor after a failure
	loop.Run(ctx, e.logOf(ks).Named("format"), max(e.Config.Scan.Interval, loop.Tick), func(ctx context.Context) (time.Duration, error) {
		for awaitSample && ctx.Err() == nil {
			select {
			case <-e.evidence.Sampled(ks):
				awaitSample = false
			case <-time.After(2 * loop.Tick):
				awaitSample = !e.evidence.InQuestion(ks)
			case <-ctx.Done():
			}
		}
		if err := turns.Wait(ctx); err != nil {
			return 0, err
		}
		took, err := e.evidence.Review(ctx, ks)
		err = errors.Join(err, e.evidence.Save(ctx, ks))
		awaitSample = err == nil
		return min(time.Duration(float64(took)/reviewDuty), time.Minute), err
	})
}

// isHeld reports whether no key may be created in a keyspace now.
func (e *Engine) isHeld(ks *keyspace.Keyspace) bool {
	v := e.evidence.Of(ks)
	return v.Hold() != nil || !v.Sampled
}

// review weighs a new sample of a keyspace, before work that writes much of it.
func (e *Engine) review(ctx context.Context, ks *keyspace.Keyspace) error {
	err := e.samples.draw(ks, func(keyspaces keyspace.Set) error { return e.Sample(ctx, keyspaces) })
	if err == nil {
		_, _, err = e.Judge(ctx, ks)
	}
	if e.Force {
		return nil
	}
	return err
}

// holdOf returns why a job has to wait for evidence, or nil. A prewarm needs a format, and a filter only ids that
// match. A resync needs neither, since it deletes what it cannot refresh.
func (e *Engine) holdOf(ks *keyspace.Keyspace, kind jobs.Kind) error {
	v := e.evidence.Of(ks)
	if held := v.Hold(); held != nil && (kind == jobs.Prewarm || kind == jobs.Bloom && v.Basis == judge.ByIDs) {
		return held
	}
	return nil
}

// readsEnvelopes reports whether a keyspace's app is stated or seen to use envelopes.
func (e *Engine) readsEnvelopes(ks *keyspace.Keyspace) bool { return e.evidence.Of(ks).Wraps(ks) }
