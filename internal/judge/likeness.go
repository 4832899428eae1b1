package judge

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/entries"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// Likeness is what the entries of a keyspace have in common, and what tells them from an app's other keys that
// happen to fit the pattern, as user:alice:cart and user:next_id fit user:<id>.
type Likeness struct {
	ID        IDKind `json:"id"`
	Structure string `json:"structure"`
	Expires   bool   `json:"expires"`
}

// IDKind is how an id is spelt. It is one of the constants, or else the separators in a text, as "::" for a:b:c.
type IDKind string

// The kinds of ids that have no separator.
const (
	integerID IDKind = "integer"
	uuidID    IDKind = "uuid" // with dashes
	textID    IDKind = "text"
)

// KindOf returns the kind of one of a keyspace's ids. That of several parts is the least definite of theirs.
func KindOf(ks *keyspace.Keyspace, id string) IDKind {
	parts, _ := ks.Keys.Split(id)
	kind := integerID
	for _, part := range parts {
		switch {
		case keyspace.IsInteger(part):
		case strings.ContainsAny(part, separators):
			return IDKind(strings.Map(onlySeparators, part))
		case len(part) != 36 || strings.Count(part, "-") != 4 || part[8] != '-' || part[23] != '-':
			kind = textID
		case kind == integerID:
			kind = uuidID
		}
	}
	return kind
}

// separators are what apps put between the parts of a key.
const separators = ":/|#"

func onlySeparators(r rune) rune {
	if strings.ContainsRune(separators, r) {
		return r
	}
	return -1
}

// IsOneWord reports whether such an id has no separator, and so is not likely the start of some longer key.
func (k IDKind) IsOneWord() bool { return k == textID || k.isGenerated() }

// isGenerated reports whether such ids are made by a machine, so that none is the name of a flag or a setting.
func (k IDKind) isGenerated() bool { return k == integerID || k == uuidID }

// The structures of entries that fit their keyspace.
const (
	rowStructure      = "row"
	envelopeStructure = "envelope"
)

// LikenessOf describes the entry at an id. One that stands for a missing row shows only how ids are spelt.
func (j Judge) LikenessOf(id string, e entries.Entry) Likeness {
	if j.saysAbsent(e) {
		return Likeness{ID: KindOf(j.ks, id)}
	}
	return Likeness{ID: KindOf(j.ks, id), Structure: j.structure(e), Expires: e.Expires()}
}

// Typical returns the likenesses of some entries that have rows. It leaves out those that are not in the keyspace's
// format, unless most are like them: one stray list must not make entries of all the app's lists.
func (j Judge) Typical(all []Observation) (typical []Likeness) {
	odd := map[string][]Likeness{} // by structure
	for _, o := range all {
		like := j.LikenessOf(o.Row.ID, o.Entry)
		if j.ks.Format.Storage != codec.AnyType && !j.Misfit(o.Entry, source.Row{}).Exists() {
			typical = append(typical, like)
			continue
		}
		typical, odd[like.Structure] = append(typical, Likeness{ID: like.ID}), append(odd[like.Structure], like)
	}
	for _, alike := range odd {
		if len(alike) > max(len(all)/2, 1) {
			typical = append(typical, alike...)
		}
	}
	return typical
}

func (j Judge) structure(e entries.Entry) string {
	var names []string
	j.eachMember(e.Value, func(name string, _ gjson.Result) { names = append(names, name) })
	switch {
	case e.Type != "" && e.Type != "string":
		return e.Type
	case e.Form == codec.Envelope && !j.Misfit(e, source.Row{}).Exists():
		return envelopeStructure
	case len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !j.isOurs(name) }):
		return rowStructure
	case len(names) > 0:
		slices.Sort(names) // which may be data, and so are not kept
		return fmt.Sprintf("members %08x", crc32.ChecksumIEEE([]byte(strings.Join(slices.Compact(names), ","))))
	case codec.IsNumber(e.Raw):
		return "number"
	case strings.HasPrefix(e.Raw, "{") || strings.HasPrefix(e.Raw, "["):
		return "document"
	default:
		return "text"
	}
}
