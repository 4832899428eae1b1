package codec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Redisson passes the keys of a map through its codec, as it does the values. Its JSON codecs put quotes round a String, and
// this round a Long.
const typedLong = `["java.lang.Long",`

// FieldSpellings returns the ways in which an app may write the name of a hash's field: as it is, or as JSON. One hash has
// only one of them, so no setting has to say which.
func FieldSpellings(field string) []string {
	spellings := slices.Compact([]string{field, quoteAsJackson(field, false), quoteAsJackson(field, true)})
	if _, err := strconv.ParseInt(field, 10, 64); err == nil {
		spellings = append(spellings, typedLong+field+"]")
	}
	return spellings
}

// PlainField undoes FieldSpellings.
func PlainField(stored string) string {
	if number, isLong := strings.CutPrefix(stored, typedLong); isLong {
		return strings.TrimSuffix(number, "]")
	}
	var text string
	if strings.HasPrefix(stored, `"`) && json.Unmarshal([]byte(stored), &text) == nil {
		return text
	}
	return stored
}

// quoteAsJackson differs from encoding/json in the case of its hexadecimal digits, and in what it escapes. Whether that
// includes characters beyond U+FFFF depends on Jackson's version.
func quoteAsJackson(text string, escapeWide bool) string {
	const short, letters = "\"\\\b\t\n\f\r", `"\btnfr`
	quoted := []byte{'"'}
	for _, r := range text {
		switch i := strings.IndexRune(short, r); {
		case i >= 0:
			quoted = append(quoted, '\\', letters[i])
		case r < ' ' || r > 0xFFFF && escapeWide:
			for _, unit := range utf16.AppendRune(nil, r) {
				quoted = fmt.Appendf(quoted, `\u%04X`, unit)
			}
		default:
			quoted = append(quoted, string(r)...)
		}
	}
	return string(append(quoted, '"'))
}
