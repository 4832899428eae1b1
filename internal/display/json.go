package display

import (
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Text is a string whose JSON is safe to print. encoding/json leaves DEL, the C1 controls and the marks that
// reverse text as they are.
type Text string

// MarshalJSON escapes every character that is not printable. A byte that is not UTF-8 becomes U+FFFD.
func (t Text) MarshalJSON() ([]byte, error) {
	out := []byte{'"'}
	for _, r := range string(t) {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case strconv.IsPrint(r):
			out = utf8.AppendRune(out, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
	}
	return append(out, '"'), nil
}
