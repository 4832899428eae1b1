package bloomsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/cache-stoker/stoker/internal/bloom/redisson"
	"github.com/cache-stoker/stoker/internal/coord/lease"
	"github.com/cache-stoker/stoker/internal/display"
)

// maxAttempts is how often a rebuild starts before it gives up on being left undisturbed.
const maxAttempts = 3

// Build is the outcome of a rebuild.
type Build struct {
	IDs               int64   `json:"ids"`
	Bytes             int64   `json:"bytes"`
	Parts             int     `json:"parts,omitempty"`     // if there are several
	FalsePositiveRate float64 `json:"false_positive_rate"` // estimated from the share of bits set
	Published         bool    `json:"published"`
	// Withheld says why the ids are not to be trusted, if so. Readers of Stoker's own layout then refuse nothing.
	Withheld string `json:"withheld,omitempty"`
}

func (b Build) String() string {
	if b.Withheld != "" {
		return "not published: " + b.Withheld
	}
	text := fmt.Sprintf("%d ids in %s, %.2g%% false positives", b.IDs, display.Bytes(b.Bytes), math.Round(1e6*b.FalsePositiveRate)/1e4)
	if b.Parts > 1 {
		text += fmt.Sprintf(", %d parts", b.Parts)
	}
	if !b.Published {
		text += ", not published"
	}
	return text
}

// Rebuild builds the filter from every id and swaps it in, or merges it into an app's. The caller holds
// the keyspace's "lease:bloom"; with no lease, nothing is written. A build that fails takes nothing from the live filter.
func (f *Filter) Rebuild(ctx context.Context, l *lease.Lease) (b Build, err error) {
	for attempt := 1; ; attempt++ {
		b, err = f.attempt(ctx, l)
		disturbed := errors.Is(err, errDisturbed) || errors.Is(err, redisson.ErrChanged)
		if !disturbed || attempt == maxAttempts {
			return b, err
		}
		f.opts.Log.Info("starting the filter's build again", "reason", err)
	}
}

func (f *Filter) attempt(ctx context.Context, l *lease.Lease) (Build, error) {
	if f.app != nil {
		b, err := f.merge(ctx, l)
		release(b.Bytes)
		return b, err
	}
	if l == nil {
		maps, b, err := f.build(ctx, nil)
		if err == nil {
			maps.free()
		}
		return b, err
	}
	// The floor is found before the walk, which therefore sees every id that the floor passes over.
	floor, err := f.firstFloor(ctx)
	if err != nil {
		return Build{}, err
	}
	d := f.newDraft(l)
	defer d.discard(ctx)
	members, err := d.begin(ctx, floor)
	if err != nil {
		return Build{}, err
	}
	maps, b, err := f.build(ctx, members)
	if err != nil {
		return b, err
	}
	defer maps.free()
	if b.Withheld != "" {
		return b, d.step(ctx, "withhold", b.Withheld, b.IDs, f.opts.Store.Now().UnixMilli())
	}
	if err := f.checkRoom(ctx, maps.PartBytes(), maps.Keys(f.ks.Label)...); err != nil { // again, since the walk may have been long
		return b, err
	}
	if err := d.publish(ctx, maps, b); err != nil {
		return b, err
	}
	b.Published = true
	if maps.Parts > 1 {
		err = f.KeepParts(ctx)
		if err != nil {
			f.opts.Log.Warn("the filter was published, but its parts last only a minute unless a daemon renews them", "error", err)
		}
	}
	if err := d.forget(ctx, members); err != nil {
		f.opts.Log.Warn("the filter was published, but its added keys stay until the next build", "error", err)
	}
	return b, nil
}

// build reads the table and judges what it found. It writes nothing. The caller frees the bitmaps.
func (f *Filter) build(ctx context.Context, members []string) (*bitmaps, Build, error) {
	last, err := f.loadRecord(ctx)
	if err != nil {
		return nil, Build{}, err
	}
	expected := cmp.Or(last.Unconfirmed, last.IDs)
	if expected == 0 {
		expected, err = f.opts.Lister.Count(ctx)
		if err != nil {
			return nil, Build{}, err
		}
	}
	maps, b, err := f.compute(ctx, expected, members)
	if err != nil {
		return nil, Build{}, err
	}
	b.Withheld = last.suspicion(b.IDs)
	return maps, b, nil
}

// suspicion says why a count resembles that of a table which is being reloaded, if it does.
func (last record) suspicion(ids int64) string {
	agreed := max(ids-last.Unconfirmed, last.Unconfirmed-ids) <= last.Unconfirmed/20
	switch {
	case ids == 0:
		return "the query has no rows"
	case ids*2 <= last.IDs && !agreed:
		return fmt.Sprintf("the count of ids fell from %d to %d, and a second build has to agree", last.IDs, ids)
	default:
		return ""
	}
}
