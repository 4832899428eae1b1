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
func (w wrapper) round(json string) string {
	if w == "" {
		return json
	}
	before, after, _ := strings.Cut(string(w), hole)
	return "CONCAT(" + literal(before) + ", " + json + ", " + literal(after) + ")"
}

func (w wrapper) isClass() bool { return strings.HasPrefix(string(w), `["`) }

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

const goZeroTime = `"0001-01-01T00:00:00Z"`

// goZeros has the value member of each Null type in Go's database/sql, and what it holds for NULL.
var goZeros = map[string]string{
	"String": `""`, "Int64": "0", "Int32": "0", "Int16": "0", "Byte": "0", "Float64": "0", "Bool": "false", "Time": goZeroTime,
	"V": "", // of the generic type, so it depends on the column
}

// cutGoNull opens a value such as {"String":"","Valid":false}. It also returns the name of the value's member.
func cutGoNull(v gjson.Result) (inner gjson.Result, w wrapper, name string) {
	members := v.Map()
	if len(members) != 2 || !members["Valid"].IsBool() {
		return v, "", ""
	}
	for name := range goZeros {
		if members[name].Exists() {
			if members["Valid"].Bool() {
				inner = members[name]
			}
			return inner, wrapper(`{"` + name + `":` + hole + `,"Valid":true}`), name
		}
	}
	return v, "", ""
}

// box is what is round one member's value in every entry.
type box struct {
	wrapper wrapper
	goName  string // the value's member, in one of Go's Null types
}

// zero returns what one of Go's Null types holds for NULL, and so shows the type of a value that was never seen.
func (b box) zero(f *field) string {
	switch {
	case b.goName != "V":
		return goZeros[b.goName]
	case f.boolean:
		return "false"
	case f.isTime() && !f.asText:
		return goZeroTime
	case f.Type == source.Text || f.asText:
		return `""`
	default:
		return "0"
	}
}

// openMembers replaces each member that is in a box with what the box holds, and returns the boxes.
func (d *draft) openMembers(pairs []pair) map[string]box {
	boxes := map[string]box{}
	for _, m := range membersOf(pairs) {
		c := d.column(m.name)
		if c != nil && follows(m, c, pairs) { // the column holds such JSON itself
			continue
		}
		seen, values := votes[wrapper]{}, 0
		var b box
		for _, v := range only(m.values, func(v gjson.Result) bool { return v.Type != gjson.Null }) {
			_, opened := openBox(v)
			seen[opened.wrapper]++
			values++
			if opened.wrapper == seen.winner() {
				b = opened
			}
		}
		if b.wrapper == "" {
			continue
		}
		if len(seen) > 1 {
			d.unsure("query", "%d of %d values of %.64q have the class or type that is drafted", seen[b.wrapper], values, m.name)
		}
		boxes[m.name] = b
		for _, p := range pairs {
			if v, there := p.member[m.name]; there {
				p.member[m.name], _ = openBox(v)
			}
		}
	}
	return boxes
}

func openBox(v gjson.Result) (gjson.Result, box) {
	if inner, w := cutClass(v); w != "" {
		return inner, box{wrapper: w}
	}
	inner, w, name := cutGoNull(v)
	return inner, box{w, name}
}

// cutResponse opens an object such as {"code":200,"data":{…}}, of which one member holds the rows. The others
// may not be times, which would stand still.
func (d *draft) cutResponse(v gjson.Result) (gjson.Result, wrapper) {
	if !v.IsObject() || d.namesColumns(v) {
		return v, ""
	}
	var inner gjson.Result
	var members []string
	constant := true
	v.ForEach(func(name, value gjson.Result) bool {
		opened, _ := cutClass(value)
		if !inner.Exists() && d.namesColumns(opened) {
			inner, value.Raw = value, hole
		} else {
			constant = constant && value.Type != gjson.JSON && expiryStyle(value) == ""
		}
		members = append(members, name.Raw+":"+value.Raw)
		return true
	})
	w := wrapper("{" + strings.Join(members, ",") + "}")
	if !inner.Exists() || !constant || len(w) > longestConstant {
		return v, ""
	}
	return inner, w
}

// openValues takes from the specimens the wrappers that are round their whole values, and keeps them in d.outer.
func (d *draft) openValues(specimens []*specimen) {
	values := each(specimens, func(s *specimen) *gjson.Result { return &s.value })
	class := d.openClasses(values)

	var response wrapper
	opened, seen := make([]gjson.Result, len(values)), votes[wrapper]{}
	for i, v := range values {
		opened[i], response = d.cutResponse(*v)
		seen[response]++
	}
	hasConstants := len(gjson.Parse(strings.Replace(string(response), hole, "0", 1)).Map()) > 1
	if len(seen) > 1 || hasConstants && len(values) == 1 { // one entry does not show what is constant
		response = ""
	}
	if response == "" {
		d.outer = class
		return
	}
	if hasConstants {
		d.unsure("query", "the members round the row are alike in every sampled entry, and are drafted as constants")
	}
	for i, v := range values {
		*v = opened[i]
	}
	d.outer = nest(class, response, d.openClasses(values))
}

// openClasses takes the class from values, if most have one, and returns the commonest.
func (d *draft) openClasses(values []*gjson.Result) wrapper {
	seen := votes[wrapper]{}
	for _, v := range values {
		_, w := cutClass(*v)
		seen[w]++
	}
	if seen.winner() == "" {
		return ""
	}
	if len(seen) > 1 {
		d.unsure("query", "%d of %d values have the Java class that is drafted. If it depends on the row, choose it with CASE", seen[seen.winner()], len(values))
	}
	for _, v := range values {
		*v, _ = cutClass(*v)
	}
	return seen.winner()
}

// nest returns some wrappers as one, the first outermost.
func nest(wrappers ...wrapper) wrapper {
	all := hole
	for _, w := range slices.DeleteFunc(wrappers, func(w wrapper) bool { return w == "" }) {
		all = strings.Replace(all, hole, string(w), 1)
	}
	return wrapper(all)
}
