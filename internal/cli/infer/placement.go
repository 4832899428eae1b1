package infer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

// placement says where in the table the parts of a key are.
type placement struct {
	keys    keyspace.Template
	columns []string // one for each part; nil if they are not known
	format  keyspace.IDFormat
	// family is the pattern, if it has a * for what no column gives. The keys are then only a stand-in with the same parts.
	family string
	field  bool // family is the key of a hash instead, and the ids are its fields
}

// Stand-ins for a pattern, where only its parts matter.
var (
	noID, _  = keyspace.ParseTemplate("key", false)
	anyID, _ = keyspace.ParseTemplate("key:<id>", false)
)

// maxPlacements bounds the likely placements that are tried in one table, and the others. Each takes a query or a few.
const maxPlacements = 12

// separators are those that apps put between the parts of a key.
var separators = []string{"::", ":", "_", "-", "|", "/", ".", ",", "#", "@"}

// setting names the setting that gives the key's columns.
func (p placement) setting() string {
	if slices.Equal(p.keys.Parts(), []string{"id"}) {
		return "id_column"
	}
	return "key"
}

// isParent reports whether the key's id is that of a parent in a tree.
func (p placement) isParent() bool {
	return len(p.columns) == 1 && slices.Contains([]string{"parentid", "pid"}, bare(p.columns[0]))
}

// reread returns copies of some specimens, with the ids that the placement finds in their keys.
func (p placement) reread(specimens []*specimen) []*specimen {
	family, _ := keyspace.ParsePattern(p.family, false) // if there is none, it claims no key
	return each(specimens, func(s *specimen) *specimen {
		copied := *s
		if p.family != "" && !p.field {
			copied.id, _ = family.ID(s.key)
		}
		return &copied
	})
}

func (p placement) equal(other placement) bool {
	return slices.Equal(p.columns, other.columns) && p.keys.String() == other.keys.String() && p.family == other.family
}

// plainName matches what can stand between a part's brackets.
var plainName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// template returns the keys' pattern and the id_column, for a query that has the parts under some names.
func (p placement) template(names []string, integers bool) (keys keyspace.Template, idColumn string) {
	idColumn = "id"
	if p.keys.Single() {
		return p.keys, idColumn
	}
	marks := make([]string, len(names))
	for i, name := range names {
		if p.keys.Parts()[i] == "id" {
			idColumn, name = name, "id"
		}
		marks[i] = "<" + partName(name) + ">"
	}
	id, _ := p.keys.Join(marks...)
	keys, err := keyspace.ParseTemplate(p.keys.Key(id), integers)
	if err != nil { // two parts have one name, which the draft's own parse will say
		return p.keys, idColumn
	}
	return keys, idColumn
}

// partName avoids a leading capital, with which a part could be read as a generic type.
func partName(column string) string {
	if first := column[:1]; first != strings.ToLower(first) {
		return strings.ToLower(column)
	}
	return column
}

// parts returns the table's column for each part of the key.
func (d *draft) parts() []string { return d.placement.columns }

func (d *draft) isPart(name string) bool { return slices.Contains(d.parts(), name) }

func (t *table) holdsIntegers(p placement) bool {
	return len(p.columns) > 0 && !slices.ContainsFunc(p.columns, func(name string) bool { return !t.named(name).isWhole() })
}

// spread returns the placement in which <id> is several columns with a separator between them.
func spread(keys keyspace.Template, columns []string, separator string) (placement, bool) {
	marks := each(columns, func(name string) string { return "<" + partName(name) + ">" })
	keys, err := keyspace.ParseTemplate(keys.Key(strings.Join(marks, separator)), false)
	return placement{keys: keys, columns: columns}, err == nil && len(keys.Parts()) == len(columns)
}

// spellings returns a placement under each id_format that could apply to it.
func (t *table) spellings(p placement) []placement {
	all := []placement{p}
	if slices.ContainsFunc(p.columns, func(name string) bool { return t.named(name).isBinary() }) {
		for _, p.format = range idFormats {
			all = append(all, p)
		}
	}
	return all
}

var idFormats = []keyspace.IDFormat{keyspace.UUID, keyspace.SwappedUUID, keyspace.Hex}

