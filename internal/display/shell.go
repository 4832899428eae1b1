package display

import (
	"fmt"
	"regexp"
	"strings"
)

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
