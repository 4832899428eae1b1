package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/hotkey"
	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/entries/intent"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/hotset"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// promotedPage is how many promoted keys are read in one pipeline. Apps' commands wait behind it, so it is small.
const promotedPage = 250

// Retirement is what Retire did, or would do.
type Retirement struct {
	Keyspace  keyspace.Label `json:"keyspace"`
	Unwrapped int            `json:"unwrapped"`
	Removed   []string       `json:"removed"` // Stoker's own keys

	Entries      int    `json:"entries"` // all of which stay
	NoTTL        int    `json:"no_ttl"`
	NoTTLExample string `json:"no_ttl_example,omitempty"`
}

// retirement is one run of Retire.
type retirement struct {
	*Engine
	ks       *keyspace.Keyspace
	untended func(context.Context) error

	report Retirement
	leases []string // the keys of all the keyspace's leases
	strays []string // promoted, but neither keys of the keyspace nor envelopes
}

// Retire takes a keyspace out of Stoker's care: it unwraps the promoted keys and deletes the bookkeeping, and no
// entry. It writes nothing until it has read all that it needs, and can be run again after any step.
//
// untended fails if a daemon has the keyspace, and is asked before each write. A dry run does not ask.
func (e *Engine) Retire(ctx context.Context, ks *keyspace.Keyspace, untended func(context.Context) error) (Retirement, error) {
	r := &retirement{
		Engine: e, ks: ks, untended: untended,
		report: Retirement{Keyspace: ks.Label, Removed: []string{}}, leases: []string{fleet.LeaderLease(ks.Label)},
	}
	for _, kind := range jobs.Kinds() {
		j, _ := jobs.New(e.Store, ks, kind)
		r.leases = append(r.leases, j.LeaseKey())
	}
	steps := []func(context.Context) error{r.checkPromoted, r.survey}
	if !e.DryRun {
		err := untended(ctx)
		if err != nil {
			return r.report, err
		}
		// With the leases, no job can write its record or publish a filter after they were deleted.
		for _, key := range r.leases {
			leased, l, err := lease.Acquire(ctx, e.Store.Client, key, lease.Owner())
			if err != nil {
				return r.report, explainLease(key, err)
			}
			defer l.Release()
			ctx = leased
		}
		steps = append(steps, untended, r.unwrap, untended, r.removeBookkeeping, untended)
	}
	for _, step := range steps {
		err := step(ctx)
		if err != nil {
			return r.report, cmp.Or(context.Cause(ctx), err)
		}
	}
	return r.report, nil
}

func explainLease(key string, err error) error {
	held, ok := errors.AsType[*lease.HeldError](err)
	if !ok {
		return err
	}
	return fmt.Errorf("%s still works on it, and holds %s; let that end or stop it, and retire again. The lease of a process that was killed lapses within %v",
		held.Holder, key, lease.TTL)
}

// checkPromoted counts the envelopes to unwrap. It fails if one was promoted under another key pattern or format:
// it would be taken for an app's value and forgotten, and so stay wrapped.
func (r *retirement) checkPromoted(ctx context.Context) error {
	record, err := hotset.Load(ctx, r.Store.Client, r.ks.Label)
	if err != nil {
		return err
	}
	format := r.ks.Format
	if format.Storage != codec.String { // which has no envelopes, though the keyspace may have had them
		format = codec.Format{Storage: codec.Opaque}
	}
	for page := range slices.Chunk(record.Promoted, promotedPage) {
		lasting := make([]bool, len(page))
		err := r.cache.TTLs(ctx, page, func(i int, ttl time.Duration) { lasting[i] = ttl == entries.NoTTL })
		if err != nil {
			return err
		}
		var unsure error
		err = r.cache.Read(ctx, &format, page, func(i int, e entries.Entry) bool {
			_, ours := r.ks.ID(page[i])
			switch {
			case ours && e.Form == codec.Envelope:
				if !lasting[i] && !r.ks.Logical {
					r.report.Unwrapped++
				}
			case e.Form == codec.Envelope || codec.WrappedBy(e.Raw) != "":
				unsure = fmt.Errorf("%.200q was promoted under another key or format than this configuration has, so nothing was changed; "+
					"retire with the configuration that the daemons ran", page[i])
			case !ours:
				r.strays = append(r.strays, page[i])
			}
			return unsure == nil
		})
		if err != nil || unsure != nil {
			return cmp.Or(err, unsure)
		}
	}
	return nil
}

