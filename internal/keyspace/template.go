package keyspace

import (
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
)

// MaxKeyBytes is the longest key that Stoker handles.
const MaxKeyBytes = 1024

const idMark = "<id>"

// Template maps ids to cache keys and back. The id of a key with several parts is all the text from its
// first part to its last, as "7:red" in "price:7:red".
type Template struct {
	prefix, suffix string
	names          []string // of the parts
	separators     []string // the text between each part and the next
	single         bool
	integers       bool
	family         *family   // nil unless a star stands for any text
	hash           *Template // nil unless the entries are fields of its keys
}

var errOwnKeys = problem.New("it can match Stoker's own keys under %q; give it another prefix", Namespace)

// ParseTemplate reads a key pattern such as "product:<id>" or "price:<tenant>:<sku>". A pattern with no part
// names a single key, whose id is "". With integers set, the template claims only parts that pass IsInteger.
func ParseTemplate(pattern string, integers bool) (Template, error) {
	t, err := parseTemplate(pattern, integers)
	if t.single && strings.Contains(pattern, "*") {
		return t, problem.New(`"*" would be taken literally; mark the id's place with <id>`)
	}
	return t, err
}

func parseTemplate(pattern string, integers bool) (Template, error) {
	switch {
	case pattern == "":
		return Template{}, problem.New(`it is empty; write it like "product:<id>"`)
	case len(pattern) > MaxKeyBytes:
		return Template{}, problem.New("it is longer than %d bytes; shorten it", MaxKeyBytes)
	case strings.TrimSpace(pattern) != pattern:
		return Template{}, problem.New("it starts or ends with white space; remove that")
	}
	texts, names := cutAtMarks(pattern)
	t := Template{prefix: texts[0], names: names, single: names == nil, integers: integers && names != nil}
	if t.single {
		for _, mark := range []string{"{id}", "{}", "<id", "id>", "%s", "%d", "$id"} {
			if strings.Contains(strings.ToLower(pattern), mark) {
				return t, problem.New("%q would be taken literally; mark the id's place with <id>", mark)
			}
		}
	} else {
		t.separators, t.suffix = texts[1:len(names)], texts[len(names)]
	}
	if err := t.checkParts(); err != nil {
		return t, err
	}
	if _, clash := t.widened().Overlap(Template{prefix: Namespace}); clash {
		return t, errOwnKeys
	}
	return t, nil
}

// String returns the pattern as it was written, less any \ before a star.
func (t Template) String() string { return t.Key(t.marks()) }

// Single reports whether the template has no id, and so names one key or one family.
func (t Template) Single() bool { return t.single }

// Integers reports whether the template claims whole-number parts only.
func (t Template) Integers() bool { return t.integers }

// Prefix returns the text that every key of the template starts with.
func (t Template) Prefix() string {
	if t.hash != nil {
		return t.hash.prefix
	}
	if t.family != nil {
		return t.family.runs[0][0]
	}
	return t.prefix
}

// Key returns the key of an id, or the name of its family.
func (t Template) Key(id string) string {
	if t.single {
		return t.prefix
	}
	return t.prefix + id + t.suffix
}

// AppendKey is Key without the allocation.
func (t Template) AppendKey(dst, id []byte) []byte {
	return append(append(append(dst, t.prefix...), id...), t.suffix...)
}

// ID returns the id in a key, and whether the template claims the key.
func (t Template) ID(key string) (string, bool) {
	if t.family != nil {
		return t.memberID(key)
	}
	if t.single {
		return "", key == t.prefix
	}
	rest, ok := strings.CutPrefix(key, t.prefix)
	if !ok {
		return "", false
	}
	id, ok := strings.CutSuffix(rest, t.suffix)
	if !ok || !t.eachPart(id, func(part string) bool { return !t.integers || IsInteger(part) }) {
		return "", false
	}
	return id, true
}

// IsInteger reports whether id is the one way to write some signed or unsigned 64-bit integer.
// MySQL would also take "007", "7abc" and "+7" for 7; those are other keys.
func IsInteger(id string) bool {
	digits, negative := strings.CutPrefix(id, "-")
	if digits == "" || digits[0] == '0' && id != "0" {
		return false
	}
	n, err := strconv.ParseUint(digits, 10, 64)
	return err == nil && (!negative || n <= 1<<63)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Glob returns a SCAN pattern that matches every key under any of the prefixes.
func Glob(prefixes ...string) string {
	var common string
	for i, p := range prefixes {
		if i == 0 {
			common = p
		}
		for !strings.HasPrefix(p, common) {
			common = common[:len(common)-1]
		}
	}
	return globEscaper.Replace(common) + "*"
}
