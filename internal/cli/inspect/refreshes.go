package inspect

import (
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/coord/jobs"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/source"
)

// Agent is what refreshes a key. The names appear in --json, and so are kept.
type Agent string

// The agents. All but the last two are a daemon's work.
const (
	ByTimer     Agent = "timer"
	BySweep     Agent = "sweep"
	ByPromotion Agent = "promotion"
	ByPin       Agent = "pin"
	ByRestore   Agent = "restore"
	ByFollow    Agent = "follow"
	ByPrewarm   Agent = "prewarm"
	ByAudit     Agent = "audit"
	ByApp       Agent = "app"
	ByNothing   Agent = "nothing"
)

// Refresh is one way in which a key will get its value anew.
type Refresh struct {
	By      Agent     `json:"by"`
	At      time.Time `json:"at,omitzero"` // zero if it waits for an event
	Text    string    `json:"text"`
	Blocked bool      `json:"blocked"` // by one of the obstacles
}

func refresh(by Agent, at time.Time, format string, args ...any) Refresh {
	return Refresh{By: by, At: at, Text: fmt.Sprintf(format, args...)}
}

func (f *facts) refreshes(obstacles []Obstacle) []Refresh {
	all := slices.Concat(f.onExpiry(), f.onSchedule(), f.onChange())
	for i, r := range all {
		all[i].Blocked = slices.ContainsFunc(obstacles, func(o Obstacle) bool { return f.blocks(o.Kind, r.By) })
	}
	return all
}

func (f *facts) when(t time.Time) string {
	if t.Sub(f.now) < time.Second {
		return "now"
	}
	return display.Relative(t, f.now)
}

// onExpiry says what happens when the entry's time is up, or now that it is missing.
func (f *facts) onExpiry() []Refresh {
	due := f.Expiry.Add(-f.ks.Timing.Lead())
	switch {
	case f.is(codec.Missing):
		return f.onceGone(f.now)
	case f.is(codec.Envelope):
		return f.ofEnvelope(due)
	case f.TTL < 0:
		return []Refresh{refresh(ByNothing, time.Time{}, "it has no TTL, so it never comes due, and stays until someone writes or deletes it")}
	case f.unreadable() || f.is(codec.Marker) || f.ks.Format.Storage == codec.AnyType:
		return f.onceGone(f.end())
	case f.Hot != nil && !f.Hot.PinnedUntil.Before(due):
		return []Refresh{refresh(ByPin, due, "its pin has it refreshed %s, before its TTL ends", f.when(due))}
	case f.Hot != nil && !f.Hot.Until.Before(due):
		return []Refresh{refresh(ByPromotion, due, "it is hot, so it is refreshed %s, before its TTL ends", f.when(due))}
	case f.ks.Hotkey != nil:
		promotion := refresh(ByPromotion, due, "if it is hot %s, it is refreshed then; a key becomes hot at %s reads a second", f.when(due), display.Rate(f.ks.Hotkey.MinQPS))
		return append([]Refresh{promotion}, f.onceGone(f.end())...)
	}
	return f.onceGone(f.end())
}

// end returns when the key's Redis TTL ends.
func (f *facts) end() time.Time {
	return f.now.Add(time.Duration(f.TTL * float64(time.Second))).Truncate(time.Millisecond)
}

func (f *facts) ofEnvelope(due time.Time) []Refresh {
	promoted := f.Hot != nil && f.Hot.Promoted && !f.ks.Logical
	switch {
	case f.Expiry.Before(f.now) && f.sweep > 0:
		return []Refresh{refresh(BySweep, f.now, "it is overdue, so its timer is tried again within seconds; failing that, a sweep finds it within %s", display.Seconds(f.sweep.Seconds()))}
	case f.Expiry.Before(f.now):
		return []Refresh{refresh(BySweep, f.now, "it is overdue, so a daemon's next sweep refreshes it")}
	case promoted && f.Hot.Until.Before(due):
		promotion := refresh(ByPromotion, due, "if it is still hot %s, it is refreshed then; if it cools first, it is unwrapped", f.when(due))
		return append([]Refresh{promotion}, f.onceGone(f.Expiry)...)
	case f.ks.StopAfterIdle > 0 && f.Hot == nil:
		return []Refresh{refresh(ByTimer, due, "its timer fires %s, and refreshes it unless it has then gone unread for %s", f.when(due), display.Seconds(f.ks.StopAfterIdle.Seconds()))}
	}
	return []Refresh{refresh(ByTimer, due, "its timer refreshes it %s", f.when(due))}
}

