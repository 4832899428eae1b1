package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/engine"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/observe/status"
	"github.com/cache-stoker/stoker/internal/source"
)

// Kind is a kind of obstacle. The names appear in --json, and so are kept.
type Kind string

// The kinds.
const (
	NoDaemon   Kind = "no_daemon"
	Paused     Kind = "paused"
	Held       Kind = "held"
	Refused    Kind = "refused" // by the gate, for this key alone
	StuckLock  Kind = "stuck_lock"
	SourceDown Kind = "source_failing"
	BadRow     Kind = "row"
	Unreadable Kind = "unreadable"
	Idle       Kind = "idle"
	Follower   Kind = "follower"
	Filter     Kind = "filter"
	Daemon     Kind = "daemon" // a problem that a daemon reports
	Unknown    Kind = "unknown"
)

// Obstacle is something that keeps a key from being refreshed, or from being read.
type Obstacle struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
	Cure string `json:"cure"`
}

func (o Obstacle) String() string { return display.Line(o.Text + "; " + o.Cure) }

// InTheWayOf returns what keeps the daemons from writing any key of a keyspace.
func InTheWayOf(fleet *status.Report, label keyspace.Label) []Obstacle {
	found := []Obstacle{}
	k, daemons := fleet.Tending(label)
	switch {
	case len(fleet.Errors) > 0:
		found = append(found, Obstacle{Unknown, "the daemons' records could not all be read: " + fleet.Errors[0], "see `stoker status`"})
	case len(daemons) == 0: // A dry run writes no heartbeat, so it cannot be told from none.
		found = append(found, Obstacle{NoDaemon, fmt.Sprintf("no daemon tends %s, or only one in a dry run", label),
			"start `stoker run` with this configuration and without --dry-run, or reload one that is running"})
	}
	if p := fleet.Paused; p != nil {
		found = append(found, Obstacle{Paused, fmt.Sprintf("database work was paused by %s %s", p.By, display.Relative(p.Since, fleet.Time)), "run `stoker resume`"})
	}
	return append(found, heldBy(k.Format, label)...)
}

// heldBy returns the obstacle of a format that is neither stated nor proven.
func heldBy(format *judge.Format, label keyspace.Label) []Obstacle {
	if format == nil || format.Writable() {
		return nil
	}
	text := fmt.Sprintf("%s is held, so no value is written to it, since its format is %s: %s", label, format.State, format.Evidence.Cause)
	return []Obstacle{{Held, text, cmp.Or(format.Evidence.Cure, "`stoker check` tells more")}}
}

func (f *facts) obstacles() []Obstacle {
	found := slices.DeleteFunc(InTheWayOf(f.fleet, f.ks.Label), func(o Obstacle) bool { return o.Kind == Held })
	held := heldBy(f.Format, f.ks.Label) // which a new sample knows better
	found = append(found, held...)
	add := func(kind Kind, text, cure string) { found = append(found, Obstacle{kind, text, cure}) }
	if f.LockTTL == float64(entries.NoTTL) && f.ks.Format.Storage != codec.AnyType {
		add(StuckLock, "its lock has no TTL, and a locked entry is not refreshed", "once no app is at work on it, DEL the lock")
	}
	if f.sourceErr != nil {
		add(SourceDown, "its source fails: "+f.sourceErr.Error(), "see `stoker check`")
	}
	if row := f.Comparison.Row.Outcome; row == source.Foreign || row == source.Unfit || row == source.Failed {
		add(BadRow, "its source gives nothing to cache: "+cmp.Or(f.Comparison.Row.Problem.Error(), "the row is past a limit, or does not fit the format"),
			"once that is mended, run `"+command("stoker refresh", f.Key)+"`")
	}
	if f.unreadable() {
		cause := cmp.Or(f.Cause, fmt.Sprintf("it is longer than %d MiB", codec.MaxValueBytes>>20))
		add(Unreadable, "Stoker never writes over an entry that it cannot read: "+cause,
			"if the app writes it so, see `stoker check`; if not, DEL the key")
	}
	if refusal := f.ruling.Refusal; refusal.Exists() && f.Family != "" {
		add(Refused, "a change to its family leaves it: "+refusal.Cause, refusal.Cure)
	} else if refusal.Exists() && held == nil && !f.unreadable() && !slices.ContainsFunc(found, isBadRow) {
		add(Refused, "Stoker does not give it its row: "+refusal.Cause, cmp.Or(refusal.Cure, "see `stoker check`"))
	}
	if f.is(codec.Envelope) && f.Hot == nil && f.IdleSeconds != nil && *f.IdleSeconds >= f.ks.StopAfterIdle.Seconds() {
		add(Idle, fmt.Sprintf("no app has read it for %s, which is past stop_after_idle", display.Seconds(*f.IdleSeconds)),
			"any read but Stoker's own wakes it, even a GET by hand; or run `"+command("stoker refresh", f.Key)+"`")
	}
	if follow := f.keyspace.Follow; follow != nil && follow.Troubled() && follow.State != status.FollowPaused && len(f.daemons) > 0 {
		add(Follower, "the follower is "+follow.Summary(), "see `stoker status` and `stoker check`")
	}
	if f.Filter == filter.Absent.String() && f.Comparison.Row.Outcome == source.Found {
		add(Filter, "the filter calls it absent though it has a row, so after a miss apps do not load it", "run `"+command("stoker bloom rebuild", string(f.ks.Label))+"`")
	}
	for _, in := range f.daemons {
		for _, problem := range f.problemsOf(in) {
			add(Daemon, in.Owner+" reports: "+problem, "see its log, and `stoker status`")
		}
	}
	return found
}

func isBadRow(o Obstacle) bool { return o.Kind == BadRow }

// problemsOf returns what a daemon reports of its process, of the keyspace's refreshes, or of this very key.
func (f *facts) problemsOf(in status.Instance) []string {
	problems := slices.Clone(in.Problems)
	for _, w := range in.Warnings {
		ofAllRefreshes := w.Worker == engine.RefreshLog && w.Key == ""
		if w.Keyspace == string(f.ks.Label) && (ofAllRefreshes || w.Key == f.Key) {
			problems = append(problems, w.Text)
		}
	}
	return problems
}

// blocks reports whether an obstacle is sure to stop an agent.
func (f *facts) blocks(kind Kind, by Agent) bool {
	// An entry that expires is deleted when its row changes, if it cannot be refreshed.
	deletes := by == ByFollow && (f.ks.Follow.Delete || f.TTL > 0 && !f.is(codec.Envelope) && (kind != Refused || f.ruling.Deletes))
	deletes = deletes && (f.Family == "" || kind != Refused)
	// A lock stops only the refresh of an entry that exists, and not even that after a logged change.
	replaces := by == ByTimer || by == BySweep || by == ByAudit ||
		(by == ByPin || by == ByPromotion) && !f.is(codec.Missing) && !f.is(codec.Marker) && !f.unreadable()
	switch kind {
	case NoDaemon, Paused:
		return by != ByApp && by != ByNothing
	case Held, Refused, SourceDown, BadRow:
		return by != ByApp && by != ByNothing && !deletes
	case StuckLock:
		return replaces
	case Unreadable:
		return replaces || by == ByFollow && !deletes
	case Idle:
		return by == BySweep
	case Follower:
		return by == ByFollow
	case Filter:
		return by == ByApp
	}
	return false
}

// command returns a line to paste into a shell.
func command(name, key string) string { return name + " " + display.Shell(key) }
