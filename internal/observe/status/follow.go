package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/entries/outcome"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/follow"
)

// FollowState is how a keyspace's follower is doing. The names appear in --json, and so are kept.
type FollowState string

// The states. The last five are problems.
const (
	FollowCurrent  FollowState = "current"
	FollowStarting FollowState = "starting" // its daemons have had no time to catch up
	FollowExpiring FollowState = "expiring" // it keeps up, but entries whose TTLs a resync cut may still be there
	FollowBehind   FollowState = "behind"
	FollowDown     FollowState = "down" // behind, and nobody holds the lease
	FollowPaused   FollowState = "paused"
	FollowHeld     FollowState = "held" // its action is to refresh, and it deletes instead since the format is contradicted
)

// Follow is how far a keyspace's changes have been followed.
type Follow struct {
	Action   string      `json:"action"`
	State    FollowState `json:"state"`
	Follower string      `json:"follower"` // who holds the lease; "" for nobody

	// File and Offset are where a follower would go on from; "" and 0 if none has begun.
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
	// Since is when the keyspace was first followed. Entries from before then are as the app left them.
	Since time.Time `json:"since,omitzero"`
	// LagSeconds is a bound: every change older than this has reached the cache. It is measured once a
	// second, and so is up to about 1.25 with no delay at all. It is nil until it has been measured.
	LagSeconds *float64 `json:"lag_seconds"`
	// Latency is the time from a change to the cache in the last hour; nil if no key has changed.
	Latency *follow.Latency `json:"latency"`
	// ExpiringUntil is when the TTLs that the last resync cut will have run out; zero once they have.
	ExpiringUntil time.Time `json:"expiring_until,omitzero"`
	shortened     int       // how many it cut
	// Behind says that the lag is too long or unknown, whatever the reason.
	Behind bool `json:"-"`
	// deletes says that it writes no value, and so goes on during a hold.
	deletes   bool
	resyncing bool // a resync is due, or running

	// Family is nil unless the keyspace is one, and has been followed.
	Family *follow.FamilyState `json:"family,omitempty"`

	Events  int64 `json:"events"`
	Keys    int64 `json:"keys"`
	Resyncs int64 `json:"resyncs"`
}

// follow leaves the state to followState. It takes the lag at once, since a survey may last for seconds more.
func (r *reading) follow(ctx context.Context, ks *keyspace.Keyspace) (*Follow, error) {
	follower, err := r.followers[ks.Source]()
	r.note(err)
	now := r.Store.Now()
	record, err := follow.Load(ctx, r.Store.Client, ks.Label)
	if err != nil {
		return nil, err
	}
	f := &Follow{Action: ks.Follow.Action(), Follower: follower, Behind: record.Behind(now) != "", deletes: ks.Follow.Delete}
	if record == nil {
		return f, nil
	}
	f.File, f.Offset = record.Position.File, record.Position.Offset
	f.Events, f.Keys, f.Resyncs = record.Events, record.Keys, record.Resyncs
	f.Latency, f.Since, f.Family = record.Latency(now), record.Since, record.Family
	if !record.Current.IsZero() {
		f.LagSeconds = new(max(now.Sub(record.Current), 0).Round(time.Millisecond).Seconds())
	}
	return f, nil
}

// takeResync notes the entries that the last resync could only make expire soon.
func (f *Follow) takeResync(last *jobs.Run, now time.Time) {
	var counts outcome.Counts
	until := last.Updated.Add(judge.ShortenTo)
	if json.Unmarshal(last.Result, &counts) == nil && counts[outcome.Shortened] > 0 && until.After(now) {
		f.ExpiringUntil, f.shortened = until, counts[outcome.Shortened]
	}
}

