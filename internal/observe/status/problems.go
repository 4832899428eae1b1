package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// The thresholds are those of monitoring/alerts.yml.
const (
	lowHitRate     = 0.8
	overdueSeconds = 60
	filterDrift    = 1.5
	missedAfter    = 15 * time.Minute

	avalancheEntries = 1000
	avalancheFactor  = 20
)

// Problem is something that an operator should look at. Its text is safe to print.
type Problem struct {
	Keyspace keyspace.Label `json:"keyspace,omitempty"`
	Text     string         `json:"text"`
}

func (p Problem) String() string { return strings.TrimPrefix(string(p.Keyspace)+": "+p.Text, ": ") }

func (r *Report) problems() []Problem {
	found := []Problem{}
	about := func(label keyspace.Label) func(string, ...any) {
		return func(format string, args ...any) {
			// Several instances may say the same.
			p := Problem{label, display.Line(fmt.Sprintf(format, args...))}
			if !slices.Contains(found, p) {
				found = append(found, p)
			}
		}
	}
	add := about("")
	if len(r.Instances) == 0 && len(r.Errors) == 0 {
		add("no daemon is running")
	}
	for _, p := range r.Primaries {
		if used, limit := p.full.Memory(); p.full != nil {
			add("redis %s is out of memory and refuses writes (%s used, maxmemory %s, %s); raise maxmemory, or set "+
				"maxmemory-policy to allkeys-lfu if it holds only a cache",
				p.Address, display.Bytes(used), display.Bytes(limit), p.full["maxmemory_policy"])
		}
	}
	if r.Paused != nil {
		add("database work was paused by %s %s", r.Paused.By, display.Relative(r.Paused.Since, r.Time))
	}
	for _, in := range r.Instances {
		for _, problem := range in.Problems {
			add("%s: %s", in.Owner, problem)
		}
		for _, w := range in.Warnings {
			about(keyspace.Label(w.Keyspace))("%s", w.Text)
		}
	}
	if r.HitRate != nil && *r.HitRate < lowHitRate {
		add("only %s of the apps' lookups hit", display.Percent(*r.HitRate))
	}
	for _, ks := range r.Keyspaces {
		ks.formatProblems(about(ks.Name))
		r.untended(ks, about(ks.Name))
		r.followProblems(ks, about(ks.Name))
		ks.proofProblems(about(ks.Name))
		ks.entryProblems(r.Time, about(ks.Name))
		ks.jobProblems(r.Time, about(ks.Name))
	}
	return found
}

func (k Keyspace) entryProblems(now time.Time, add func(string, ...any)) {
	c := k.Stats
	if c == nil {
		return
	}
	if c.OverdueSeconds > overdueSeconds {
		add("%s overdue, by up to %s", display.Plural(c.Overdue, "entry is", "entries are"), display.Seconds(c.OverdueSeconds))
	}
	if k.Avalanche() {
		add("%s entries expire in the same second, %s", display.Number(c.PeakExpiries), display.Relative(time.Unix(c.PeakAt, 0), now))
	}
	if len(c.Causes) > 0 {
		cause := slices.Min(slices.Collect(maps.Keys(c.Causes))) // the same one in every report
		add("%s unreadable, such as %s: %s", display.Plural(c.Unreadable, "entry is", "entries are"), display.Word(c.Causes[cause]), cause)
	}
	if c.Oversize > 0 {
		add("%s longer than %d MiB, and never refreshed", display.Plural(c.Oversize, "entry is", "entries are"), codec.MaxValueBytes>>20)
	}
	if len(c.LongLockNames) > 0 {
		add("%s held too long, such as %s", display.Plural(c.LongLocks, "lock is", "locks are"), display.Word(c.LongLockNames[0]))
	}
}

func (k Keyspace) jobProblems(now time.Time, add func(string, ...any)) {
	for _, j := range k.Jobs {
		if j.Kind == jobs.Resync && j.Due != "" { // which it is until a run comes to its end
			state := "pending"
			if j.Runner != "" {
				state = "running"
			}
			add("a resync is %s, and any entry may be stale until it ends: %s", state, j.Due)
		}
		if failure := j.Failure(); failure != "" {
			add("%s failed: %s", j.Kind, failure)
		} else if j.Runner == "" && !j.Next.IsZero() && now.Sub(j.Next) > missedAfter {
			add("%s was due %s", j.Kind, display.Relative(j.Next, now))
		}
	}
	if k.Audit != nil && !k.Audit.Sound() {
		add("the last audit found %s", k.Audit)
	}
	switch f := k.Filter; {
	case f == nil:
	case !f.Usable():
		add("the filter is not in order: %s", f.Reason)
	case f.FalsePositiveRate > filterDrift*f.Target:
		add("the filter's error rate is %s, against a target of %s", display.Percent(f.FalsePositiveRate), display.Percent(f.Target))
	}
}

// Avalanche reports whether far more entries expire in one second than an even spread would give.
func (k Keyspace) Avalanche() bool {
	c := k.Stats
	return c != nil && c.PeakExpiries > avalancheEntries && float64(c.PeakExpiries) > avalancheFactor*float64(c.Entries())/k.SpanSeconds()
}
