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
	"github.com/cache-stoker/stoker/internal/source/mysql"
)

const (
	// probeKeys is how many of a pattern's entries are read to choose its table, and probeIDs how many of those,
	// null markers aside, are looked up in each candidate.
	probeKeys = 60
	probeIDs  = 20
	// probeRows is the most rows that those ids may have by an index that is not unique.
	probeRows = 2000
)

// match is one way in which a pattern's entries may be made from a table.
type match struct {
	table *table
	placement
	evidence
	named bool // as a candidate is
	// firm says that the entries may be deleted although no audit can compare them: the key is named after the
	// table, or the values repeat several of its columns and the app lets them expire.
	firm bool
}

func (m match) hint() Hint {
	keys, idColumn := m.template(m.columns, false)
	if !slices.Contains(keys.Parts(), "id") || slices.Equal(m.table.primaryKey(), []string{idColumn}) {
		idColumn = ""
	}
	return Hint{Table: m.table.name, Key: keys.String(), IDColumn: idColumn}
}

func (m match) String() string {
	return fmt.Sprintf("%q by %s", m.table.name, strings.Join(m.columns, "+"))
}

// choose returns the one match that the evidence bears out. If there is none, its error says why, and the group
// has hints at the tables that are likely.
func (dv *discoverer) choose(ctx context.Context, g *group) (match, error) {
	read, err := readEntries(ctx, dv.redis, g.template, spaced(g.Keys, probeKeys))
	if err != nil {
		return match{}, err
	}
	specimens := spaced(withValues(read), probeIDs)
	if len(specimens) == 0 {
		return match{}, errors.New("no sampled key has a value to compare; run init again once the app has cached some")
	}
	candidates := dv.candidates(g.template, specimens)
	if most(specimens, func(s *specimen) bool { return s.unread != "" }) { // so only a hint can come of it
		candidates = only(candidates, func(c candidate) bool { return c.named })
	}

	var matches []match
	var failure error
	for _, c := range candidates {
		found, err := dv.probeTable(ctx, c, g, specimens)
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("the table %q could not be tried: %w", c.name, err))
		}
		matches = append(matches, found...)
	}
	proven := only(matches, func(m match) bool { return m.weight >= enoughWeight })
	if len(proven) == 0 {
		return match{}, cmp.Or(failure, dv.explain(g, specimens, candidates, matches))
	}

	// A copy of a table agrees nearly as well as the table, and with a stale cache even better.
	slices.SortStableFunc(proven, func(a, b match) int { return b.weight - a.weight })
	tied := only(proven, func(m match) bool { return 5*m.weight >= 4*proven[0].weight })
	if len(tied) > 1 {
		g.hints = each(tied, match.hint)
		return match{}, fmt.Errorf("a tie: the values agree with %s", strings.Join(each(tied, match.String), " and with "))
	}
	best := proven[0]
	best.firm = best.named || len(best.agreed) > 1 && !slices.ContainsFunc(specimens, (*specimen).neverExpires)
	return best, nil
}

// probeTable returns a match for each placement under which most of the ids have rows in a table.
func (dv *discoverer) probeTable(ctx context.Context, c candidate, g *group, specimens []*specimen) (matches []match, err error) {
	t, err := c.describe()
	if err != nil {
		return nil, err
	}
	placements := only(t.placements(g.template, specimens, c.named), func(p placement) bool {
		return dv.IDColumn == "" || slices.ContainsFunc(p.columns, func(name string) bool { return strings.EqualFold(name, dv.IDColumn) })
	})
	for _, p := range head(placements, maxPlacements) {
		for _, spelt := range t.spellings(p) {
			var rows [][]object
			err := dv.read(ctx, func(r reader) (err error) {
				rows, err = t.probe(ctx, r, spelt, idsOf(specimens))
				return err
			})
			switch {
			case errors.Is(err, source.ErrEmpty):
				return nil, nil
			case errors.Is(err, source.ErrConfig): // its type cannot be an id
			case err != nil:
				return matches, err
			case most(rows, func(own []object) bool { return len(own) > 0 }):
				matches = append(matches, match{table: t, placement: spelt, evidence: t.weigh(spelt, specimens, rows), named: c.named})
			}
		}
	}
	return matches, nil
}

// probe returns the first rows of each id. It returns nothing if they have too many, as in a column of statuses.
func (t *table) probe(ctx context.Context, r reader, p placement, ids []string) ([][]object, error) {
	unique := slices.ContainsFunc(t.indexes, func(i index) bool { return i.unique && slices.Equal(i.columns, p.columns) })
	if !unique && len(p.columns) == 1 { // several columns are only ever those of a unique index
		n, err := t.countUpTo(ctx, r, p, ids, probeRows+1)
		if err != nil || n == 0 || n > probeRows {
			return nil, err
		}
	}
	rows, err := source.LoadAll(ctx, r.server.Table(t.verbatim(p, "*")), r.ticket, ids)
	return each(rows, func(row source.Row) []object { return head(parseRows(row), longestList) }), err
}

// countUpTo counts the rows of some ids in the index of one column.
func (t *table) countUpTo(ctx context.Context, r reader, p placement, ids []string, limit int) (int, error) {
	args := each(ids, func(id string) any {
		if p.format == "" {
			return id
		}
		raw, _ := p.format.Bytes(id) // what is not in the format finds no row
		return raw
	})
	return t.countRows(ctx, r, limit, " WHERE "+mysql.Quote(p.columns[0])+" IN (?"+strings.Repeat(", ?", len(ids)-1)+")", args...)
}

// explain says why no table was chosen, and hints at one that the key is named after.
func (dv *discoverer) explain(g *group, specimens []*specimen, candidates []candidate, matches []match) error {
	if most(specimens, func(s *specimen) bool { return codec.IsNumber(s.raw) }) {
		return errors.New("counters, or other numbers that equal no column")
	}
	kind, _ := commonestKind(specimens)
	what := "the value is " + kind + "; "
	if kind == unknownKind {
		what = ""
	}
	readable := kind == "a hash" || kind == unknownKind && most(specimens, (*specimen).isStructured)
	likely := only(matches, func(m match) bool { return m.named || len(m.agreed) > 0 })
	likely = only(likely, func(m match) bool { return m.table == likely[0].table })
	named := only(candidates, func(c candidate) bool { return c.named })
	switch {
	case len(likely) > 0 && readable && len(likely[0].agreed) == 0:
		return fmt.Errorf("the ids have rows in %q, but the values do not agree with them", likely[0].table.name)
	case len(likely) > 0:
		g.hints = each(likely, match.hint)
		return fmt.Errorf("%sthe ids have rows in %q, but too little else ties the values to them", what, likely[0].table.name)
	case len(named) > 0 && !g.template.Composite():
		g.hints = []Hint{{Table: named[0].name, Key: g.name}}
		return fmt.Errorf("%sno index of %q has most of the ids", what, named[0].name)
	case dv.Table != "":
		return fmt.Errorf("%snothing ties it to %q", what, dv.Table)
	case len(candidates) == 0:
		return fmt.Errorf("%sno table is named like it", what)
	default:
		return fmt.Errorf("%sno table's rows agree with it; %s", what, display.Plural(len(candidates), "was tried", "were tried"))
	}
}
