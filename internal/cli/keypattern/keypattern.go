// Package keypattern groups key names into patterns such as "product:<id>". It guesses from the
// names alone, in time and memory that grow no faster than their number.
package keypattern

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Pattern is a group of keys that differ only in their parts.
type Pattern struct {
	// Literals is the text before each part and after the last, so a pattern with no part has one.
	// It is users' text: it may be binary, or look like a part's mark itself.
	Literals []string
	Keys     []string // sorted
}

// Parts returns the number of places in which the keys vary.
func (p Pattern) Parts() int { return len(p.Literals) - 1 }

// String marks one part as <id>, and several as <a>, <b> and so on. It escapes nothing.
func (p Pattern) String() string {
	if p.Parts() == 1 {
		return p.Literals[0] + "<id>" + p.Literals[1]
	}
	var text strings.Builder
	for i, literal := range p.Literals {
		if i > 0 {
			fmt.Fprintf(&text, "<%c>", 'a'+i-1)
		}
		text.WriteString(literal)
	}
	return text.String()
}

// Group puts each key in one pattern, and returns those with the most keys first. The order of the keys and
// any repeats make no difference. A key can also fit a wider pattern than its own, as "user:all" fits "user:<id>".
func Group(keys []string) []Pattern {
	var names []*name
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		names = append(names, &name{key: key})
	}
	found := map[string]*Pattern{}
	divide(names, 0, func(group []*name) {
		dropConstantWords(group)
		literals := group[0].literals()
		id := fmt.Sprintf("%q", literals)
		if found[id] == nil {
			found[id] = &Pattern{Literals: literals}
		}
		for _, n := range group {
			found[id].Keys = append(found[id].Keys, n.key)
		}
	})
	patterns := make([]Pattern, 0, len(found))
	for p := range maps.Values(found) {
		slices.Sort(p.Keys)
		patterns = append(patterns, *p)
	}
	slices.SortFunc(patterns, func(a, b Pattern) int {
		return cmp.Or(cmp.Compare(len(b.Keys), len(a.Keys)), cmp.Compare(a.Keys[0], b.Keys[0]))
	})
	return patterns
}

const (
	// So many different words in one place, each in at most rareKeys keys, are values and not names.
	manyWords = 12
	rareKeys  = 8
	// No app has so many names in one place. Only this many words make the start of a key a part.
	countlessWords = 100
	// A number that is the same in so many keys is a version or the like.
	constantKeys = 4
)

// divide takes names that agree so far, reads one more segment of each, and divides them by it. It hands each
// group that agrees to the end to done.
func divide(names []*name, depth int, done func([]*name)) {
	for _, n := range names {
		n.advance(depth)
	}
	markTokens(names)
	markWords(names, depth)
	for _, group := range groupBy(names, (*name).shape) {
		if len(group) >= constantKeys {
			dropConstants(group, func(p part) bool { return p.start >= group[0].start && !p.word })
		}
		if group[0].separator == "" {
			done(group)
		} else {
			divide(group, depth+1, done)
		}
	}
}

// markTokens makes a part of each word that is exactly as long as many tokens in its place. By chance, a few
// tokens have too few digits to be known for what they are.
func markTokens(names []*name) {
	tokens := map[int]int{} // by length
	for _, n := range names {
		if isToken(n.segment()) {
			tokens[len(n.segment())]++
		}
	}
	for _, n := range names {
		if n.isWord() && tokens[len(n.segment())] >= manyWords {
			n.markFrom(n.start)
		}
	}
}

// markWords makes a part of each segment that is one of many words, such as slugs or user names.
func markWords(names []*name, depth int) {
	shapes := groupBy(names, (*name).shape)
	var rare []*name
	words := 0
	for _, group := range shapes {
		if len(group) <= rareKeys || len(shapes) >= countlessWords && len(group) < len(names)/50 && group[0].isWord() {
			rare = append(rare, group...)
			words++
		}
	}
	if words < manyWords {
		return
	}
	// Many apps join the name to the value within one segment, as in "user_alice".
	prefixes := commonPrefixes(rare)
	for _, n := range rare {
		prefix := firstWord(n.segment())
		if common, ok := prefixes[prefix]; ok {
			n.markFrom(n.start + common)
		} else if len(prefixes) == 0 && n.segment() != "" && (depth > 0 || words >= countlessWords) {
			n.markFrom(n.start)
		}
	}
}

// commonPrefixes returns the first words that begin most of the segments, each with the length of the text that
// its segments share. Slugs also share first words, so before a hyphen or a dot only a single word counts.
func commonPrefixes(names []*name) map[string]int {
	prefixes, covered := map[string]int{}, 0
	for word, group := range groupBy(names, func(n *name) string { return firstWord(n.segment()) }) {
		isName := strings.HasSuffix(word, "_") || strings.HasSuffix(word, "/") || len(group) >= len(names)*4/5
		if word == "" || !isName || len(group) < manyWords {
			continue
		}
		common := group[0].segment()
		for _, n := range group {
			for common != "" && (!strings.HasPrefix(n.segment(), common) || common == n.segment() || !isJoiner(common[len(common)-1])) {
				common = common[:len(common)-1]
			}
		}
		prefixes[word] = len(common)
		covered += len(group)
	}
	if covered < len(names)/2 {
		return nil
	}
	return prefixes
}

// dropConstantWords takes back the guess that a word is a value, where only one word turned out to fit.
func dropConstantWords(group []*name) {
	dropConstants(group, func(p part) bool { return p.word })
}

// dropConstants makes literal each eligible part that has the same text throughout a group.
func dropConstants(group []*name, eligible func(part) bool) {
	first := group[0]
	for i, p := range slices.Backward(first.parts) {
		differs := func(n *name) bool { return n.text(n.parts[i]) != first.text(p) }
		if !eligible(p) || slices.ContainsFunc(group, differs) {
			continue
		}
		for _, n := range group {
			n.parts = slices.Delete(n.parts, i, i+1)
		}
	}
}

func groupBy(names []*name, by func(*name) string) map[string][]*name {
	groups := map[string][]*name{}
	for _, n := range names {
		id := by(n)
		groups[id] = append(groups[id], n)
	}
	return groups
}
