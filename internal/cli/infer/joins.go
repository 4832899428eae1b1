package infer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/mysql"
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
func (t *listedTable) refersTo(other *listedTable) []string {
	return only(t.Columns, func(name string) bool {
		stem, isID := strings.CutSuffix(bare(name), "id")
		return isID && other.Primary != "" && len(other.words) > 0 && strings.Contains(stem, other.words[len(other.words)-1]) && endAlike(nouns(name), other.words)
	})
}

// routesTo returns the shortest routes to a table. For a route's first step, starts gives the columns that may hold the key's id.
func (s *session) routesTo(last *listedTable, starts func(step) []string) (found []route) {
	open := []route{{{listedTable: last}}}
	for i := 0; i < min(len(open), maxSteps) && len(open[i]) < longestRoute; i++ {
		next := open[i][0]
		extend := func(t *listedTable, out, in string) {
			longer := slices.Concat(route{{listedTable: t, out: out}, {next.listedTable, in, next.out}}, open[i][1:])
			open = append(open, longer)
			for _, column := range starts(longer[0]) {
				found = append(found, slices.Concat(route{{t, column, out}}, longer[1:]))
			}
		}
		for _, t := range s.catalog {
			if t.Schema != last.Schema || slices.ContainsFunc(open[i], func(st step) bool { return st.listedTable == t }) {
				continue
			}
			for _, column := range t.refersTo(next.listedTable) {
				extend(t, column, next.Primary)
			}
			for _, column := range without(next.refersTo(t), []string{next.out}) {
				extend(t, t.Primary, column)
			}
		}
	}
	// A name such as category_id fits many tables. Those of one route usually share their words, as in role_resource_relation.
	strangers := func(r route) int {
		return len(only(r, func(st step) bool { return len(without(st.words, last.words)) == len(st.words) }))
	}
	slices.SortStableFunc(found, func(a, b route) int { return strangers(a) - strangers(b) })
	return head(found, maxRoutes)
}

// from writes the route's tables for a FROM clause, as t0, t1 and so on.
func (r route) from() string {
	sql := mysql.QuoteTable(r[0].Label) + " t0"
	for i := 1; i < len(r); i++ {
		sql += fmt.Sprintf(" JOIN %s t%d ON t%[2]d.%s = t%d.%s", mysql.QuoteTable(r[i].Label), i, mysql.Quote(r[i].in), i-1, mysql.Quote(r[i-1].out))
	}
	return sql
}

// blocks returns the table block of each step after the first. None needs the changed row itself, which may be gone.
func (r route) blocks() (blocks []mysql.Draft) {
	for i := 1; i < len(r); i++ {
		ids := fmt.Sprintf("SELECT t0.%s FROM %s WHERE t%d.%s IN (<%s>)", mysql.Quote(r[0].in), r[:i].from(), i-1, mysql.Quote(r[i-1].out), r[i].in)
		setting := "ids = " + quote(ids)
		if i == 1 && r[0].in == r[0].out {
			setting = "columns = " + list([]string{r[i].in})
		}
		blocks = append(blocks, mysql.Draft{Table: r[i].Label, Setting: setting, Reads: keyspace.FollowedTable{Schema: r[i].Schema, Name: r[i].Name, Columns: []string{r[i].in}}})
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
	joined := fmt.Sprintf("(SELECT t0.%s AS %s, t%d.* FROM %s) AS joined", mysql.Quote(r[0].in), idColumn, len(r)-1, r.from())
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
	var members []string // that are no columns
	for i, sp := range specimens {
		sp.raw, sp.leaves = "", only(sp.leaves, func(l leaf) bool { return !m.table.explains(l, m.rows[i]) })
		members = append(members, each(only(sp.leaves, func(l leaf) bool { return m.table.column(l.member) == nil }), func(l leaf) string { return l.member })...)
	}
	members = distinct(members)
	spelt, said := each(members, bare), words(strings.Join(members, " "))
	mentions := func(t *listedTable) int {
		return len(t.members) - len(without(t.members, spelt)) + 2*count(len(t.words) > 0 && slices.Contains(said, t.words[len(t.words)-1]))
	}
	others := only(s.catalog, func(t *listedTable) bool { return t != m.listedTable && t.Schema == m.Schema && mentions(t) > 0 })
	slices.SortStableFunc(others, func(a, b *listedTable) int { return mentions(b) - mentions(a) })

	for _, other := range head(others, maxTables) {
		for _, r := range s.routesTo(other, func(first step) []string { return head(m.columns, count(first.listedTable == m.listedTable)) }) {
			rows, err := s.follow(ctx, r, m.placement, idsOf(specimens))
			if err != nil {
				return m, err
			}
			if t, err := other.describe(); err == nil && t.weigh(trial{specimens: specimens, rows: rows, vouched: true}).weight >= enoughWeight {
				m.joins = append(m.joins, r.blocks()...)
				break
			}
		}
	}
	return m, nil
}

// explains reports whether some cell of the rows equals a leaf.
func (t *table) explains(l leaf, rows []object) bool {
	return slices.ContainsFunc(t.columns, func(c column) bool { return c.isCell(l, head(rows, longestList)) })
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
	for _, r := range s.routesTo(c.listedTable, references) {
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
			m.placement, m.joins, m.agreed = p, r.blocks(), each(m.agreed, func(name string) string { return c.Label + "." + name })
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
		if _, fits := family.ID(key); fits && !g.has(key) {
			g.hints = nil
			return fmt.Errorf("made from %q, but the family %q also fits keys that may hold something else, such as %.64q", m.table.name, m.family, key)
		}
	}
	return nil
}
