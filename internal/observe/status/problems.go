package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/cli/human"
	"github.com/cache-stoker/stoker/internal/cli/terminal"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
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
			p := Problem{label, terminal.Line(fmt.Sprintf(format, args...))}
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
				p.Address, human.Bytes(used), human.Bytes(limit), p.full["maxmemory_policy"])
		}
	}
	if r.Paused != nil {
		add("database work was paused by %s %s", r.Paused.By, human.Relative(r.Paused.Since, r.Time))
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
		add("only %s of the apps' lookups hit", human.Percent(*r.HitRate))
	}
	for _, ks := range r.Keyspaces {
		ks.formatProblems(about(ks.Name))
		r.untended(ks, about(ks.Name))
		r.followProblems(ks, about(ks.Name))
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
		add("%s overdue, by up to %s", human.Plural(c.Overdue, "entry is", "entries are"), human.Seconds(c.OverdueSeconds))
	}
	if k.Avalanche() {
		add("%s entries expire in the same second, %s", human.Number(c.PeakExpiries), human.Relative(time.Unix(c.PeakAt, 0), now))
	}
	if len(c.Causes) > 0 {
		cause := slices.Min(slices.Collect(maps.Keys(c.Causes))) // the same one in every report
		add("%s unreadable, such as %s: %s", human.Plural(c.Unreadable, "entry is", "entries are"), terminal.Word(c.Causes[cause]), cause)
	}
	if c.Oversize > 0 {
		add("%s longer than %d MiB, and never refreshed", human.Plural(c.Oversize, "entry is", "entries are"), codec.MaxValueBytes>>20)
	}
	if len(c.LongLockNames) > 0 {
		add("%s held too long, such as %s", human.Plural(c.LongLocks, "lock is", "locks are"), terminal.Word(c.LongLockNames[0]))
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
			add("%s was due %s", j.Kind, human.Relative(j.Next, now))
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
		add("the filter's error rate is %s, against a target of %s", human.Percent(f.FalsePositiveRate), human.Percent(f.Target))
	}
}

// Avalanche reports whether far more entries expire in one second than an even spread would give.
func (k Keyspace) Avalanche() bool {
	c := k.Stats
	return c != nil && c.PeakExpiries > avalancheEntries && float64(c.PeakExpiries) > avalancheFactor*float64(c.Entries())/k.SpanSeconds()
}
