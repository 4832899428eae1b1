// Package display writes text for people to read. It shortens numbers, sizes and times, and makes users' text
// safe to print: a key can hold escape sequences, line ends and marks that reverse the text after them.
package display

import (
	"strconv"
	"strings"
)

// Word returns a key or an id as it is if that is unambiguous, and quoted otherwise.
func Word(s string) string {
	if quoted := strconv.Quote(s); s == "" || len(quoted) != len(s)+2 || strings.Contains(s, " ") {
		return quoted
	}
	return s
}

// Line returns a message with every character that is not printable escaped.
func Line(s string) string {
	var out strings.Builder
	for _, r := range s { // a byte that is not UTF-8 becomes U+FFFD
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
