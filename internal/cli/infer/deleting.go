package infer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cache-stoker/stoker/internal/display"
)

var errUnrelated = errors.New("nothing shows that the entries are made from this table; check --table and --key before `stoker run`. " +
	"If they are the app's own data, such as counters, this draft would delete them")

// unwritableError says that no query was found to write the entries. The draft then leaves them to the app.
type unwritableError struct {
	found     string
	unrelated bool // nothing in their form shows that they are made from this table
}

func (e *unwritableError) Error() string { return e.found }

// unwritable reports what some of the entries are, in words that can follow "the value is".
func (d *draft) unwritable(n int, what string) error {
	return &unwritableError{found: fmt.Sprintf("at %d of %d sampled keys the value is %s", n, len(d.sampled), what)}
}

// unrelated marks an unwritableError as one that a wrong --table would explain too.
func unrelated(err error) error {
	return &unwritableError{found: err.Error(), unrelated: true}
}

// onlyDelete drafts a keyspace that deletes a key when its row changes, which needs no knowledge of the value.
func (d *draft) onlyDelete(ctx context.Context, s *session, cause *unwritableError) (r Result, err error) {
	if err := d.checkDeletable(); err != nil {
		return Result{}, fmt.Errorf("made from %q, but %s; and %w", d.name, cause.found, err)
	}
	// Of what was deduced, only the key still holds.
	plain := newDraft(d.Options, d.tied)
	plain.integers = d.integers
	plain.note("key", "init cannot compare these values with their rows. If the app builds them from tables that follow does not name, add a block for each")
	if slices.ContainsFunc(d.specimens, (*specimen).neverExpires) {
		plain.note("key", "some entries have no TTL. If Redis holds the only copy of any part of them, or the app does not cache them again on a miss, remove this keyspace")
	}
	r = Result{Follow: Deletes, Unwritable: cause.found}
	if cause.unrelated && !d.tied.proven() {
		plain.note("key", "nothing shows that the entries are copies of this table's rows. If they are counters or other data of the app's own, remove this keyspace")
		r.Obstacle = errUnrelated
	}

	// A query for every column shows which tables a view reads.
	blocks, obstacle := s.followable(ctx, *d.verbatim(d.placement, "*"), d.tied.joins)
	var notYet string
	if obstacle != nil {
		blocks, notYet = []string{"table " + quote(d.name) + " {}"}, commented("Not yet: "+display.Line(obstacle.Error()))
		var unless string
		if offer := d.pollOffer(obstacle, "In the block, %s"); offer != "" {
			notYet, unless = notYet+offer, ", unless it polls a column with changed_at"
		}
		r.Obstacle = errors.Join(r.Obstacle, fmt.Errorf("the draft follows changes, which it cannot yet%s: %w", unless, obstacle))
	}
	if r.Obstacle != nil && !d.told() {
		return Result{}, fmt.Errorf("made from %q, but %s; %w", d.name, cause.found, r.Obstacle)
	}
	r.Unsure, r.body = plain.unsureLines(), writeSettings("  ", plain.guesses, plain.keySettings())+"\n"+notYet+indented(followLines(Deletes, blocks))
	r.keyspace, err = d.parse(r.body)
	return r, err
}

// checkDeletable refuses to delete on init's own authority, unless the entries are copies that the app will make again.
func (d *draft) checkDeletable() error {
	switch {
	case d.told():
	case slices.ContainsFunc(d.specimens, (*specimen).neverExpires):
		return errors.New("with no TTL, nothing shows that the app caches a deleted one again")
	case !d.deletable:
		return errors.New("the app may change such entries in Redis, which a delete would undo")
	case !d.tied.named && len(d.tied.agreed) < 2:
		return fmt.Errorf("they hold only %s of it, so they may be more than a copy", names(d.tied.agreed))
	}
	return nil
}
