package keyspace

import (
	"regexp"
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
)

// MaxMemberBytes is MaxKeyBytes for a family, whose keys may spell out a whole search form or list of ids.
const MaxMemberBytes = 1<<16 - 1

// family is what a pattern with stars adds to its Template. Each id then has many keys, its members. The Template's own
// texts keep the stars, so that its Key is a name for all of them, as "product:7:*".
type family struct {
	runs []run          // the pattern, cut at its stars
	fits *regexp.Regexp // any member, with a group for each part
}

// run is a stretch of a pattern with no star: the text before each of its parts, and after the last.
type run []string

// ParsePattern is ParseTemplate for a pattern in which * is any text, and \* a star.
func ParsePattern(pattern string, integers bool) (Template, error) {
	pieces := cutAtStars(pattern)
	t, err := parseTemplate(strings.Join(pieces, "*"), integers)
	if len(pieces) == 1 || err != nil && pieces[0] != "" {
		return t, err
	}
	if pieces[0] == "" {
		return t, problem.New("it starts with *, and so would fit every key; start it with the text that the family's keys start with")
	}
	part := `(.+?)`
	if t.integers {
		part = `(-?\d+)`
	}
	f := &family{}
	expressions := make([]string, len(pieces))
	for i, piece := range pieces {
		texts, names := cutAtMarks(piece)
		afterStar, beforeStar := i > 0 && texts[0] == "", i < len(pieces)-1 && texts[len(names)] == ""
		if names != nil && (afterStar || beforeStar) {
			return t, problem.New(`nothing separates a part from *, so the keys of id 7 would include those of 70; add the text between them, as in "product:<id>:*"`)
		}
		f.runs = append(f.runs, texts)
		quoted := make([]string, len(texts))
		for n, text := range texts {
			quoted[n] = regexp.QuoteMeta(text)
		}
		expressions[i] = strings.Join(quoted, part)
	}
	t.family = f
	if f.fits, err = regexp.Compile(`(?s)^` + strings.Join(expressions, `.*`) + `$`); err != nil {
		return t, problem.New("it is not valid UTF-8; retype it")
	}
	if strings.HasPrefix(t.Prefix(), Namespace) || strings.HasPrefix(Namespace, t.Prefix()) {
		return t, errOwnKeys
	}
	return t, nil
}

func cutAtStars(pattern string) []string {
	var pieces []string
	for _, piece := range strings.Split(pattern, "*") {
		if last := len(pieces) - 1; last >= 0 && strings.HasSuffix(pieces[last], `\`) {
			pieces[last] = strings.TrimSuffix(pieces[last], `\`) + "*" + piece
		} else {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// Family reports whether the pattern has a star that stands for any text.
func (t Template) Family() bool { return t.family != nil }

func (t Template) longestKey() int {
	if t.Family() {
		return MaxMemberBytes
	}
	return MaxKeyBytes
}

// Literal returns the template in which each star is just a star. For a family, its keys are the names that Key returns.
func (t Template) Literal() Template {
	t.family = nil
	return t
}

// memberID is ID for a family. Of the ids that a key could belong to, it returns one of the shortest.
func (t Template) memberID(key string) (string, bool) {
	if !strings.HasPrefix(key, t.Prefix()) {
		return "", false
	}
	found := t.family.fits.FindStringSubmatch(key)
	if found == nil {
		return "", false
	}
	id, _ := t.Join(found[1:]...)
	return id, true
}

// Members returns a test of whether a key that fits the pattern belongs to an id, however the key spells it.
// One may belong to several: "tag:a:b:en" fits "tag:<id>:*" for both "a" and "a:b".
func (t Template) Members(id string) func(key string) bool {
	if t.single {
		return func(string) bool { return true }
	}
	if t.family == nil {
		stem := t.Stem(id)
		return func(key string) bool { return t.Stems(key)[0] == stem }
	}
	parts, _ := t.Split(id)
	exact := t.filledRuns(parts)
	for i, part := range parts {
		parts[i] = unpadded(part)
	}
	folded := t.filledRuns(parts)
	for i, piece := range folded {
		folded[i] = foldText(piece)
	}
	return func(key string) bool { return hasInOrder(key, exact) || hasInOrder(foldText(key), folded) }
}

// filledRuns returns the text of each of a family's runs, with an id's parts in their places.
func (t Template) filledRuns(parts []string) []string {
	filled := make([]string, len(t.family.runs))
	for i, texts := range t.family.runs {
		filled[i] = texts[0]
		for n := 1; n < len(texts) && len(parts) > 0; n++ {
			filled[i], parts = filled[i]+parts[0]+texts[n], parts[1:]
		}
	}
	return filled
}

// hasInOrder reports whether a text is some pieces, with any text between each and the next.
func hasInOrder(text string, pieces []string) bool {
	text, ok := strings.CutPrefix(text, pieces[0])
	for i := 1; ok && i < len(pieces)-1; i++ {
		_, text, ok = strings.Cut(text, pieces[i])
	}
	return ok && strings.HasSuffix(text, pieces[len(pieces)-1])
}

// Stem returns what an index can file the members of an id under. The Stems of each member include it, and other
// ids rarely share it.
func (t Template) Stem(id string) string {
	if t.family == nil {
		return t.Fold(id)
	}
	for i, texts := range t.family.runs {
		if len(texts) > 1 {
			parts, _ := t.Split(id)
			stem, _ := texts.stem(t.filledRuns(parts)[i])
			return stem
		}
	}
	return ""
}

// Stems returns the Stem of each id that a key may belong to. There are several only if a star stands before the first part.
func (t Template) Stems(key string) (stems []string) {
	if t.family == nil {
		id, _ := t.ID(key)
		return []string{t.Stem(id)}
	}
	for i, texts := range t.family.runs {
		if len(texts) == 1 {
			continue
		}
		for start := 0; start < len(key) && (start == 0 || i > 0); start++ {
			end := min(start+MaxKeyBytes, len(key)) // or the work would grow with the square of a long key's length
			if stem, ok := texts.stem(key[start:end]); ok {
				stems = append(stems, stem)
			}
		}
		return stems
	}
	return []string{""}
}

// stem reads the run's parts from the start of a text. It ends each where the text after it first stands, which is
// the same place in every member, even if the part itself has that text.
func (r run) stem(text string) (stem string, ok bool) {
	text, ok = strings.CutPrefix(text, r[0])
	for i := 1; ok && i < len(r); i++ {
		part := text
		if r[i] != "" {
			part, text, ok = strings.Cut(text, r[i])
		}
		stem += foldText(unpadded(part)) + "\x00"
	}
	return stem, ok
}
