package keyspace

import (
	"math"
	"slices"
	"strings"
)

// Overlap returns a key that both templates claim, if there is one.
//
// Templates of several parts nearly always share some odd key: "t:<tenant>:user:<id>" and
// "t:<tenant>:order:<id>" both claim "t:a:user:1:order:2". For those only an ordinary key counts,
// and Set.Separate leaves the odd ones to neither.
func (t Template) Overlap(u Template) (string, bool) {
	if !t.Composite() && !u.Composite() {
		return t.sharedKey(u)
	}
	for _, key := range []string{t.Example(), u.Example()} {
		_, inT := t.ID(key)
		_, inU := u.ID(key)
		if inT && inU {
			return key, true
		}
	}
	return "", false
}

// Example returns a key of the template.
func (t Template) Example() string {
	parts := slices.Repeat([]string{"1"}, len(t.names))
	for i, separator := range t.separators {
		if separator[0] == '1' { // the part could be taken for its separator
			parts[i] = "2"
		}
	}
	id, _ := t.Join(parts...)
	return t.Key(id)
}

// widened returns a template of one part at most, which claims every key that t does.
func (t Template) widened() Template {
	if !t.Composite() {
		return t
	}
	return Template{prefix: t.prefix, suffix: t.suffix}
}

// Separate sees that no key is an entry of one keyspace and an entry or a lock of another, where their
// templates have no Overlap.
func (s Set) Separate() {
	for _, k := range s {
		for _, other := range s {
			if k == other || !k.Keys.Composite() && !other.Keys.Composite() {
				continue
			}
			for _, rival := range []Template{other.Keys, other.Locks()} {
				if _, shared := k.Keys.widened().sharedKey(rival.widened()); shared {
					k.rivals = append(k.rivals, rival)
				}
			}
		}
	}
}

// sharedKey is Overlap for templates of one part at most.
func (t Template) sharedKey(u Template) (string, bool) {
	// Such a key starts with both prefixes and ends with both suffixes, which may share bytes.
	prefix, startAlike := longer(t.prefix, u.prefix, strings.HasPrefix)
	suffix, endAlike := longer(t.suffix, u.suffix, strings.HasSuffix)
	if !startAlike || !endAlike {
		return "", false
	}
	tLeast, tMost := t.lengths()
	uLeast, uMost := u.lengths()
	apart := len(prefix) + 1 + len(suffix)
	for length := min(apart, tMost, uMost); length >= max(len(prefix), tLeast, uLeast); length-- {
		var key string
		if length == apart {
			key = prefix + "1" + suffix
		} else {
			key = prefix + suffix[len(prefix)+len(suffix)-length:]
		}
		_, inT := t.ID(key)
		_, inU := u.ID(key)
		if inT && inU {
			return key, true
		}
	}
	return "", false
}

// longer returns the longer of two texts, and whether it has the other.
func longer(a, b string, has func(text, part string) bool) (string, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	return a, has(a, b)
}

// lengths returns the bounds on the length of the keys that the template claims.
func (t Template) lengths() (least, most int) {
	const longestInteger = len("-9223372036854775808")
	fixed := len(t.prefix) + len(t.suffix)
	switch {
	case t.single:
		return fixed, fixed
	case t.integers:
		return fixed + 1, fixed + longestInteger
	default:
		return fixed + 1, math.MaxInt
	}
}
