// Package display writes text for people to read. It shortens numbers, sizes and times, and makes users' text
// safe to print: a key can hold escape sequences, line ends and marks that reverse the text after them.
package display

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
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

var plainShellWord = regexp.MustCompile(`^[\pL\pN_:.,/@%+-]+$`)

// Shell returns text as one word that runs nothing, for a command that the user will paste. What is not printable
// is escaped as bash and zsh read it, byte by byte, since they decode \u only in a UTF-8 locale.
func Shell(s string) string {
	switch {
	case plainShellWord.MatchString(s):
		return s
	case Line(s) == s:
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	word := []byte("$'")
	for _, b := range []byte(s) {
		switch {
		case b == '\'' || b == '\\':
			word = append(word, '\\', b)
		case b < ' ' || b > '~':
			word = fmt.Appendf(word, `\x%02x`, b)
		default:
			word = append(word, b)
		}
	}
	return string(word) + "'"
}

// goToHCL mends where Go's quoting differs from HCL's. It pairs up backslashes first.
var goToHCL = strings.NewReplacer(`\\`, `\\`, "${", "$${", "%{", "%%{", `\x`, `\u00`, `\a`, `\u0007`, `\b`, `\u0008`, `\f`, `\u000c`, `\v`, `\u000b`)

// HCL returns text as a string on one line, for a configuration that the user will save.
func HCL(s string) string { return goToHCL.Replace(strconv.Quote(s)) }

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
