package infer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

// draft is one keyspace so far, and the evidence for it.
type draft struct {
	Options
	*table
	sql       *spelling
	tied      match
	now       time.Time
	sampled   []string // keys
	specimens []*specimen

	placement placement
	partNames []string // of the key's columns, in the query
	integers  bool
	deletable bool // each entry is a string with a TTL and no counter, so the app must cope with its going

	selected  []string
	condition string
	shape     keyspace.Shape
	orderBy   string
	json      bool

	outer      wrapper // round the whole value
	summerTime bool    // the query converts times, and the app's zone has no fixed offset

	logical       bool
	ttl, maxStale time.Duration
	preset        string
	unproven      bool // the preset is left as a comment
	format        codec.Format
	follow        string // the block's lines, or a comment in their place

	guesses []guess
	lost    []string // members that the entries have and the query does not
}

func newDraft(opts Options, m match) *draft {
	d := &draft{Options: opts, sql: opts.spelling(), table: m.table, tied: m, placement: m.placement, partNames: m.columns, guesses: slices.Clone(m.guesses)}
	d.selected, d.shape, d.ttl = []string{"*"}, keyspace.Row, usualTTL
	d.usePreset("stoker")
	return d
}

func (d *draft) usePreset(name string) {
	d.preset = name
	d.format, _ = codec.Preset(name)                                        // only known names come here
	if zone, err := time.LoadLocation(d.Zone); d.Zone != "" && err == nil { // loading the draft reports a wrong one
		d.format.Zone = zone
	}
}

// A guess is something about a setting that the entries leave open.
type guess struct {
	setting, text string
	harmless      bool // if it is wrong, a refresh still writes no wrong value
}

// unsure adds a guess on which a value depends.
func (d *draft) unsure(setting, format string, args ...any) { d.guess(false, setting, format, args...) }

// note adds a harmless guess.
func (d *draft) note(setting, text string) { d.guess(true, setting, "%s", text) }

func (d *draft) guess(harmless bool, setting, format string, args ...any) {
	if g := (guess{setting, fmt.Sprintf(format, args...), harmless}); !slices.Contains(d.guesses, g) {
		d.guesses = append(d.guesses, g)
	}
}

// doubts returns the guesses on which a value depends.
func (d *draft) doubts() []guess { return only(d.guesses, func(g guess) bool { return !g.harmless }) }

func (d *draft) unsureLines() []string {
	return each(d.guesses, func(g guess) string { return g.setting + ": " + g.text })
}

// reproduce drafts a keyspace whose query gives the values. If there is none, its error is an unwritableError.
func (d *draft) reproduce(ctx context.Context, s *session) (r Result, err error) {
	d.now = s.redis.Now()
	values := len(withValues(d.specimens))
	err = d.deduce()
	if err == nil {
		r.keyspace, err = d.parse(d.body())
	}
	if err == nil {
		r.Audit, err = audit.Keys(ctx, audit.Options{Store: s.redis, Source: s.db.Table(r.keyspace), Keyspace: r.keyspace}, d.sampled)
	}
	if err == nil && !d.told() {
		err = d.checkFit(r.Audit, values)
	}
	if err != nil {
		return r, err
	}
	if d.unproven = d.preset == "plain" && 10*r.Audit.Stale > r.Audit.Stale+r.Audit.Matching; d.unproven {
		d.unsure("preset", "too many entries differ from their rows for the format to be stated, so Stoker will wait for proof. See that the query gives what the app writes")
	}
	if r.Audit.NoValueMatches() {
		r.Obstacle = errors.New("the draft matches none of the sampled values; correct it until `stoker audit` passes, before `stoker run`")
	}

	var tables []string
	tables, r.Unfollowable = s.followable(ctx, *r.keyspace, nil)
	switch {
	case r.Unfollowable != nil:
		r.Follow = Off
	case r.Audit.Matching > 0 && r.Audit.Sound() && len(d.doubts()) == 0:
		r.Follow = Refreshes
	case d.deletable && r.Obstacle == nil && d.preset == "plain":
		r.Follow = Deletes
	default:
		r.Follow = Off
	}
	d.follow = d.followBlock(tables, r)
	r.Unsure, r.body = d.unsureLines(), d.body()
	return r, nil
}

func (d *draft) deduce() error {
	if err := d.checkOneTable(); err != nil {
		return err
	}
	d.findDeletion()
	marker, marked := d.findMarker()
	d.findEnvelope()
	if err := d.findShape(); err != nil {
		return err
	}
	if d.summerTime {
		return &unwritableError{found: "a query would have to convert their times from " + d.Zone + ", whose offset changes"}
	}
	d.findLife()
	d.askForCounters()
	if !marked {
		d.warnOfMisses()
	}
	switch {
	case d.shape == keyspace.Hash: // which has no marker
	case marked:
		d.format.NullMarker, d.format.NoNullMarker = marker, false
	case d.preset == "stoker" && d.format.MixedForms || d.preset == "cachedata": // the envelope tells whose format it is
	default:
		d.format.NullMarker, d.format.NoNullMarker = "", true
		d.note("null_marker", "no sampled entry was seen to stand for a missing row. If the app has such a marker, name it; with false, the key is deleted")
	}
	if !d.indexed(d.parts()) {
		d.note(d.placement.setting(), "no index is declared on it, and without one every load reads the whole table")
	}
	return nil
}

// checkOneTable refuses the values that the key's id and one table do not settle.
func (d *draft) checkOneTable() error {
	switch {
	case len(d.parts()) == 0:
		return &unwritableError{found: "nothing shows how the app chooses the rows"}
	case d.placement.field:
		return &unwritableError{found: "they are fields of a hash"}
	case d.placement.family != "":
		return &unwritableError{found: "their keys have a part that no column gives"}
	case len(d.tied.joins) > 0:
		return &unwritableError{found: "the values are made from several tables"}
	}
	return nil
}

// checkFit refuses a query that nobody has vouched for, unless it gives most of the values.
func (d *draft) checkFit(report audit.Report, values int) error {
	switch {
	case len(d.lost) > 0:
		return &unwritableError{found: "the values have members that the table has no column for: " + names(d.lost)}
	case report.NoValueMatches() || 2*(report.Judged()-report.Matching+report.Skipped) >= values:
		return &unwritableError{found: "too few values are as a query would write them: " + describeAudit(report)}
	case d.preset != "plain" && len(d.doubts()) > 0: // Stoker refreshes an envelope that is due, whatever follow does
		return &unwritableError{found: fmt.Sprintf("refreshing these envelopes would rest on a guess at %s", d.doubts()[0].setting)}
	}
	return nil
}

func describeAudit(r audit.Report) string {
	if len(r.Members) == 0 {
		return r.String()
	}
	return fmt.Sprintf("%s; %s differ", r, names(votes[string](r.Members).ranking()))
}
