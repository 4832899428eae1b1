package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cache-stoker/stoker/internal/judge"
	"github.com/cache-stoker/stoker/internal/worker/audit"
)

const (
	// maxPatterns bounds the patterns whose entries are read, those with the most keys first.
	maxPatterns = 500
	// atOnce is how many patterns are worked on together, so that one's wait to read its entries again holds up no other.
	atOnce = 4
)

// Discovery is a configuration for every key pattern whose table was found, and what became of the others.
type Discovery struct {
	Config  string // "" if nothing was drafted
	Drafted []Drafted
	LeftOut []LeftOut
}

// Drafted is one keyspace of a Discovery.
type Drafted struct {
	Result
	Name, Pattern, Table string
	Keys                 int // in the sample
}

// LeftOut is a pattern that has no keyspace. Its texts hold users' names as they are.
type LeftOut struct {
	Pattern string
	Keys    int // in the sample
	Reason  string
	Try     []Hint // none unless a table is likely
}

// Hint is the options with which Run drafts a pattern, for a user who knows that the table is right.
type Hint struct{ Table, Key, IDColumn string }

// discoverer is one run of Discover.
type discoverer struct {
	Options
	*servers
	tables []*listedTable
	keys   []string // the sample, sorted
	tried  int      // patterns
}

// Discover finds the key patterns, unless the options name one, and the table of each, unless they name one.
// A pattern that fails is left out with the cause. Before the tables are tried, which can take a minute, announce
// hears how much of Redis was seen.
func Discover(ctx context.Context, opts Options, announce func(coverage string)) (Discovery, error) {
	named, err := parseKey(cmp.Or(opts.Key, "key:<id>"))
	if err != nil {
		return Discovery{}, err
	}
	blank := newDraft(opts, named)
	blank.Table = cmp.Or(opts.Table, "table")
	s, err := connect(ctx, blank)
	if err != nil {
		return Discovery{}, err
	}
	defer s.close()

	dv := &discoverer{Options: opts, servers: s}
	if err := dv.listTables(ctx); err != nil {
		return Discovery{}, err
	}
	groups, coverage, err := dv.findGroups(ctx, named)
	if err != nil {
		return Discovery{}, err
	}
	announce(coverage)
	dv.tryAll(ctx, groups)
	if opts.Key == "" {
		groups = dv.retryJoined(ctx, dv.retryDivided(ctx, groups))
	}
	if err := ctx.Err(); err != nil {
		return Discovery{}, err
	}
	return combine(blank, groups, coverage), nil
}

// tryAll drafts each group that is not left out already, or gives it a reason.
func (dv *discoverer) tryAll(ctx context.Context, groups []*group) {
	var workers errgroup.Group
	workers.SetLimit(atOnce)
	for _, g := range groups {
		if g.reason != "" {
			continue
		}
		if dv.tried == maxPatterns {
			g.reason = fmt.Sprintf("not tried, since %d other patterns were; name it with --key", maxPatterns)
			continue
		}
		dv.tried++
		g.tried = true
		workers.Go(func() error {
			if err := dv.try(ctx, g); err != nil {
				g.reason = err.Error()
			}
			return nil
		})
	}
	_ = workers.Wait() // each error has become a reason
}

// retryDivided divides the groups whose first part may be many names rather than an id. Names alone cannot
// tell "app:<kind>:<id>" from "price:<tenant>:<sku>", so the division stands if a table is found for some piece.
func (dv *discoverer) retryDivided(ctx context.Context, groups []*group) (all []*group) {
	for _, g := range groups {
		var pieces []*group
		if !g.hasTable() {
			pieces = g.byFirstWord()
			dv.tryAll(ctx, pieces)
		}
		if slices.ContainsFunc(pieces, (*group).hasTable) {
			all = append(all, pieces...)
		} else {
			all = append(all, g)
		}
	}
	return all
}

// retryJoined is the reverse, for a few tenants that were taken for names. Such groups become one if that is drafted.
func (dv *discoverer) retryJoined(ctx context.Context, groups []*group) []*group {
	joined := joinByLastWord(only(groups, func(g *group) bool { return g.tried && !g.hasTable() }))
	dv.tryAll(ctx, joined)
	return append(groups, only(joined, func(g *group) bool { return g.drafted != nil })...)
}

