package judge

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// What stands in place of a member's name when no one member is at fault.
const (
	wholeValue = "(whole value)"
	rowCount   = "(number of rows)"
	rowOrder   = "(order of rows)"
	nullMarker = "(null marker)"
)

// Bounds on the members that a Finding names, since it is stored in Redis and printed.
const (
	maxMembers   = 50
	maxNameBytes = 64
)

func isTime(t source.Type) bool      { return t == source.Date || t == source.DateTime }
func hasFraction(t source.Type) bool { return t == source.Decimal || t == source.Float }

// differences names the members in which a cached value is unlike the one that Stoker would write. It compares as
// readers would: by what the values mean, not by how they are spelt.
func (j Judge) differences(cached, ours string) []string {
	switch {
	case cached == ours:
		return nil
	case j.ks.Format.Storage == codec.Hash:
		return differing(j.spellHash(cached), j.spellHash(ours))
	case j.ks.Format.Storage == codec.Opaque:
		return []string{wholeValue}
	case j.ks.Format.Text:
		if hasFraction(j.types[""]) && plainNumber(cached) == plainNumber(ours) {
			return nil
		}
		return []string{wholeValue}
	}
	a, b := decode(cached), decode(ours)
	rowsA, okA := a.([]any)
	rowsB, okB := b.([]any)
	if j.ks.Shape != keyspace.Rows || !okA || !okB {
		return j.ofRow(a, b)
	}
	if len(rowsA) != len(rowsB) {
		return []string{rowCount}
	}
	var names []string
	for i := range rowsA {
		names = append(names, j.ofRow(rowsA[i], rowsB[i])...)
	}
	if len(names) > 0 && slices.Equal(j.unordered(rowsA), j.unordered(rowsB)) {
		return []string{rowOrder}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (j Judge) ofRow(a, b any) []string {
	rowA, okA := a.(map[string]any)
	rowB, okB := b.(map[string]any)
	switch {
	case okA && okB && j.ks.Shape != keyspace.Value:
		return differing(j.spellRow(rowA), j.spellRow(rowB))
	case spell(a, source.JSON) == spell(b, source.JSON):
		return nil
	case !okA || !okB:
		return []string{wholeValue}
	}
	// In a document, the names that the query does not have may be data.
	for _, row := range []map[string]any{rowA, rowB} {
		for name, v := range row {
			row[name] = spell(v, source.JSON)
		}
	}
	names := differing(rowA, rowB)
	if slices.ContainsFunc(names, func(name string) bool { return !j.isNamedByQuery(name) }) {
		return []string{wholeValue}
	}
	return names
}

// differing names the members that two spelt rows do not share.
func differing(rowA, rowB map[string]any) (names []string) {
	either := maps.Clone(rowA)
	maps.Copy(either, rowB)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if rowA[name] != rowB[name] && len(names) < maxMembers {
			names = append(names, shorten(name))
		}
	}
	return names
}

func shorten(name string) string { return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "") }

// spellRow replaces each member with its one spelling.
func (j Judge) spellRow(row map[string]any) map[string]any {
	spelt := make(map[string]any, len(row))
	for name, v := range row {
		if v != nil || !j.nullIsAbsent {
			spelt[name] = spell(v, j.types[name])
		}
	}
	return spelt
}

// spellHash is spellRow for the fields of a hash, which are all text.
func (j Judge) spellHash(value string) map[string]any {
	spelt := map[string]any{}
	for name, text := range codec.Fields(value) {
		switch t := j.types[name]; {
		case hasFraction(t):
			text = plainNumber(text)
		case (t == source.JSON || isTime(t) && strings.HasPrefix(text, "[")) && json.Valid([]byte(text)):
			text = spell(decode(text), t)
		case isTime(t):
			text = plainTime(text)
		}
		spelt[name] = text
	}
	return spelt
}

func (j Judge) unordered(rows []any) []string {
	spelt := make([]string, len(rows))
	for i, v := range rows {
		row, _ := v.(map[string]any)
		spelt[i] = spell(j.spellRow(row), source.JSON)
	}
	slices.Sort(spelt)
	return spelt
}

func decode(text string) (v any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&v) // both sides are valid JSON
	return v
}