// survey counts the entries and finds the bookkeeping, in one sweep. Staging keys, and the parts of a build that
// crashed, have names that nothing records.
func (r *retirement) survey(ctx context.Context) error {
	label, report := r.ks.Label, &r.report
	spared := r.leases
	if r.ks.Bloom != nil && r.ks.Bloom.Redisson != nil { // which is the app's, whatever its name
		spared = slices.Concat(spared, redisson.New(r.Store.Client, r.ks).Keys())
	}
	match := keyspace.Glob(keyspace.Namespace, r.ks.Keys.Prefix())
	err := audit.ScanPages(ctx, r.Store, match, r.Config.Scan.MaxDuty, func(keys []string) error {
		var cached []string
		for _, key := range keys {
			_, isEntry := r.ks.ID(key)
			switch {
			case isEntry:
				cached = append(cached, key)
			case label.Owns(key) && !slices.Contains(spared, key), fleet.IsOnShard(key, fleet.SweepName(label)), fleet.IsOnShard(key, audit.RecordName(label)):
				report.Removed = append(report.Removed, key)
			}
		}
		return r.cache.TTLs(ctx, cached, func(i int, ttl time.Duration) {
			if ttl != entries.NoKey {
				report.Entries++
			}
			if ttl == entries.NoTTL {
				report.NoTTL++
				report.NoTTLExample = cached[i]
			}
		})
	})
	slices.Sort(report.Removed)
	report.Removed = slices.Compact(report.Removed)
	return err
}

// unwrap makes the keys cold first, so that a daemon which starts now promotes none of them again. It takes them off
// the record of promoted keys one by one and never deletes that, or:
//  1. a daemon starts after we last asked, and promotes a key;
//  2. we delete the record;
//  3. nobody knows to unwrap that key.
func (r *retirement) unwrap(ctx context.Context) error {
	rdb, label := r.Store.Client, r.ks.Label
	err := cmp.Or(hotset.Clear(ctx, rdb, label), hotset.Disown(ctx, rdb, label, r.strays))
	if err != nil {
		return err
	}
	r.report.Unwrapped = 0
	unwrapper := hotkey.New(hotkey.Options{Store: r.Store, Submit: func(ctx context.Context, w intent.Work) (outcome.Counts, error) {
		err := r.untended(ctx)
		if err != nil {
			return outcome.Counts{}, err
		}
		counts, err := r.refresher.Submit(ctx, w)
		r.report.Unwrapped += counts[outcome.Demoted]
		return counts, err
	}})
	// A round leaves the keys that an app has just written, and those past a batch's limit in bytes.
	const patience = 5
	for left, stalled := 0, 0; stalled < patience; {
		found, err := unwrapper.Unwrap(ctx, r.ks)
		if err != nil || found == 0 {
			return err
		}
		if found == left {
			stalled++
		}
		left = found
	}
	return errors.New("an app keeps writing promoted keys as they are being unwrapped; retire again")
}

// removeBookkeeping deletes what survey found, but for the hot keys' record, which unwrap has emptied. Readers take a
// filter that lacks any of its keys to refuse nothing, so the order does not matter to them.
func (r *retirement) removeBookkeeping(ctx context.Context) error {
	remove := r.Store.Client.Del
	if r.ks.Bloom != nil { // whose added set can be large, and whose ACL allows this
		remove = r.Store.Client.Unlink
	}
	hot := hotset.Keys(r.ks.Label)
	for _, key := range r.report.Removed {
		if slices.Contains(hot, key) {
			continue
		}
		err := remove(ctx, key).Err()
		if err != nil {
			return fmt.Errorf("deleting %s: %w", key, err)
		}
	}
	// This is last, so that a daemon which starts after an interruption knows that its position was lost.
	return follow.Forget(ctx, r.Store, r.ks.Label)
}