// placements returns the columns that could hold the parts of some keys: first those that the values, the key's name or an index
// point to, and then the others. Columns with no index are tried only if the table is small and the search is thorough.
func (t *table) placements(g *group, specimens []*specimen, thorough bool) (likely, others []placement) {
	if g.template.Single() {
		return nil, nil
	}
	add := func(to *[]placement, p placement) {
		fits := most(p.reread(specimens), func(s *specimen) bool { return t.couldHold(p, s.id) })
		if fits && len(*to) < maxPlacements && !slices.ContainsFunc(slices.Concat(likely, others), p.equal) {
			*to = append(*to, p)
		}
	}
	// What looks like several parts may be one text, such as an order's number. Or only one of them may be an id.
	whole, echoes := g.placement(), t.echoes(specimens)
	if whole.family == "" {
		whole.keys, _ = keyspace.ParseTemplate(g.template.Key("<id>"), false) // it has the same ends, so it is as valid
	}
	single := func(to *[]placement, readings []placement, name string) {
		for _, p := range readings {
			p.columns = []string{name}
			if len(p.keys.Parts()) == 1 && (t.indexed(p.columns) || thorough && t.small) {
				add(to, p)
			}
		}
	}
	named := only(t.columnNames(), g.namesColumn)
	indexed := each(t.indexes, func(i catalog.Index) string { return i.Columns[0] })
	for _, name := range slices.Concat(only(echoes, func(name string) bool { return t.indexed([]string{name}) }), named, indexed) {
		single(&likely, []placement{whole}, name)
	}
	for _, i := range t.indexes {
		for n := len(i.Columns); n > 1 && whole.family == ""; n-- {
			for _, p := range spreads(g.template, i.Columns[:n], idsOf(specimens)) {
				add(&likely, p)
			}
		}
	}
	for _, name := range slices.Concat(echoes, named, indexed, t.columnNames()) {
		single(&others, append(g.families(), whole), name)
	}
	return likely, others
}

// needsMore reports whether the columns are only part of a unique index, and a row has a word of the key's fixed text in another
// of its columns. That word is then a part too, as "acme" is in "price:acme:<id>".
func (m match) needsMore(g *group) bool {
	fixed, rows := strings.Split(g.name, ":"), slices.Concat(m.rows...)
	isFixed := func(name string) bool {
		return slices.ContainsFunc(rows, func(row object) bool { return row[name].String() != "" && slices.Contains(fixed, row[name].String()) })
	}
	return !m.table.isUnique(m.columns) && slices.ContainsFunc(m.table.indexes, func(i catalog.Index) bool {
		return i.Unique && slices.Contains(i.Columns, m.columns[0]) && slices.ContainsFunc(without(i.Columns, m.columns), isFixed)
	})
}

// withFreeTenant returns a family if a number in the key's fixed text is every row's value in a column such as tenant_id.
// The sample then has the keys of only one tenant, and those of the others must be followed too.
func (m match) withFreeTenant() placement {
	if m.family != "" || m.keys.Composite() {
		return m.placement
	}
	rows, prefix := slices.Concat(m.rows...), escapeStars(m.keys.Prefix())
	for _, name := range without(m.table.columnNames(), m.columns) {
		tenant := rows[0][name].Raw
		before, after, found := strings.Cut(prefix, ":"+tenant+":")
		varies := slices.ContainsFunc(rows, func(row object) bool { return row[name].Raw != tenant })
		if found && before != "" && !varies && isReference(name) {
			family := before + ":*:" + after + escapeStars(m.keys.String())[len(prefix):]
			return placement{keys: anyID, columns: m.columns, format: m.format, family: family}
		}
	}
	return m.placement
}

// echoes returns the columns whose members repeat the key's id in most entries.
func (t *table) echoes(specimens []*specimen) []string {
	return only(t.columnNames(), func(name string) bool {
		return most(specimens, func(s *specimen) bool {
			return slices.ContainsFunc(s.leaves, func(l leaf) bool { return l.value.String() == s.id && t.column(l.member) == t.named(name) })
		})
	})
}

// spreads returns the ways in which most of the ids could be made of some columns.
func spreads(keys keyspace.Template, columns, ids []string) (all []placement) {
	if len(only(columns, plainName.MatchString)) < len(columns) {
		return nil
	}
	for _, order := range orders(columns) {
		if len(keys.Parts()) == len(columns) {
			all = append(all, placement{keys: keys, columns: order})
		}
		for _, separator := range separators {
			p, ok := spread(keys, order, separator)
			if ok && !keys.Composite() && most(ids, func(id string) bool { return strings.Count(id, separator) >= len(columns)-1 }) {
				all = append(all, p)
			}
		}
	}
	return all
}

// orders returns every order of a few columns, and only their own order for more.
func orders(columns []string) (all [][]string) {
	if len(columns) == 1 || len(columns) > 3 {
		return [][]string{columns}
	}
	for i, first := range columns {
		for _, rest := range orders(slices.Concat(columns[:i], columns[i+1:])) {
			all = append(all, append([]string{first}, rest...))
		}
	}
	return all
}

// couldHold reports whether the types of a placement's columns allow an id.
func (t *table) couldHold(p placement, id string) bool {
	parts, ok := p.keys.Split(id)
	for i, part := range parts {
		switch c := t.named(p.columns[i]); c.Type {
		case source.Integer, source.Decimal:
			ok = ok && keyspace.IsInteger(part)
		case source.Text, source.Date:
			ok = ok && !c.isChoice()
		default:
			return false
		}
	}
	return ok
}
