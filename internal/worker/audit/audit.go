// Package audit compares cached entries with what Stoker would write from MySQL, and real keys with what
// their filter says. It writes nothing itself.
package audit

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/loop"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	// grace is how long a write in flight has to reach the cache. The daemon takes up to a second to add
	// a new row to the filter.
	grace = 2 * time.Second
	// maxSuspects bounds the keys that wait for a second look.
	maxSuspects = 100_000
)

// Options is one audit.
type Options struct {
	Store    *redisconn.Store
	Source   source.Source
	Keyspace *keyspace.Keyspace

	Sample  int     // how many entries, and how many real keys, to look at; 0 for all
	MaxDuty float64 // the share of Redis's time that the scan may take

	// Filter asks the keyspace's filter about keys that Lister gives; nil if it has none.
	Filter func(ctx context.Context, keys []string) ([]filter.Answer, error)
	Lister source.Lister
	// Repair refreshes entries that are stale, orphaned or in the wrong form; nil to leave them.
	Repair func(ctx context.Context, keys []string) (outcome.Counts, error)
}

// audit is one run.
type audit struct {
	Options
	report Report
}

func begin(opts Options) *audit {
	return &audit{Options: opts, report: Report{Members: map[string]int{}, Causes: map[string]int{}}}
}

// Run audits a keyspace. After an error the report covers only a part.
func Run(ctx context.Context, opts Options) (Report, error) {
	a := begin(opts)
	err := a.entries(ctx, func(visit func(string) error) error {
		return Scan(ctx, a.Store, a.Keyspace, a.MaxDuty, visit)
	})
	if err == nil && a.Filter != nil {
		err = a.realKeys(ctx)
	}
	return a.report, err
}

// Keys audits the entries at some of a keyspace's keys.
func Keys(ctx context.Context, opts Options, keys []string) (Report, error) {
	a := begin(opts)
	err := a.entries(ctx, func(visit func(string) error) error { return each(keys, visit) })
	return a.report, err
}

// twice samples a stream of keys and looks at them. Those that the first look finds suspect get a second,
// once a write that was in flight has had time to land. It returns the length of the stream.
func (a *audit) twice(ctx context.Context, stream func(visit func(string) error) error, first func([]string) ([]string, error), second func([]string) error) (int, error) {
	var suspects []string
	var ripe time.Time
	settle := func() error {
		err := loop.Sleep(ctx, time.Until(ripe))
		if err == nil {
			err = inBatches(suspects, second)
		}
		suspects = nil
		return err
	}
	s := sampler{size: a.Sample, check: func(keys []string) error {
		found, err := first(keys)
		if len(found) > 0 {
			suspects, ripe = append(suspects, found...), time.Now().Add(grace)
		}
		if err != nil || len(suspects) < maxSuspects {
			return err
		}
		return settle()
	}}
	err := stream(s.offer)
	if err == nil {
		err = s.flush()
	}
	if err == nil {
		err = settle()
	}
	return s.seen, err
}

// load passes yield some keys with their rows, in parts of bounded size, and what compares their values.
// It holds no ticket while yield runs.
func (a *audit) load(ctx context.Context, keys []string, yield func(keys []string, rows []source.Row, j judge.Judge) error) error {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i], _ = a.Keyspace.ID(key)
	}
	for len(ids) > 0 {
		var rows []source.Row
		var schema source.Schema
		err := a.Source.Budget().Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
			rows, err = a.Source.Load(ctx, t, ids)
			if err == nil {
				schema, err = a.Source.Describe(ctx, t)
			}
			return err
		})
		if err == nil {
			err = yield(keys[:len(rows)], rows, judge.New(a.Keyspace, schema))
		}
		if err != nil {
			return err
		}
		keys, ids = keys[len(rows):], ids[len(rows):]
	}
	return nil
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