// try finds a group's table and drafts its keyspace. Its error is why there is none.
func (dv *discoverer) try(ctx context.Context, g *group) error {
	m, err := dv.choose(ctx, g)
	if err != nil {
		return err
	}
	g.hints = []Hint{m.hint()}
	d := newDraft(dv.Options, m.keys)
	d.Table, d.table, d.placement = m.table.name, m.table, m.placement
	d.specimens, err = readEntries(ctx, dv.redis, m.keys, spaced(g.Keys, sampleSize))
	if err != nil {
		return err
	}
	err = dv.read(ctx, func(r reader) error { return d.readRows(ctx, r) })
	if err != nil {
		return err
	}
	if slices.ContainsFunc(d.specimens, (*specimen).mayBeCounter) {
		return fmt.Errorf("numbers with no TTL that equal %s of %q. They may be the app's own counters", names(m.agreed), d.Table)
	}
	values := len(withValues(d.specimens))
	r, err := d.complete(ctx, dv.servers)
	switch {
	case err != nil:
		return err
	case errors.Is(r.Obstacle, errUnrelated), r.Unwritable != "" && !m.firm:
		return fmt.Errorf("the values hold %s of %q, but may be more than a copy that can be deleted: %s", names(m.agreed), d.Table, r.Unwritable)
	case r.Unwritable != "" && r.Obstacle != nil:
		return fmt.Errorf("rows of %q in a form that no query can write, so %w", d.Table, r.Obstacle)
	case r.Unwritable != "":
	case len(d.lost) > 0:
		return fmt.Errorf("rows of %q, with members that it has no column for: %s; the query needs them added", d.Table, names(d.lost))
	case r.Obstacle != nil || 2*(r.Audit.Judged()-r.Audit.Matching) >= values:
		return fmt.Errorf("rows of %q, but too few are as a draft would write them: %s", d.Table, describeAudit(r.Audit))
	}
	if err := dv.checkClaim(ctx, g, r); err != nil {
		g.hints = nil // Run's draft would claim them too
		return fmt.Errorf("rows of %q, but %w", d.Table, err)
	}
	g.drafted = &Drafted{Result: r, Pattern: r.keyspace.Keys.String(), Table: d.Table, Keys: len(g.Keys)}
	g.evidence = m.agreed
	return nil
}

// checkClaim refuses a keyspace whose pattern also fits sampled keys of another kind, as "user:<id>" fits
// "user:7:cart" unless its ids are integers. Stoker would take those for entries whose rows are gone.
func (dv *discoverer) checkClaim(ctx context.Context, g *group, r Result) error {
	others := only(withPrefix(dv.keys, r.keyspace.Keys.Prefix()), func(key string) bool {
		_, claimed := r.keyspace.ID(key)
		_, own := slices.BinarySearch(g.Keys, key)
		return claimed && !own
	})
	if len(others) == 0 {
		return nil
	}
	if r.Unwritable != "" { // so no audit can tell what they are
		return fmt.Errorf("the pattern also fits keys that may hold something else, such as %.64q", others[0])
	}
	report, err := dv.audit(ctx, r.keyspace, spaced(others, sampleSize))
	if err != nil {
		return err
	}
	for _, f := range report.Examples {
		if f.Verdict == judge.Orphaned || f.Verdict == judge.Unreadable {
			return fmt.Errorf("the pattern also fits keys that hold something else, such as %.64q", f.Key)
		}
	}
	return nil
}

func describeAudit(r audit.Report) string {
	if len(r.Members) == 0 {
		return r.String()
	}
	return fmt.Sprintf("%s; %s differ", r, names(votes[string](r.Members).ranking()))
}

// spaced returns n items at even steps, or all if there are no more.
func spaced[T any](items []T, n int) []T {
	chosen := make([]T, min(n, len(items)))
	for i := range chosen {
		chosen[i] = items[i*len(items)/len(chosen)]
	}
	return chosen
}
