package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

const (
	// probeKeys is how many of a pattern's entries are read to choose its table, and probeIDs how many of those,
	// null markers aside, are looked up in each candidate.
	probeKeys = 60
	probeIDs  = 20
	// thoroughTables is how many candidates are tried by columns that have no index, if they are small.
	thoroughTables = 3
)

// match is one way in which a pattern's entries may be made from a table.
type match struct {
	candidate
	table *table
	placement
	evidence
	rows    [][]object      // of each specimen that was tried
	joins   []catalog.Draft // the blocks of the other tables that the values are made from
	guesses []guess
}

// proven reports whether the values bear the match out. Where only numbers and times agree, names decide: an app's tables
// often have the same ids, made at the same moments.
func (m match) proven() bool {
	enough := m.weight >= enoughWeight && (m.of > 1 || m.named || len(m.agreed) > 1)
	return enough && 2*m.found > m.of && (m.hasText || !m.outranked)
}

func (m match) guessed(format string, args ...any) match {
	m.guesses = append(m.guesses, guess{setting: m.setting(), text: fmt.Sprintf(format, args...)})
	return m
}

func (m match) hint() Hint {
	keys, idColumn := m.template(m.columns, false)
	if !slices.Contains(keys.Parts(), "id") || m.table.isPrimary(idColumn) {
		idColumn = ""
	}
	return Hint{Table: m.table.name, Key: cmp.Or(m.family, escapeStars(keys.String())), IDColumn: idColumn}
}

func (m match) String() string {
	return fmt.Sprintf("%q by %s", m.table.name, strings.Join(m.columns, "+"))
}

// describe says what the match rests on.
func (m match) describe() string {
	text := fmt.Sprintf("%d of %d keys that were tried have rows in %s", m.found, m.of, m)
	if len(m.columns) == 0 {
		text = fmt.Sprintf("%d of %d keys that were tried list rows of %q", m.found, m.of, m.table.name)
	}
	if len(m.agreed) == 0 {
		return text
	}
	return text + ", and the values repeat " + names(m.agreed)
}

// tie returns the one match that the evidence bears out. If there is none, its error says why, and the group
// has hints at the tables that are likely.
func (s *session) tie(ctx context.Context, g *group) (match, error) {
	if err := s.openHash(ctx, g); err != nil {
		return match{}, err
	}
	entries, err := s.readEntries(ctx, g, probeKeys)
	if err != nil {
		return match{}, err
	}
	specimens := spaced(only(withValues(entries), func(s *specimen) bool { return !s.isEmptyList() }), probeIDs)
	candidates := s.candidates(g, specimens)
	switch {
	case s.told():
		return s.place(ctx, g, candidates[0], specimens)
	case len(specimens) == 0:
		return match{}, errors.New("no sampled key has a value to compare; run init again once the app has cached some")
	case most(specimens, func(s *specimen) bool { return s.unread != "" }): // so only a hint can come of it
		candidates = only(candidates, func(c candidate) bool { return c.named })
	}

	var matches []match
	var failure error
	for i, c := range candidates {
		wouldWin := func(m match) bool { return c.isOutrankedBy(m.candidate) || c.isElsewhere() && !m.isElsewhere() }
		if slices.ContainsFunc(only(matches, match.proven), wouldWin) {
			continue
		}
		thorough := (i < thoroughTables || c.isElsewhere() && !c.outranked) && (c.likeness > 0 || c.mentioned > 0 || s.chosen != nil)
		found, err := s.probeTable(ctx, g, c, specimens, thorough)
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("the table %q could not be tried: %w", c.Label, err))
		}
		matches = append(matches, only(found, func(m match) bool { return 2*m.found > m.of })...)
	}
	best := likeliest(g, only(matches, match.proven))
	switch {
	case len(best) == 1:
		return s.withJoins(ctx, g, best[0], specimens)
	case len(best) > 1:
		g.hints = each(best, match.hint)
		return match{}, fmt.Errorf("a tie: the values agree with %s", strings.Join(each(best, match.String), " and with "))
	case failure != nil:
		return match{}, failure
	}
	for _, c := range head(candidates, thoroughTables) {
		if m, err := s.tieList(ctx, g, c, specimens); err != nil || m.table != nil {
			return m, err
		}
	}
	if m, ok := tieByName(g, matches, specimens); ok {
		return m, nil
	}
	return match{}, s.explain(g, specimens, candidates, matches)
}

