package infer

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/display"
)

var errUnrelated = errors.New("nothing shows that the entries are made from this table; check --table and --key before `stoker run`. " +
	"If they are the app's own data, such as counters, this draft would delete them")

// unwritableError says that no query can write the entries. The draft then leaves them to the app.
type unwritableError struct {
	found     string
	unrelated bool // they may not be made from this table at all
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

// leaveToApp drafts a keyspace that only deletes a key when its row changes, which needs no knowledge of the value.
func (d *draft) leaveToApp(ctx context.Context, s *servers, cause *unwritableError) (Result, error) {
	// Of what was deduced, only the key still holds.
	plain := newDraft(d.Options, d.keys)
	plain.placement, plain.partNames, plain.integers = d.placement, d.parts(), d.integers
	plain.guesses = only(d.guesses, func(g guess) bool { return slices.Contains([]string{"key", "id_column", "id_format"}, g.setting) })
	plain.unsure("key", "init cannot compare these values with their rows. If the app builds them from other tables too, add a table block for each")
	if slices.ContainsFunc(d.specimens, (*specimen).neverExpires) {
		plain.unsure("key", "some entries have no TTL. If Redis holds the only copy of any part of them, a delete would lose it; remove this keyspace then")
	}

	if cause.unrelated {
		plain.unsure("key", "nothing shows that the entries are copies of this table's rows. If they are counters or other data of the app's own, remove this keyspace")
	}

	// A query for every column shows which tables a view reads.
	cfg, err := plain.parse()
	if err != nil {
		return Result{}, err
	}
	blocks, obstacle := s.followable(ctx, *cfg.Keyspaces[0])
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	if obstacle != nil {
		blocks = []string{"table " + quote(d.Table) + " {}"}
	}

	var w strings.Builder
	plain.write(&w, "  ", plain.keySettings())
	w.WriteString("\n")
	if obstacle != nil {
		w.WriteString("  # Not yet: " + display.Line(obstacle.Error()) + "\n")
	}
	w.WriteString("  follow {\n    action = \"delete\"\n    " + strings.Join(blocks, "\n    ") + "\n  }\n\n")
	plain.selected, plain.condition = d.quotedParts(), d.condition
	w.WriteString(plain.loaderComment())

	r := Result{Unsure: plain.unsureLines(), Unwritable: cause.found, body: w.String(), keyspace: cfg.Keyspaces[0], Follows: true}
	r.Config = "# Drafted by `stoker init`. Stoker cannot write these entries: " + display.Line(cause.found) + ".\n" +
		"# So it leaves the values to the app, and deletes a key when its row changes. `stoker check` checks this file.\n\n" +
		d.serverBlocks(withoutSecrets) + keyspaceBlock(d.label(), r.body)
	switch {
	case cause.unrelated:
		r.Obstacle = errUnrelated
	case obstacle != nil:
		r.Obstacle = fmt.Errorf("the draft follows the binlog, which it cannot yet: %w", obstacle)
	}
	return r, nil
}

// loaderComment offers the settings with which the app fills the keys too.
func (d *draft) loaderComment() string {
	keys, _ := d.placement.template(d.partNames, d.integers)
	path := slices.Concat([]string{url.PathEscape(d.label())}, each(keys.Parts(), func(part string) string { return "<" + part + ">" }))
	return commented(
		"To have keys filled too, at start and after each change, name a route of the app that caches the key:",
		"query = "+quote(d.query()),
		"loader {",
		"  url    = "+quote("http://127.0.0.1:8080/"+strings.Join(path, "/")),
		`  writes = "app"`,
		"}",
		"prewarm {}",
	)
}
