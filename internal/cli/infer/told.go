package infer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
)

// place is tie for a user who has named both the table and the pattern. At most the key's columns are still open.
func (s *session) place(ctx context.Context, g *group, c candidate, specimens []*specimen) (match, error) {
	t, _ := c.describe() // listTables has already failed on any error
	given, err := t.given(g, s.IDColumn)
	if err != nil {
		return match{}, err
	}
	m := match{candidate: c, table: t, placement: given}
	open := s.IDColumn == "" && slices.Equal(g.template.Parts(), []string{"id"})
	switch {
	case g.template.Single():
		return m, nil
	case len(specimens) == 0 && given.columns == nil:
		return m, t.noIDColumn(g)
	case len(specimens) == 0 && len(t.spellings(given)) > 1:
		m.guesses = []guess{{setting: "id_format", text: "the id is binary, and no sampled value shows how keys spell it; name one of " + names(idFormats) + " unless they hold its bytes"}}
		return m, nil
	case len(specimens) == 0:
		return m, nil
	case given.columns != nil:
		if m, err = s.probe(ctx, g, m, specimens, math.MaxInt32); err != nil {
			return m, err
		}
	}
	// Other kinds of keys may share the prefix, so a tenth is enough for the primary key.
	if open && (10*m.found < m.of || m.found == 0 || m.contradicted || most(specimens, (*specimen).isIDList)) {
		if m, err = s.search(ctx, g, m, specimens); err != nil {
			return m, err
		}
	}
	switch {
	case m.columns == nil:
		return m, t.noIDColumn(g)
	case m.found == 0:
		return m, t.noRows(m)
	}
	return s.withJoins(ctx, g, m, specimens)
}

// search looks for other columns in which most of the keys have rows. It keeps the given match if there are none.
func (s *session) search(ctx context.Context, g *group, given match, specimens []*specimen) (match, error) {
	t, echoes := given.table, given.table.echoes(specimens)
	if len(echoes) > 0 && !t.small && !t.indexed(echoes) {
		return given, inputErrorf("the entries have their key's id in %s, on which no index is declared, so init did not read the table by it; "+
			"add an index, or name the column with --id-column", names(echoes))
	}
	found, err := s.probeTable(ctx, g, given.candidate, specimens, true)
	isEchoed := func(m match) bool { return len(m.columns) == 1 && slices.Contains(echoes, m.columns[0]) }
	found = likeliest(g, only(found, func(m match) bool {
		// Some integer column nearly always has a row for a small number, which proves nothing.
		byChance := t.holdsIntegers(m.placement) && !t.indexed(m.columns) && !isEchoed(m) && !m.proven()
		return 2*m.found > m.of && !m.contradicted && !byChance
	}))
	switch {
	case err != nil || len(found) == 0:
		return given, err
	case len(found) > 1:
		return found[0].guessed("a tie: rows are found by each of %s; check which the app builds its keys from", names(each(found, func(m match) string { return strings.Join(m.columns, "+") }))), nil
	case !found[0].proven() && !isEchoed(found[0]):
		return found[0].guessed("%d of %d sampled keys have a row by %s; check that the app builds its keys so", found[0].found, found[0].of, names(found[0].columns)), nil
	}
	return found[0], nil
}

// given returns the placement that the options state or imply. It has no columns if they leave <id> open.
func (t *table) given(g *group, idColumn string) (placement, error) {
	p := g.placement()
	p.columns = make([]string, len(p.keys.Parts()))
	for i, part := range p.keys.Parts() {
		if part == "id" {
			continue
		}
		c := t.column(part)
		if c == nil || !plainName.MatchString(c.Name) {
			return p, inputErrorf("the table has no column for the key's part <%s>; use one of %s", part, names(t.columnNames()))
		}
		p.columns[i] = c.Name
	}
	at := slices.Index(p.keys.Parts(), "id")
	unused := only(t.primaryKey, func(name string) bool { return !slices.Contains(p.columns, name) })
	switch {
	case at < 0 && idColumn != "":
		return p, inputErrorf("--id-column is the column of <id>, which the key pattern lacks; remove it, since any other part names its column")
	case at < 0:
	case idColumn != "" && t.named(idColumn) == nil:
		return p, inputErrorf("the table has no column %q; use one of %s", idColumn, names(t.columnNames()))
	case idColumn != "":
		p.columns[at] = t.named(idColumn).Name
	case len(unused) == 1:
		p.columns[at] = unused[0]
	case p.keys.Composite() && t.named("id") != nil:
		p.columns[at] = t.named("id").Name
	case p.keys.Composite():
		return p, inputErrorf("the primary key does not show which column <id> is; name it with --id-column, one of %s", names(t.columnNames()))
	default:
		p.columns = nil
	}
	if len(distinct(p.columns)) < len(p.columns) {
		return p, inputErrorf("two parts of the key are the same column; give each part a column of its own")
	}
	return p, nil
}

// noIDColumn is the error for a table that has no primary key of one column, if the keys do not show another.
func (t *table) noIDColumn(g *group) error {
	cure := "name the id's column with --id-column, one of " + names(t.columnNames())
	if primary := t.primaryKey; len(primary) > 1 {
		if p, ok := spread(g.template, primary, ":"); ok {
			cure = fmt.Sprintf("write its columns as the app's keys have them, like --key %q, or %s", p.keys, cure)
		}
	}
	return inputErrorf("the table has no primary key of one column; %s", cure)
}

// noRows is the error for keys that have values and no rows.
func (t *table) noRows(m match) error {
	cause := fmt.Sprintf("none of the %d sampled keys has a row with its id in %s", m.of, names(m.columns))
	if len(t.spellings(m.placement)) > 1 {
		cause += fmt.Sprintf(", as bytes or in the lower case of %s", names(idFormats))
	}
	return fmt.Errorf("%s; check the table and the DSN, and name the id's column with --id-column, or several in --key, like 'price:<tenant>:<sku>'", cause)
}
