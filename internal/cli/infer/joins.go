package infer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

// Few apps declare foreign keys, so names such as role_id say which joins to try, and the rows say which are right.
const (
	longestRoute = 4   // tables
	maxRoutes    = 24  // that are tried, to one table
	maxSteps     = 500 // that are taken in search of them
	probeLists   = 6   // lists whose rows are looked up one by one
)

// step is one table of a route: it is entered by one column, and another leads on to the next table.
type step struct {
	*listedTable
	in, out string
}

// route leads from a key's id, which its first step's in holds, to the rows of its last table.
type route []step

// isReference reports whether a column is named like the id of something else.
func isReference(column string) bool {
	return bare(column) != "id" && strings.HasSuffix(bare(column), "id")
}

// refersTo returns the columns that are named after another table's id.
func (t *listedTable) refersTo(other *listedTable) (columns []string) {
	for i, name := range t.members {
		stem, isID := strings.CutSuffix(name, "id")
		mayName := isID && other.Primary != "" && len(other.words) > 0 && strings.Contains(stem, other.words[len(other.words)-1])
		if mayName && endAlike(nouns(t.Columns[i]), other.words) {
			columns = append(columns, t.Columns[i])
		}
	}
	return columns
}

// linksTo returns the routes of two tables that end in a given one.
func (s *session) linksTo(last *listedTable) (links []route) {
	for _, t := range only(s.catalog, func(t *listedTable) bool { return t.Schema == last.Schema }) {
		for _, column := range t.refersTo(last) {
			links = append(links, route{{listedTable: t, out: column}, {listedTable: last, in: last.Primary}})
		}
		for _, column := range last.refersTo(t) {
			links = append(links, route{{listedTable: t, out: t.Primary}, {listedTable: last, in: column}})
		}
	}
	return links
}

// routesTo returns the shortest routes to a table. For a route's first step, starts gives the columns that may hold the key's id.
func routesTo(last *listedTable, starts func(step) []string) []route {
	// A name such as category_id fits many tables. Those of one route usually share their words, as in role_resource_relation.
	isStranger := func(st step) bool { return len(without(st.words, last.words)) == len(st.words) }
	var byStrangers [longestRoute + 1][]route
	open := []route{{{listedTable: last}}}
	for i := 0; i < len(open) && len(open[i]) < longestRoute; i++ {
		for _, link := range open[i][0].links() {
			start, next := link[0], step{link[1].listedTable, link[1].in, open[i][0].out}
			isLoop := slices.ContainsFunc(open[i], func(st step) bool { return st.listedTable == start.listedTable })
			if isLoop || next.in == next.out && next.in != next.Primary {
				continue
			}
			if len(open) < maxSteps {
				open = append(open, slices.Concat(route{start, next}, open[i][1:]))
			}
			for _, start.in = range starts(start) {
				r := slices.Concat(route{start, next}, open[i][1:])
				strangers := len(only(r, isStranger))
				byStrangers[strangers] = append(byStrangers[strangers], r)
			}
		}
	}
	return head(slices.Concat(byStrangers[:]...), maxRoutes)
}

// from writes the route's tables for a FROM clause, as t0, t1 and so on.
func (r route) from(sp *spelling) string {
	sql := sp.quoteTable(r[0].Label) + " t0"
	for i := 1; i < len(r); i++ {
		sql += fmt.Sprintf(" JOIN %s t%d ON t%[2]d.%s = t%d.%s", sp.quoteTable(r[i].Label), i, sp.quote(r[i].in), i-1, sp.quote(r[i-1].out))
	}
	return sql
}

