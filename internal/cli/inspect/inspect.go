// Package inspect answers "why is this key wrong?": whether an entry matches its source, what will refresh it
// and when, and what stands in the way. It writes nothing, and shows no value.
package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/worker/audit"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// Report is one key, explained. Its JSON is what `stoker inspect --json` prints.
type Report struct {
	engine.Inspection
	Follow string `json:"follow,omitempty"` // the action; "" if the keyspace is not followed
	// LastChange is nil if the keyspace is not followed.
	LastChange *follow.LastChange `json:"last_change,omitempty"`

	Format     *judge.Format    `json:"format,omitempty"` // nil if Stoker writes no value there
	Comparison audit.Comparison `json:"comparison"`
	Refreshes  []Refresh        `json:"refreshes"`
	Obstacles  []Obstacle       `json:"obstacles"`
	// Cure is the command that corrects a wrong entry now, if there is one.
	Cure string `json:"cure,omitempty"`
}

// facts is what a Report's conclusions are drawn from.
type facts struct {
	Report
	ks        *keyspace.Keyspace
	sourceErr error
	ruling    engine.Ruling // zero unless the source gave a row, or the lack of one

	now      time.Time
	fleet    *status.Report
	keyspace status.Keyspace // of the fleet's report
	daemons  []status.Instance
	// sweep is how long the slowest primary's sweeps take; 0 if none is on record.
	sweep time.Duration
}

// Key inspects one key of a keyspace. It fails only if Redis does: a source that fails is among the obstacles.
func Key(ctx context.Context, e *engine.Engine, ks *keyspace.Keyspace, key string) (Report, error) {
	f := facts{ks: ks}
	// The comparison can take seconds, so it comes first and the rest is as recent as can be.
	f.Comparison, f.sourceErr = e.Compare(ctx, ks, key)
	if f.sourceErr != nil {
		f.Comparison = audit.Comparison{Verdict: audit.Unknown, Cause: "its source could not be read"}
	}
	if f.Comparison.Row.Outcome != 0 || ks.Keys.Family() {
		f.ruling, f.sourceErr = e.Rule(ctx, ks, key, f.Comparison.Row)
	}
	var err error
	f.Inspection, err = e.Inspect(ctx, ks, key)
	if err != nil {
		return Report{}, err
	}
	if ks.Follow != nil {
		last, err := follow.LoadLastChange(ctx, e.Store.Client, ks.Label, cmp.Or(f.Family, key))
		if err != nil {
			return Report{}, err
		}
		f.LastChange = &last
	}
	f.fleet = status.ReadOf(ctx, e, ks)
	f.now = f.fleet.Time
	f.keyspace, f.daemons = f.fleet.Tending(ks.Label)
	f.Format = f.keyspace.Format
	if f.ruling.Format.State != "" && ks.Loads() {
		f.Format = &f.ruling.Format
	}
	for _, p := range f.fleet.Primaries {
		f.sweep = max(f.sweep, time.Duration(max(p.SweepSeconds, p.RestSeconds)*float64(time.Second)), e.Config.Scan.Interval)
	}
	return f.conclude(), nil
}

func (f *facts) conclude() Report {
	r := f.Report
	r.Obstacles = f.obstacles()
	r.Refreshes = f.refreshes(r.Obstacles)
	wrong := r.Comparison.Verdict == judge.Stale || r.Comparison.Verdict == judge.WrongForm
	if wrong && (!f.ruling.Refusal.Exists() || f.ruling.Deletes) {
		r.Cure = command("stoker refresh", f.Key)
	}
	if f.ks.Follow != nil {
		r.Follow = f.ks.Follow.Action()
	}
	if f.ks.Format.Storage == codec.AnyType && !f.is(codec.Missing) {
		r.Cause, r.Expiry = "only its app writes it, so any value will do", time.Time{}
	}
	return r
}

func (f *facts) is(form codec.Form) bool { return f.Form == form.String() }

func (f *facts) unreadable() bool { return f.is(codec.Unreadable) || f.is(codec.Oversize) }