func (r *Report) followState(k Keyspace) FollowState {
	// The oldest counts, so that a daemon that joins, or keeps restarting, hides no other's trouble.
	oldest := slices.IndexFunc(r.Instances, func(in Instance) bool { return in.tends(k) })
	switch {
	case r.Paused != nil:
		return FollowPaused
	case k.Held != "" && !k.Follow.deletes && !k.Follow.Behind:
		return FollowHeld
	case !k.Follow.Behind && !k.Follow.ExpiringUntil.IsZero():
		return FollowExpiring
	case !k.Follow.Behind:
		return FollowCurrent
	case oldest >= 0 && r.Time.Sub(r.Instances[oldest].Since) < follow.BehindAfter:
		return FollowStarting
	case k.Follow.Follower == "":
		return FollowDown
	}
	return FollowBehind
}

// Troubled reports whether committed changes are not reaching the cache.
func (f *Follow) Troubled() bool {
	return f.State != FollowCurrent && f.State != FollowStarting && f.State != FollowExpiring
}

// Summary says how the follower is doing. It gives no lag for one that keeps up, whose lag is only the
// age of the last measurement.
func (f *Follow) Summary() string {
	lag := "it has not started"
	if f.LagSeconds != nil {
		lag = "changes of the last " + display.Seconds(*f.LagSeconds) + " may be missing"
	}
	switch f.State {
	case FollowCurrent:
		if f.resyncing {
			return "keeping up, but older entries may be stale until the resync ends"
		}
		return "up to date"
	case FollowStarting:
		return "starting"
	case FollowExpiring:
		return "expiring: new changes are applied, but older entries may be stale"
	case FollowHeld:
		return "held: changed entries are deleted, where they have a TTL, and not refreshed"
	default:
		return string(f.State) + ": " + lag
	}
}

// Position says where in the log a follower would go on from.
func (f *Follow) Position() string {
	if f.File == "" {
		return "none yet"
	}
	return fmt.Sprintf("%s:%d", f.File, f.Offset)
}

// Speed says how long changes have taken to reach the cache.
func (f *Follow) Speed() string {
	l := f.Latency
	if l == nil {
		return "no change in the last hour"
	}
	return fmt.Sprintf("p50 %s, p99 %s from a change to the cache, over %s in the last hour",
		display.Seconds(l.P50Seconds), display.Seconds(l.P99Seconds), display.Plural(int(l.Keys), "key", "keys"))
}

// Members says how the members of a family are found.
func (f *Follow) Members() string {
	switch f.Family.By {
	case "scan":
		return "found by SCAN, which delays each change"
	case "starting":
		return display.Number(f.Family.Indexed) + " so far; changes wait for the rest to be scanned"
	}
	return display.Number(f.Family.Indexed) + " in the index"
}

// Counts says what has been followed so far.
func (f *Follow) Counts() string {
	return display.Plural(int(f.Events), "event", "events") + ", " + display.Plural(int(f.Keys), "key", "keys") + ", " +
		display.Plural(int(f.Resyncs), "resync", "resyncs")
}

func (r *Report) followProblems(k Keyspace, add func(string, ...any)) {
	f := k.Follow
	if f != nil && !f.ExpiringUntil.IsZero() {
		add("%s may be stale until the TTLs that a resync cut run out, %s; this ends by itself",
			display.Plural(f.shortened, "entry", "entries"), display.Relative(f.ExpiringUntil, r.Time))
	}
	if f == nil || !f.Troubled() || f.State == FollowHeld { // the hold is listed itself, with its cure
		return
	}
	var cure string
	switch {
	case f.State == FollowPaused:
		cure = "`stoker resume` lets it go on"
	case f.State == FollowDown:
		cure = "start or reload a daemon with this configuration"
	case !slices.ContainsFunc(r.Instances, func(in Instance) bool { return in.Owner == f.Follower }):
		cure = f.Follower + " holds its lease and no longer reports"
	}
	// A follower that fails lists its error as a problem of its own.
	add("the follower is %s; %s", f.Summary(), cmp.Or(cure, "see the log of "+f.Follower+", and `stoker check`"))
}
