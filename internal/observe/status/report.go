// Package status describes a deployment from what is in Redis. The status command, the status page and the
// metrics that every instance agrees on are all drawn from one Report.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/coord/fleet"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries/keystats"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/redisconn"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// Report is a deployment at one moment. Its JSON is what `stoker status --json` prints.
type Report struct {
	Time     time.Time          `json:"time"` // on Redis's clock, as all its times are
	Topology redisconn.Topology `json:"topology"`
	Paused   *fleet.Pause       `json:"paused"`

	// Errors says what could not be read, and so is missing below.
	Errors   []string  `json:"errors"`
	Problems []Problem `json:"problems"`

	HitRate   *float64 `json:"hit_rate"`
	PerSecond Rates    `json:"per_second"` // of all instances together

	Instances []Instance `json:"instances"`
	Primaries []Primary  `json:"primaries"`
	Keyspaces []Keyspace `json:"keyspaces"`
}

// Instance is a running daemon.
type Instance struct {
	fleet.Member
	Heartbeat
}

// Primary is one Redis primary.
type Primary struct {
	Address      string    `json:"address"`
	Sweeper      string    `json:"sweeper"` // who holds its lease; "" for nobody
	Swept        time.Time `json:"swept,omitzero"`
	SweepSeconds float64   `json:"sweep_seconds"`
	// RestSeconds is how long its sweeps now take, if they have slowed down because every entry has its timer.
	RestSeconds float64 `json:"rest_seconds,omitempty"`

	full redisconn.Info // the figures of its memory, if it refuses writes for lack of it
}

// Keyspace is one keyspace, over all primaries.
type Keyspace struct {
	Name       keyspace.Label `json:"name"`
	Key        string         `json:"key"`
	TTLSeconds float64        `json:"ttl_seconds"`      // 0 if Stoker writes no value there
	Source     string         `json:"source,omitempty"` // the name of its source block
	Loader     string         `json:"loader,omitempty"` // who writes what its loader computes: "stoker" or "app"
	Leader     string         `json:"steward"`          // who holds its lease; "" for nobody

	Format *judge.Format `json:"format,omitempty"` // nil if Stoker writes no value there
	Held   string        `json:"held,omitempty"`   // what contradicts the format, if anything does
	// awaitsFormat says that it is configured to fill keys, and so does nothing useful until its format is known.
	awaitsFormat bool

	Stats              *keystats.Stats `json:"census"` // nil until some primary has been swept
	RefreshesPerSecond float64         `json:"refreshes_per_second"`

	Follow *Follow `json:"follow"` // nil without a follow block
	Proof  *Proof  `json:"proof"`  // nil if nothing can show an entry to be wrong

	Jobs   []Job         `json:"jobs"`
	Filter *Filter       `json:"filter"` // nil without a bloom block
	Audit  *audit.Report `json:"audit"`  // the last; nil if there is none

	HotKeys int             `json:"hot_keys"`
	Hottest []engine.HotKey `json:"hottest"`
}

// Loads reports whether the keyspace has a query or a loader. One that has neither is only ever deleted
// from, and has no filter or hot keys.
func (k Keyspace) Loads() bool { return k.TTLSeconds > 0 || k.Loader != "" }

// SpanSeconds is the time over which its expiries are counted, and should be spread.
func (k Keyspace) SpanSeconds() float64 { return cmp.Or(k.TTLSeconds, keystats.DefaultSpan.Seconds()) }

// Sweeps says when a primary was last swept, and whether its sweeps have slowed down.
func (r *Report) Sweeps(p Primary) string {
	if p.Swept.IsZero() {
		return "no sweep on record"
	}
	text := "swept " + display.Relative(p.Swept, r.Time) + " in " + display.Seconds(p.SweepSeconds)
	if p.RestSeconds > 0 {
		text += "; at rest, a sweep now takes " + display.Seconds(p.RestSeconds)
	}
	return text
}

// Filter is a keyspace's Bloom filter.
type Filter struct {
	filter.State
	Target float64 `json:"target"` // the false-positive rate that is configured
}

// Size says how large it is.
func (f *Filter) Size() string {
	if f.Parts > 1 {
		return fmt.Sprintf("%s in %d parts", display.Bytes(f.Bytes), f.Parts)
	}
	return display.Bytes(f.Bytes)
}