// blocks returns the table block of each step after the first. None needs the changed row itself, which may be gone.
func (r route) blocks(sp *spelling) (blocks []catalog.Draft) {
	for i := 1; i < len(r); i++ {
		ids := fmt.Sprintf("SELECT t0.%s FROM %s WHERE t%d.%s IN (<%s>)", sp.quote(r[0].in), r[:i].from(sp), i-1, sp.quote(r[i-1].out), r[i].in)
		setting := "ids = " + quote(ids)
		if i == 1 && r[0].in == r[0].out {
			setting = "columns = " + list([]string{r[i].in})
		}
		blocks = append(blocks, catalog.Draft{Table: r[i].Label, Setting: setting, Reads: keyspace.FollowedTable{Schema: r[i].Schema, Name: r[i].Name, Columns: []string{r[i].in}}})
	}
	return blocks
}

// follow returns the rows to which a route leads from each id. It returns none if that would read a large table whole.
func (s *session) follow(ctx context.Context, r route, p placement, ids []string) ([][]object, error) {
	const idColumn = "stoker_id"
	var t *table
	for _, st := range r {
		var err error
		if t, err = st.describe(); err != nil || !t.small && (!t.indexed([]string{st.in}) || st.out != "" && !t.indexed([]string{st.out})) {
			return make([][]object, len(ids)), nil //nolint:nilerr // a table that the user may not read is on no route
		}
	}
	p.columns = []string{idColumn}
	sp := s.spelling()
	joined := fmt.Sprintf("(SELECT t0.%s AS %s, t%d.* FROM %s) AS joined", sp.quote(r[0].in), idColumn, len(r)-1, r.from(sp))
	return s.rowsOf(ctx, &table{from: joined}, p, ids, probeRows)
}

// withJoins completes a match with the blocks of the tables that give what its own rows do not.
func (s *session) withJoins(ctx context.Context, g *group, m match, specimens []*specimen) (match, error) {
	if m.isParent() && most(specimens, (*specimen).isIDList) { // a change concerns every ancestor's list
		m.placement = g.whole()
	}
	if !s.told() && !slices.ContainsFunc(specimens, (*specimen).neverExpires) {
		m.placement = m.withFreeTenant()
	}
	if err := s.checkFamily(g, m); err != nil || len(m.columns) != 1 {
		return m, err
	}
	specimens = m.reread(specimens)
	mentions := m.dropExplained(specimens, m.table, m.rows)
	others := only(s.catalog, func(t *listedTable) bool { return t != m.listedTable && t.Schema == m.Schema && mentions(t) > 0 })
	// Of the many tables that end in the same word, the likeliest is one that the match's own refers to.
	likelihood := map[*listedTable]int{}
	for _, t := range others {
		likelihood[t] = 2*mentions(t) + count(len(m.refersTo(t)) > 0)
	}
	slices.SortStableFunc(others, func(a, b *listedTable) int { return likelihood[b] - likelihood[a] })
	var routes []route
	for _, other := range head(others, maxTables) {
		routes = append(routes, routesTo(other, func(first step) []string { return head(m.columns, count(first.listedTable == m.listedTable)) })...)
	}
	// Direct joins come first, since they usually explain the members that made the other tables likely.
	slices.SortStableFunc(routes, func(a, b route) int { return count(len(a) > 2) - count(len(b) > 2) })

	joined := map[*listedTable]bool{}
	for _, r := range routes {
		other := r[len(r)-1].listedTable
		if joined[other] || mentions(other) == 0 {
			continue
		}
		rows, err := s.follow(ctx, r, m.placement, idsOf(specimens))
		if err != nil {
			return m, err
		}
		if t, err := other.describe(); err == nil && t.weigh(trial{specimens: specimens, rows: rows, vouched: true}).weight >= enoughWeight {
			m.joins, joined[other] = append(m.joins, r.blocks(s.spelling())...), true
			mentions = m.dropExplained(specimens, t, rows)
		}
	}
	return m, nil
}

