package infer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/source"
)

// wrapper is the constant JSON that a serializer puts round a value, with a hole for the value. "" is none.
type wrapper string

// hole cannot be mistaken, since JSON has no such byte.
const hole = "\x00"

// round returns the SQL that puts the wrapper round some JSON.
func (d *draft) round(w wrapper, json string) string {
	if w == "" {
		return json
	}
	before, after, _ := strings.Cut(string(w), hole)
	return d.sql.concat(d.sql.literal(before), json, d.sql.literal(after))
}

var className = regexp.MustCompile(`^(\[L)?([a-z_][\w$]*\.)+[A-Z][\w$]*;?$`)

// cutClass opens a value such as ["java.util.Date",1893456000000], as Jackson's default typing writes it.
func cutClass(v gjson.Result) (gjson.Result, wrapper) {
	if !v.IsArray() {
		return v, ""
	}
	items := v.Array()
	if len(items) != 2 || len(items[0].Str) > longestConstant || !className.MatchString(items[0].Str) {
		return v, ""
	}
	return items[1], wrapper(`["` + items[0].Str + `",` + hole + "]")
}

// openMembers takes the class from each member that has one, and returns the commonest of each.
func (d *draft) openMembers(pairs []pair) map[string]wrapper {
	classes := map[string]wrapper{}
	for _, m := range membersOf(pairs) {
		if c := d.column(m.name); c != nil && follows(m, c, pairs) { // the column holds such JSON itself
			continue
		}
		if classes[m.name] = d.commonestClass(m.values); classes[m.name] == "" {
			continue
		}
		for _, p := range pairs {
			if v, there := p.member[m.name]; there {
				p.member[m.name], _ = cutClass(v)
			}
		}
	}
	return classes
}

func (d *draft) commonestClass(values []gjson.Result) wrapper {
	seen := votes[wrapper]{}
	values = only(values, func(v gjson.Result) bool { return v.Type != gjson.Null })
	for _, v := range values {
		_, w := cutClass(v)
		seen[w]++
	}
	if len(seen) > 1 && seen.winner() != "" {
		d.unsure("query", "%d of %d values have the Java class that is drafted. If it depends on the row, choose it with CASE", seen[seen.winner()], len(values))
	}
	return seen.winner()
}

// doubtClasses names the fields that Jackson would write with a class, and for which no entry shows one.
func (d *draft) doubtClasses(fields []field, pairs []pair) {
	typed := d.outer != "" || d.format.Rows.HasConstant("@class") || slices.ContainsFunc(fields, func(f field) bool { return f.wrapper != "" })
	unseen := only(fields, func(f field) bool { return len(f.values(pairs)) == 0 && (f.Type == source.Decimal || f.isTime()) })
	if typed && len(unseen) > 0 {
		d.unsure("query", "no sampled entry has a value for %s, so whether the app writes it with a Java class is a guess", names(each(unseen, func(f field) string { return f.member })))
	}
}