// spell writes a column's value in the one way that all its equals share. Styles stay apart: a reader
// of numbers cannot take text, nor one of local times an offset.
func spell(v any, t source.Type) string {
	text, isText := v.(string)
	items, _ := v.([]any)
	switch {
	case t == source.JSON:
		v = withPlainTimes(v)
	case t == source.Decimal && isText:
		v = plainNumber(text)
	case isTime(t) && isText:
		v = plainTime(text)
	case isTime(t): // Jackson leaves out seconds and nanoseconds that are zero
		for len(items) > 5 && items[len(items)-1] == json.Number("0") {
			items = items[:len(items)-1]
			v = items
		}
	}
	return string(appendSpelt(nil, v))
}

// withPlainTimes respells the times in a document. A query that builds JSON cannot write a fraction of a
// second in each serializer's way, and a document has no columns to say where its times are.
func withPlainTimes(v any) any {
	switch v := v.(type) {
	case map[string]any:
		plain := make(map[string]any, len(v))
		for name, member := range v {
			plain[name] = withPlainTimes(member)
		}
		return plain
	case []any:
		plain := make([]any, len(v))
		for i, item := range v {
			plain[i] = withPlainTimes(item)
		}
		return plain
	case string:
		return plainTime(v)
	default:
		return v
	}
}

func appendSpelt(dst []byte, v any) []byte {
	switch v := v.(type) {
	case map[string]any:
		dst = append(dst, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			dst = append(appendSpelt(strconv.AppendQuote(dst, name), v[name]), ',')
		}
		return append(dst, '}')
	case []any:
		dst = append(dst, '[')
		for _, item := range withSortedSet(v) {
			dst = append(appendSpelt(dst, item), ',')
		}
		return append(dst, ']')
	case json.RawMessage: // it is spelt already
		return append(dst, v...)
	case json.Number:
		return append(dst, plainNumber(string(v))...)
	case string:
		return strconv.AppendQuote(dst, v)
	case bool:
		return strconv.AppendBool(dst, v)
	default:
		return append(dst, "null"...)
	}
}

// unorderedSets are the Java classes whose order is only that of their hashes. A LinkedHashSet's or a TreeSet's has a meaning.
var unorderedSets = []string{"java.util.HashSet", "java.util.ImmutableCollections$Set12", "java.util.ImmutableCollections$SetN"}

// withSortedSet puts in one order the items of a set that Jackson wrote with its class, as in ["java.util.HashSet",[2,1]].
// Any other array stays as it is.
func withSortedSet(array []any) []any {
	if len(array) != 2 {
		return array
	}
	class, _ := array[0].(string)
	items, isArray := array[1].([]any)
	if !isArray || !slices.Contains(unorderedSets, class) {
		return array
	}
	spelt := make([]string, len(items))
	for i, item := range items {
		spelt[i] = string(appendSpelt(nil, item))
	}
	slices.Sort(spelt)
	return []any{class, json.RawMessage("[" + strings.Join(spelt, ",") + "]")}
}

var number = regexp.MustCompile(`^(-?)(\d+)(?:\.(\d+))?(?:[eE]([-+]?\d{1,9}))?$`)

// plainNumber writes 19.90, 19.9 and 1.99E1 alike, with no rounding. Other text stays as it is.
func plainNumber(text string) string {
	parts := number.FindStringSubmatch(text)
	if parts == nil {
		return text
	}
	sign, all, fraction := parts[1], strings.TrimLeft(parts[2]+parts[3], "0"), parts[3]
	digits := strings.TrimRight(all, "0")
	if digits == "" {
		return "0"
	}
	exponent, _ := strconv.Atoi(parts[4]) // 0 if there is none
	return sign + digits + "e" + strconv.Itoa(exponent-len(fraction)+len(all)-len(digits))
}

// plainTime drops a time's trailing zeros, and moves one with an offset to UTC.
func plainTime(text string) string {
	if len(text) < len("2006-01-02T15:04") || text[4] != '-' {
		return text
	}
	for _, layouts := range [][2]string{
		{time.RFC3339, time.RFC3339Nano},
		{"2006-01-02T15:04:05", "2006-01-02T15:04:05.999999999"},
		{"2006-01-02T15:04", "2006-01-02T15:04:05"},
		{time.DateTime, time.DateTime + ".999999999"},
	} {
		if t, err := time.Parse(layouts[0], text); err == nil {
			return t.UTC().Format(layouts[1])
		}
	}
	return text
}