// dropExplained takes from each specimen what equals a cell of its rows. It returns how much the members that are left,
// and are no columns of the match's own table, say for another.
func (m match) dropExplained(specimens []*specimen, t *table, rows [][]object) func(*listedTable) int {
	var members []string
	for i, sp := range specimens {
		sp.raw, sp.leaves = "", slices.DeleteFunc(slices.Clone(sp.leaves), func(l leaf) bool {
			return slices.ContainsFunc(t.columns, func(c column) bool { return c.isCell(l, head(rows[i], longestList)) })
		})
		members = append(members, each(sp.leaves, func(l leaf) string { return l.member })...)
	}
	members = only(distinct(members), func(name string) bool { return m.table.column(name) == nil })
	spelt, said := each(members, bare), words(strings.Join(members, " "))
	return func(other *listedTable) int {
		n := len(other.members) - len(without(other.members, spelt))
		if len(other.words) > 0 && slices.Contains(said, other.words[len(other.words)-1]) {
			n += 1 + len(other.words) - len(without(other.words, said))
		}
		return n
	}
}

// tieList is for values that list a table's rows, under keys whose ids are in none of its columns. It looks for a route from the
// ids to just those rows. With none, any change to the table concerns every key. Its match is empty if the values list no such rows.
func (s *session) tieList(ctx context.Context, g *group, c candidate, specimens []*specimen) (match, error) {
	t, err := c.describe()
	if err != nil || c.Primary == "" || !most(specimens, func(s *specimen) bool { return s.isListOf(t) }) {
		return match{}, err
	}
	primary, specimens := t.named(c.Primary), head(specimens, probeLists)
	tr := trial{specimens: specimens, key: []string{c.Primary}}
	for _, sp := range specimens {
		ids := each(t.byColumn(sp, nil)[primary], func(l leaf) string { return l.value.String() })
		rows, err := s.rowsOf(ctx, t, placement{keys: anyID, columns: tr.key}, ids, probeRows)
		if err != nil {
			return match{}, err
		}
		tr.rows = append(tr.rows, slices.Concat(rows...))
	}
	m := match{candidate: c, table: t, placement: g.whole(), evidence: t.weigh(trial{specimens: specimens, rows: tr.rows})}
	if m.agreed = without(m.agreed, tr.key); !m.proven() || !m.hasText {
		return match{}, nil
	}

	references := func(first step) []string {
		return only(first.Columns, func(name string) bool {
			return len(g.template.Parts()) == 1 && isReference(name) && name != first.out && name != first.Primary
		})
	}
	for _, r := range routesTo(c.listedTable, references) {
		p := g.placement()
		p.columns = []string{r[0].in}
		if tr.rows, err = s.follow(ctx, r, p, idsOf(specimens)); err != nil {
			return match{}, err
		}
		exact := 0
		for i, rows := range tr.rows {
			ids := distinct(each(rows, func(row object) string { return row[c.Primary].Raw }))
			exact += count(len(ids) == specimens[i].longest && !t.contradicts(t.byColumn(specimens[i], nil), rows, tr))
		}
		if 3*exact >= 2*len(specimens) {
			m.table, _ = r[0].describe()
			m.placement, m.joins, m.agreed = p, r.blocks(s.spelling()), each(m.agreed, func(name string) string { return c.Label + "." + name })
			return m, nil
		}
	}
	if g.hints = []Hint{m.hint()}; !c.sole {
		return match{}, fmt.Errorf("lists of rows of %q, which the app may keep nowhere else, as the key names more than that table", c.Label)
	}
	return m.guessed("no column or join leads from these keys to the rows that they list, so any change to the table deletes them all. Name the columns that matter in watch"), s.checkFamily(g, m)
}

// checkFamily refuses a family that would also cover sampled keys of another kind, since a change deletes whatever fits.
func (s *session) checkFamily(g *group, m match) error {
	if m.family == "" || s.told() {
		return nil
	}
	family, err := keyspace.ParsePattern(m.family, false)
	if err != nil {
		return err
	}
	for _, key := range withPrefix(s.keys, family.Prefix()) {
		_, isOwn := slices.BinarySearch(g.Keys, key)
		if _, fits := family.ID(key); fits && !isOwn {
			g.hints = nil
			return fmt.Errorf("made from %q, but the family %q also fits keys that may hold something else, such as %.64q", m.table.name, m.family, key)
		}
	}
	return nil
}
