package keyspace

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// Overlap returns a key that both templates claim, if there is one.
//
// Templates of several parts nearly always share some odd key: "t:<tenant>:user:<id>" and
// "t:<tenant>:order:<id>" both claim "t:a:user:1:order:2". For those only an ordinary key counts,
// and Set.Separate leaves the odd ones to neither. Only an ordinary key counts for a family, too.
func (t Template) Overlap(u Template) (string, bool) {
	if !t.Composite() && !u.Composite() && !t.Family() && !u.Family() {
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

// CompareSpecificity is positive if the template is more specific than another: it has more fixed text, or else fewer
// stars, takes only integers, or has more of its text in front.
func (t Template) CompareSpecificity(u Template) int {
	tText, tStars, tIntegers := t.specificity()
	uText, uStars, uIntegers := u.specificity()
	return cmp.Or(cmp.Compare(tText, uText), cmp.Compare(uStars, tStars), cmp.Compare(tIntegers, uIntegers), cmp.Compare(len(t.Prefix()), len(u.Prefix())))
}

func (t Template) specificity() (text, stars, integers int) {
	if t.family != nil {
		stars = len(t.family.runs) - 1
	}
	if t.integers {
		integers = 1
	}
	return len(t.prefix+t.suffix+strings.Join(t.separators, "")) - stars, stars, integers
}

// mayShare reports whether two templates can claim one key, however odd.
func (t Template) mayShare(u Template) bool {
	if t.Family() || u.Family() {
		_, startAlike := longer(t.Prefix(), u.Prefix(), strings.HasPrefix)
		return startAlike
	}
	_, shared := t.widened().sharedKey(u.widened())
	return shared
}

// Separate sees that no key is an entry of two keyspaces, or an entry and a lock. A key that fits several patterns is an
// entry of the most specific. The others may delete it too, unless its app might not cope with that.
func (s Set) Separate() {
	for _, k := range s {
		for _, other := range s {
			if k == other {
				continue
			}
			if locks := other.Locks(); other.HasLocks() && k.Keys.mayShare(locks) {
				k.rivals, k.spared = append(k.rivals, locks), append(k.spared, locks)
			}
			if !k.Keys.mayShare(other.Keys) {
				continue
			}
			_, overlap := k.Keys.Overlap(other.Keys)
			sharesOddKeys := !overlap && !k.Keys.Family() && !other.Keys.Family()
			if !sharesOddKeys && k.Keys.CompareSpecificity(other.Keys) > 0 {
				continue
			}
			k.rivals = append(k.rivals, other.Keys)
			if other.Logical || len(other.Counters) > 0 || other.MayHaveCounters() {
				k.spared = append(k.spared, other.Keys)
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