// probeTable returns a match for each placement under which some of the ids have rows in a table.
func (s *session) probeTable(ctx context.Context, g *group, c candidate, specimens []*specimen, thorough bool) (matches []match, err error) {
	t, err := c.describe()
	if err != nil {
		return nil, err
	}
	likely, others := t.placements(g, specimens, thorough)
	for i, p := range slices.Concat(likely, others) {
		if i >= len(likely) && slices.ContainsFunc(matches, match.proven) {
			break
		}
		if s.IDColumn != "" && !slices.ContainsFunc(p.columns, func(name string) bool { return strings.EqualFold(name, s.IDColumn) }) {
			continue
		}
		m, err := s.probe(ctx, g, match{candidate: c, table: t, placement: p}, specimens, probeRows)
		switch {
		case errors.Is(err, source.ErrEmpty):
			return nil, nil
		case errors.Is(err, source.ErrConfig): // its type cannot be an id
		case err != nil:
			return matches, err
		case m.found > 0 && !m.needsMore(g):
			matches = append(matches, m)
		}
	}
	return matches, nil
}

// probe weighs the evidence for a placement, under the spelling of its ids that finds the most rows.
func (s *session) probe(ctx context.Context, g *group, m match, specimens []*specimen, maxRows int) (match, error) {
	m.of = len(specimens)
	for _, p := range m.table.spellings(m.placement) {
		tr := trial{specimens: p.reread(specimens), key: p.columns}
		var err error
		if tr.rows, err = s.rowsOf(ctx, m.table, p, idsOf(tr.specimens), maxRows); err != nil {
			return m, err
		}
		if most(specimens, (*specimen).isIDList) && !m.table.isUnique(p.columns) {
			// "user_role_ids:<id>" names both the key's column and the items'.
			tr.items, tr.vouched = m.table.itemColumn(g), g.namesColumn(p.columns[0])
			if p.isParent() { // the list may have further descendants
				tr.key = nil
			}
		}
		if e := m.table.weigh(tr); e.found > m.found {
			m.placement, m.evidence, m.rows = p, e, tr.rows
			m.weight += enoughWeight * count(tr.vouched && len(e.agreed) > 0)
		}
	}
	return m, nil
}

// likeliest returns the best of some matches, and any that nothing tells from it.
func likeliest(g *group, matches []match) []match {
	prefer := func(test func(match) bool) {
		if slices.ContainsFunc(matches, test) {
			matches = only(matches, test)
		}
	}
	prefer(func(m match) bool {
		return !slices.ContainsFunc(matches, func(other match) bool { return m.isOutrankedBy(other.candidate) })
	})
	prefer(func(m match) bool { return m.named })
	// A copy of a table agrees nearly as well as the table, and with a stale cache even better.
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Or(b.weight-a.weight, b.found-a.found) })
	prefer(func(m match) bool { return 5*m.weight >= 4*matches[0].weight })
	prefer(func(m match) bool { return len(m.columns) == 1 && g.endsInColumn(m.columns[0]) })
	return matches
}

// tieByName is for values that a serializer has made unreadable, under keys that are named after one table alone.
func tieByName(g *group, matches []match, specimens []*specimen) (match, bool) {
	isSerialized := func(s *specimen) bool {
		return !s.isStructured() && !slices.Contains([]string{"", "JSON"}, codec.Encoding(s.raw))
	}
	named := likeliest(g, only(matches, func(m match) bool { return m.sole && m.family == "" && m.table.isUnique(m.columns) }))
	if len(named) != 1 || !most(specimens, isSerialized) {
		return match{}, false
	}
	return named[0].guessed("only the key's name and its ids tie these values to %q", named[0].table.name), true
}

// explain says why no table was chosen, and hints at one that the key is named after.
func (s *session) explain(g *group, specimens []*specimen, candidates []candidate, matches []match) error {
	if most(specimens, func(s *specimen) bool { return codec.IsNumber(s.raw) }) {
		return errors.New("counters, or other numbers that equal no column")
	}
	kind, _ := commonestKind(specimens)
	what := "the value is " + kind + "; "
	if kind == unknownKind {
		what = ""
	}
	likely := only(matches, func(m match) bool {
		return !m.outranked && (m.named || len(m.agreed) > 0) && (m.table.indexed(m.columns) || len(m.agreed) > 0)
	})
	likely = only(likely, func(m match) bool { return m.table == likely[0].table })
	switch {
	case len(likely) > 0 && most(specimens, (*specimen).isStructured) && len(likely[0].agreed) == 0:
		return fmt.Errorf("the ids have rows in %q, but the values do not agree with them", likely[0].table.name)
	case len(likely) > 0:
		g.hints = each(likely, match.hint)
		return fmt.Errorf("%sthe ids have rows in %q, but too little else ties the values to them", what, likely[0].table.name)
	case g.template.Single():
		return errSingleKey
	case len(candidates) == 0:
		return fmt.Errorf("%sno table is named like it", what)
	default:
		return fmt.Errorf("%sno table's rows agree with it; %s", what, display.Plural(len(candidates), "was tried", "were tried"))
	}
}