// Job is one kind of scheduled work.
type Job struct {
	Kind       jobs.Kind `json:"kind"`
	Runner     string    `json:"runner"` // who holds its lease, and so is running it; "" for nobody
	Due        string    `json:"due"`    // why it should run now; "" if it should not
	Next       time.Time `json:"next,omitzero"`
	Unfinished *Run      `json:"unfinished"` // running, interrupted or failed
	Last       *Run      `json:"last"`

	held bool // it fills keys, and its keyspace's format is neither stated nor proven
}

// Run is one run of a job.
type Run struct {
	Began   time.Time `json:"began"`
	Updated time.Time `json:"updated"`
	Reason  string    `json:"reason"`
	Done    int64     `json:"done"`
	Total   int64     `json:"total,omitempty"`
	Summary string    `json:"summary,omitempty"`
	Error   string    `json:"error,omitempty"`
}

// Failure returns the error that ended the job's latest run, or "".
func (j Job) Failure() string {
	switch {
	case j.Unfinished != nil:
		return j.Unfinished.Error
	case j.Last != nil:
		return j.Last.Error
	}
	return ""
}

// Leases names the leases that an instance, or a command, holds.
func (r *Report) Leases(owner string) (names []string) {
	for _, p := range r.Primaries {
		if p.Sweeper == owner {
			names = append(names, "sweep "+p.Address)
		}
	}
	if slices.ContainsFunc(r.Keyspaces, func(ks Keyspace) bool { return ks.Follow != nil && ks.Follow.Follower == owner }) {
		names = append(names, "follower")
	}
	for _, ks := range r.Keyspaces {
		if ks.Leader == owner {
			names = append(names, "leader "+string(ks.Name))
		}
		for _, j := range ks.Jobs {
			if j.Runner == owner {
				names = append(names, string(j.Kind)+" "+string(ks.Name))
			}
		}
	}
	return names
}

// State says what a job is doing, or when it will run.
func (j Job) State(now time.Time) string {
	switch u := j.Unfinished; {
	case j.Runner != "" && u != nil && u.Done > 0 && u.Total >= u.Done:
		return fmt.Sprintf("running, %s of about %s", display.Number(u.Done), display.Number(u.Total))
	case j.Runner != "" && u != nil && u.Done > 0:
		return fmt.Sprintf("running, %s so far", display.Number(u.Done))
	case j.Runner != "":
		return "running"
	case j.Due != "" && j.held:
		return "waits until the format is stated or proven"
	case j.Due != "":
		return "due: " + j.Due
	case j.Kind == jobs.Resync:
		return "not needed; runs when the follower cannot say which keys changed"
	case j.Next.IsZero():
		return "no cron; runs when a daemon starts or Redis loses its data"
	}
	return "next " + display.Relative(j.Next, now)
}

// Outcome says when a job last ran to its end, and with what result.
func (j Job) Outcome(now time.Time) string {
	if j.Last == nil {
		return "no run yet"
	}
	return fmt.Sprintf("last ended %s, took %s: %s", display.Relative(j.Last.Updated, now), display.Seconds(j.Last.Updated.Sub(j.Last.Began).Seconds()), j.Last.Summary)
}

// Forms counts the entries of each form that a keyspace that has been swept has.
func (k Keyspace) Forms() (counts []string) {
	add := func(n int, one, many string) {
		if n > 0 {
			counts = append(counts, display.Plural(n, one, many))
		}
	}
	add(k.Stats.Envelopes, "envelope", "envelopes")
	add(k.Stats.Plain, "plain", "plain")
	add(k.Stats.Markers, "null marker", "null markers")
	add(k.Stats.Unreadable, "unreadable", "unreadable")
	add(k.Stats.Oversize, "oversize", "oversize")
	return counts
}

// Overdue says how many entries of a keyspace that has been swept are overdue, and by how long.
func (k Keyspace) Overdue() string {
	if k.Stats.Overdue == 0 {
		return "none"
	}
	return display.Number(k.Stats.Overdue) + ", by up to " + display.Seconds(k.Stats.OverdueSeconds)
}

// Counted says how old the counts of its entries are.
func (k Keyspace) Counted(now time.Time) string {
	began, ended := k.Stats.Began, k.Stats.Taken
	if ended.Sub(began) < time.Minute {
		return display.Relative(began, now)
	}
	return "from " + display.Relative(began, now) + " to " + display.Relative(ended, now)
}
