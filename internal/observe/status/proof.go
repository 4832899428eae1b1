package status

import (
	"fmt"
	"time"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// Proof is what the continuous audit shows of a keyspace.
type Proof struct {
	audit.Proof
	followed      bool // so wrong entries are repaired, and not only counted
	deletes       bool // so a pass needs no format
	hasIDs        bool // so a pass can ask for their rows
	held          bool // its format is neither stated nor proven
	followedSince time.Time
}

// allowForSweeps lengthens the pass to the slowest primary's sweep, on which the next one will ride.
func (p *Proof) allowForSweeps(primaries []Primary) {
	for _, primary := range primaries {
		p.PassSeconds = max(p.PassSeconds, primary.SweepSeconds, primary.RestSeconds)
	}
}

// Troubled reports whether the last pass, or this one, has found what the follower should have prevented.
func (p *Proof) Troubled() bool { return p.followed && p.Recent.Unexplained+p.Recent.Left > 0 }

// Findings says what was found in the last hour.
func (p *Proof) Findings() string {
	found := p.LastHour
	text := fmt.Sprintf("%s checked and %s wrong in the last hour", display.Number(found.Checked), display.Number(found.Wrong))
	if found.Unexplained > 0 {
		text += ", " + display.Number(found.Unexplained) + " that no change explains"
	}
	if found.Example != "" {
		text += ", such as " + display.Word(found.Example)
	}
	return text
}

// Coverage says since when Stoker vouches for the keyspace, and how long a pass takes. Where wrong entries may have been
// left, it claims only to have compared them.
func (p *Proof) Coverage(now time.Time) string {
	switch {
	case p.RowsOnly || p.deletes && p.Since.IsZero() && p.LastHour.Checked == 0:
		return p.coverageOfRows(now)
	case p.Since.IsZero() && p.LastHour.Checked == 0 && p.held:
		return "no pass has ended yet; one begins once the format is known to be the app's"
	case p.Since.IsZero():
		return "no pass has ended yet"
	}
	claim := "every entry compared"
	if p.followed && !p.Troubled() {
		claim = "vouched for"
	}
	return fmt.Sprintf("%s since %s; a pass takes up to %s", claim, display.Relative(p.Since, now), display.Seconds(p.PassSeconds))
}

// coverageOfRows is Coverage where values cannot be compared, so that only the log speaks for them.
func (p *Proof) coverageOfRows(now time.Time) string {
	text := "values cannot be compared"
	if !p.followedSince.IsZero() {
		text += ", so only the follower vouches for them, and only for those cached since " + display.Relative(p.followedSince, now)
	}
	switch {
	case !p.Since.IsZero():
		return text + "; a pass finds the entries whose rows have gone since the last, and takes up to " + display.Seconds(p.PassSeconds)
	case p.hasIDs:
		return text + "; no pass has ended yet, and one needs an index on the ids"
	default:
		return text
	}
}

func (k Keyspace) proofProblems(add func(string, ...any)) {
	if k.Proof == nil || !k.Proof.Troubled() {
		return
	}
	found := k.Proof.Recent
	example := display.Word(found.Example)
	if found.Unexplained > 0 {
		add("the audit found %s that no change explains, such as %s. The likely causes are an unlogged write, a cascade, a table that no "+
			"block covers, or a query that differs from the app's. Mend what `stoker check` warns of, log every write, "+
			"and have the query select what the app caches", display.Plural(found.Unexplained, "wrong entry", "wrong entries"), example)
	}
	if found.Left > 0 {
		add("the audit could not repair %s, such as %s. The query may differ from the app's, or the entry be one that Stoker must not "+
			"replace; `stoker inspect %s` says what stands in the way, and the cure",
			display.Plural(found.Left, "wrong entry", "wrong entries"), example, display.Shell(found.Example))
	}
}
