package keyspace

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// An app may build a key from what its user typed, or from a ZEROFILL column. MySQL finds the row "U5" for "u5", and the
// row 42 for "000042", and PostgreSQL pads a CHAR with spaces, so several keys can hold one row. They all have the same folded id.

// Fold returns an id with each part in lower case, with no trailing spaces, and with no zeros in front of one that is all digits.
func (t Template) Fold(id string) string {
	if !t.Composite() {
		return foldPart(id)
	}
	parts, whole := t.Split(id)
	for i, part := range parts {
		parts[i] = foldPart(part)
	}
	if folded, ok := t.Join(parts...); whole && ok {
		return folded
	}
	return id
}

func foldPart(part string) string {
	part = unpadded(part)
	switch {
	case strings.HasPrefix(part, "0") && strings.Trim(part, "0123456789") == "":
		return foldText(part)
	case utf8.ValidString(part):
		return strings.ToLower(part)
	default:
		return part
	}
}

// unpadded drops a part's trailing spaces, unless it has nothing else.
func unpadded(part string) string { return cmp.Or(strings.TrimRight(part, " "), part) }

// FoldKey returns the key of a key's folded id. It reports false if that is the key itself.
func (t Template) FoldKey(key string) (string, bool) {
	id, ok := t.ID(key)
	if folded := t.Fold(id); ok && folded != id {
		return t.Key(folded), true
	}
	return key, false
}

// WithFolded returns some keys, and then those that they fold to.
func (t Template) WithFolded(keys []string) []string {
	all := slices.Clip(keys)
	for _, key := range keys {
		if folded, differs := t.FoldKey(key); differs {
			all = append(all, folded)
		}
	}
	return all
}

// HasSpellings reports whether the keyspace's changes also go to the keys that spell their ids otherwise. A family's
// members are found however they are spelt.
func (k *Keyspace) HasSpellings() bool {
	keys := k.Keys
	return k.Follow != nil && !keys.single && !keys.integers && !keys.Family() && !keys.HasField()
}

// foldText puts a text in lower case, and drops the zeros in front of each number.
func foldText(text string) string {
	text = strings.ToLower(text)
	isDigit := func(i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }
	folded, inNumber := make([]byte, 0, len(text)), false
	for i := range len(text) {
		if inNumber || text[i] != '0' || !isDigit(i+1) {
			folded, inNumber = append(folded, text[i]), isDigit(i)
		}
	}
	return string(folded)
}
