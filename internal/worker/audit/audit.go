// Package audit compares cached entries with what Stoker would write from their source, and real keys with what
// their filter says. It is one comparison at three paces: Continuous rides on the sweeps, Run is an audit that someone
// has asked for, and Resync follows a gap in the log. Repairs go to the refresher.
package audit

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/delay"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// grace is how long a write in flight has to reach the cache. The daemon takes up to a second to add
	// a new row to the filter.
	grace = 2 * time.Second
	// maxSuspects bounds the keys that wait for a second comparison.
	maxSuspects = 100_000
)

// Options is one audit.
type Options struct {
	Store    *redisconn.Store
	Source   source.Source
	Keyspace *keyspace.Keyspace
	// RowsOnly says that values cannot be compared. Source then only tells which ids have rows, and is nil if nothing can.
	RowsOnly bool

	Sample  int     // how many entries, and how many real keys, to compare; 0 for all
	MaxDuty float64 // the share of Redis's time that the scan may take

	// Filter asks the keyspace's filter about keys that Lister gives; nil if it has none.
	Filter func(ctx context.Context, keys []string) ([]filter.Answer, error)
	Lister source.Lister
	// Repair refreshes entries that are stale, orphaned or in the wrong form; nil to leave them.
	Repair func(ctx context.Context, keys []string) (outcome.Counts, error)

	// blameGate, unless it is nil, gives a gate that is to blame only what is surely wrong. Nobody reads each finding of
	// the continuous audit, and it acts on them.
	blameGate func() judge.Gate
	withRows  *withRows // nil unless there are earlier passes to go by
	// loaded, unless it is nil, is told of each load.
	loaded func(rows int, took time.Duration)
}

// audit is one run.
type audit struct {
	Options
	report   Report
	grace    time.Duration
	suspects delay.Queue[suspect]
	// mayBeVolatile says that values may differ at each load, as with NOW() in a query. Only an entry whose row has stayed
	// the same is then blamed, or all would be repaired in every pass.
	mayBeVolatile bool
}

func begin(opts Options) *audit { return &audit{Options: opts, report: newReport(), grace: grace} }

// Run audits a keyspace. After an error the report covers only a part.
func Run(ctx context.Context, opts Options) (report Report, err error) {
	RunAll(ctx, []Options{opts}, func(_ int, r Report, failure error) { report, err = r, failure })
	return report, err
}

// Keys audits the entries at some of a keyspace's keys.
func Keys(ctx context.Context, opts Options, keys []string) (Report, error) {
	a := begin(opts)
	err := sample(a.Sample, func(visit func(string) error) error { return each(keys, visit) }, func(keys []string) error {
		return cmp.Or(a.first(ctx, unread(keys)), a.settle(ctx, maxSuspects))
	})
	if a.report.Cached = len(keys); err == nil {
		err = a.settle(ctx, 0)
	}
	return a.report, err
}

// settle compares suspects again, and has the wrong ones repaired, until no more than some are left.
func (a *audit) settle(ctx context.Context, left int) error {
	for a.suspects.Len() > left {
		if err := a.suspects.Await(ctx); err != nil {
			return err
		}
		wrong, err := a.second(ctx)
		if err == nil && a.Repair != nil && len(wrong) > 0 {
			var counts outcome.Counts
			counts, err = a.Repair(ctx, wrong)
			a.report.Repaired += repairedOf(counts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// repairedOf returns how many keys no longer hold what was wrong. One that changed under the repair was replaced by its app.
func repairedOf(counts outcome.Counts) int {
	return counts[outcome.Refreshed] + counts[outcome.Nulled] + counts[outcome.Filled] + counts[outcome.NoRow] +
		counts[outcome.Deleted] + counts[outcome.Changed]
}

// sample has up to size keys of a stream checked, or all if that is 0.
func sample(size int, stream func(visit func(string) error) error, check func(keys []string) error) error {
	s := sampler{size: size, check: check}
	if err := stream(s.offer); err != nil {
		return err
	}
	return s.flush()
}

// sampler draws keys from a stream, each with the same chance, and has them checked in batches.
// With a size of 0 it takes them all, and holds only one batch.
type sampler struct {
	size  int
	check func(keys []string) error

	seen int
	kept []string
}

func (s *sampler) offer(key string) error {
	s.seen++
	if s.size == 0 || len(s.kept) < s.size {
		s.kept = append(s.kept, key)
	} else if i := rand.N(s.seen); i < s.size {
		s.kept[i] = key
	}
	if s.size == 0 && len(s.kept) == source.MaxBatch {
		return s.flush()
	}
	return nil
}

func (s *sampler) flush() error {
	slices.Sort(s.kept)
	keys := slices.Compact(s.kept)
	s.kept = nil
	return inBatches(keys, s.check)
}

func inBatches(keys []string, check func([]string) error) error {
	return each(slices.Collect(slices.Chunk(keys, source.MaxBatch)), check)
}

// each visits items until one fails.
func each[T any](items []T, visit func(T) error) error {
	for _, item := range items {
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}
