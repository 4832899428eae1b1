package codec

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
)

// MaxFields is the most fields that a hash may have, which is the most columns that a table can.
const MaxFields = 4096

// AppendField adds a field to the value of a hash: its name and its text, each behind its length in four
// bytes, as the scripts read them. Fields go in the order of their names, so that equal hashes are equal bytes.
func AppendField(dst []byte, name string, text []byte) []byte {
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(name))), name...)
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(text))), text...)
}

// HashValue returns the value of a hash with these fields.
func HashValue(fields map[string]string) string {
	var value []byte
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value = AppendField(value, name, []byte(fields[name]))
	}
	return string(value)
}

// Fields yields the names and texts in the value of a hash.
func Fields(value string) iter.Seq2[string, string] {
	return func(yield func(name, text string) bool) {
		rest := value
		next := func() (text string) {
			end := 4 + int(binary.BigEndian.Uint32([]byte(rest[:4])))
			text, rest = rest[4:end], rest[end:]
			return text
		}
		for rest != "" {
			if name := next(); !yield(name, next()) {
				return
			}
		}
	}
}

// SplitFields returns the value of a hash without some of its fields, and with only those.
func SplitFields(value string, names []string) (without, only string) {
	if len(names) == 0 {
		return value, ""
	}
	var others, named []byte
	for name, text := range Fields(value) {
		if slices.Contains(names, name) {
			named = AppendField(named, name, []byte(text))
		} else {
			others = AppendField(others, name, []byte(text))
		}
	}
	return string(others), string(named)
}
