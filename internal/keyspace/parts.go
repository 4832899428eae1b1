package keyspace

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
)

// maxParts is as many columns as an index can have.
const maxParts = 16

// partMark finds names in angle brackets. Its first choice takes up the generic types, as in
// "Cache<Product>", that some apps do put in their keys.
var partMark = regexp.MustCompile(`\w<[A-Z]\w*>|<([\pL_][\pL\pN_.-]*)>`)

// cutAtMarks returns the names of a pattern's parts, and the text before each and after the last.
func cutAtMarks(pattern string) (texts, names []string) {
	from := 0
	for _, at := range partMark.FindAllStringSubmatchIndex(pattern, -1) {
		if at[2] >= 0 {
			texts, names = append(texts, pattern[from:at[0]]), append(names, pattern[at[2]:at[3]])
			from = at[1]
		}
	}
	return append(texts, pattern[from:]), names
}

func (t Template) checkParts() error {
	if len(t.names) > maxParts {
		return problem.New("it has more than %d parts; join some with CONCAT in the query", maxParts)
	}
	for i, name := range t.names {
		switch {
		case strings.ContainsAny(name, ".-"):
			return problem.New("<%s> is not a plain column name; use letters, digits and _, and AS in the query", name)
		case slices.ContainsFunc(t.names[:i], func(earlier string) bool { return strings.EqualFold(earlier, name) }):
			return problem.New("it has <%s> twice; keep one", name)
		case i > 0 && t.separators[i-1] == "":
			return problem.New("nothing separates <%s> from <%s>, so a key could be read in two ways; make them one column with CONCAT in the query", t.names[i-1], name)
		}
	}
	return nil
}

// marks returns the pattern from its first part to its last.
func (t Template) marks() string {
	marks := make([]string, len(t.names))
	for i, name := range t.names {
		marks[i] = "<" + name + ">"
	}
	id, _ := t.Join(marks...)
	return id
}

// Parts returns the names of the parts, in order. The caller must not change them.
func (t Template) Parts() []string { return t.names }

// Composite reports whether keys have several parts.
func (t Template) Composite() bool { return len(t.names) > 1 }

// Split returns the parts of an id, and whether it has them all. Each ends where its separator first stands,
// so only the last may contain one. None is empty.
func (t Template) Split(id string) ([]string, bool) {
	if t.single {
		return nil, id == ""
	}
	parts := make([]string, 0, len(t.names))
	whole := t.eachPart(id, func(part string) bool {
		parts = append(parts, part)
		return true
	})
	return parts, whole
}

// eachPart reports whether an id has all its parts, and visit takes each.
func (t Template) eachPart(id string, visit func(part string) bool) bool {
	for _, separator := range t.separators {
		part, rest, found := strings.Cut(id, separator)
		if !found || part == "" || !visit(part) {
			return false
		}
		id = rest
	}
	return id != "" && visit(id)
}

// Join returns the id that has these parts. It reports false if Split would not give them back: the key of
// ("a:b", "c") is that of ("a", "b:c"), and belongs to the latter.
func (t Template) Join(parts ...string) (id string, ok bool) {
	if len(parts) != len(t.names) {
		return "", false
	}
	var joined strings.Builder
	for i, part := range parts {
		if i > 0 {
			joined.WriteString(t.separators[i-1])
		}
		joined.WriteString(part)
	}
	rest := parts
	return joined.String(), t.single || t.eachPart(joined.String(), func(part string) bool {
		same := part == rest[0]
		rest = rest[1:]
		return same
	})
}

// AppendPart is Join for one part at a time, without the allocations: it adds the part at an index, and the
// separator after it. It reports false if Split would not give the part back.
func (t Template) AppendPart(id []byte, index int, part []byte) ([]byte, bool) {
	start := len(id)
	id = append(id, part...)
	if index == len(t.separators) {
		return id, len(part) > 0
	}
	id = append(id, t.separators[index]...)
	separator := id[start+len(part):]
	return id, len(part) > 0 && bytes.Index(id[start:], separator) == len(part)
}