// onceGone says what fills the key, which is missing from a given time on.
func (f *facts) onceGone(gone time.Time) []Refresh {
	missing, once := f.is(codec.Missing), "now"
	if !missing {
		once = "when its TTL ends, " + f.when(gone)
	}
	noRow := f.Comparison.Row.Outcome == source.Absent
	switch {
	case f.Hot != nil && f.Hot.PinnedUntil.After(gone):
		return []Refresh{refresh(ByPin, gone, "it is pinned, so it is loaded %s", once)}
	case f.Hot != nil && f.Hot.Until.After(gone):
		return []Refresh{refresh(ByPromotion, gone, "it is hot, so it is loaded %s", once)}
	case f.ks.Restore && !missing && !noRow:
		return []Refresh{refresh(ByRestore, gone, "restore fills it %s", once)}
	}
	app := refresh(ByApp, gone, "the app loads it at its first miss after the TTL ends, %s", f.when(gone))
	if missing {
		app = refresh(ByApp, time.Time{}, "the app loads it at its next read, if it fills its own misses")
	}
	// A prewarm fills only keys that are absent, and have a row.
	prewarm, next := f.job(jobs.Prewarm)
	if prewarm == nil || next.Before(gone) || noRow {
		return []Refresh{app}
	}
	fill := refresh(ByPrewarm, next, "the next prewarm, %s, fills it if it is absent", f.when(next))
	if f.ks.Prewarm.IDs != "" {
		fill.Text += " and among its ids"
	}
	return []Refresh{app, fill}
}

// onSchedule lists the pins and repairs that are to come.
func (f *facts) onSchedule() (all []Refresh) {
	for _, p := range f.ScheduledPins {
		all = append(all, refresh(ByPin, p.WarmFrom, "a scheduled pin makes it hot %s; from then on it is filled when missing and refreshed when due", f.when(p.WarmFrom)))
	}
	audit, next := f.job(jobs.Audit)
	if audit != nil && f.ks.Audit.Repair && !next.IsZero() && !f.is(codec.Missing) {
		all = append(all, refresh(ByAudit, next, "the next audit, %s, repairs it if it is wrong and among the %s sampled", f.when(next), display.Number(f.ks.Audit.Sample)))
	}
	return all
}

// onChange says what follow does for the key.
func (f *facts) onChange() []Refresh {
	if f.ks.Follow == nil || f.is(codec.Missing) {
		return nil
	}
	verb := "refreshes"
	if f.ks.Follow.Delete || f.Comparison.Row.Outcome == source.Foreign { // another spelling is never given its row
		verb = "deletes"
	}
	resync, _ := f.job(jobs.Resync)
	if resync != nil && resync.Due != "" {
		return []Refresh{refresh(ByFollow, f.now, "a resync of the whole keyspace is under way or due, and follow %s it when its row changes", verb)}
	}
	return []Refresh{refresh(ByFollow, time.Time{}, "follow %s it when its row next changes", verb)}
}

// job returns the keyspace's job of some kind or nil, and when it runs next; zero if no run is planned.
func (f *facts) job(kind jobs.Kind) (*status.Job, time.Time) {
	for _, j := range f.keyspace.Jobs {
		switch {
		case j.Kind != kind:
		case j.Due != "" || j.Runner != "":
			return &j, f.now
		default:
			return &j, j.Next
		}
	}
	return nil, time.Time{}
}
