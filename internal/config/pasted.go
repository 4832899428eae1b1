package config

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

const (
	prompt      = `(?:(?:mysql|(?:MariaDB|MySQL) \[[^\]\n]*\])>|\w+=[>#])`
	placeholder = `\?|:[\pL_]\w*|<id>|[#$]?\{[\w.]+\}`
)

var (
	firstPrompt = regexp.MustCompile(`^(?:[\s\pZ]|--.*|#.*)*` + prompt)
	anyPrompt   = regexp.MustCompile(`(?m)^[\t\pZ]*(?:` + prompt + `|(?:[-'"\x60]|/\*)>|\w+[-(][>#] )\pZ?`)
	// At the start of a line, -> is a prompt unless a JSON path follows it.
	jsonArrow = regexp.MustCompile(`^->>?\s*['"]\$`)

	isPlaceholder = regexp.MustCompile(`^(?:` + placeholder + `)$`).MatchString
	// notSQL is what only an app or a console reads. To a server, MyBatis's #{id} would start a comment.
	notSQL = regexp.MustCompile(`^(?:` + placeholder + `|\\[Gg])`)
)

// lexPasted returns the tokens of SQL that may have been copied from a console, a web page or an app's code. It drops
// comments, prompts and invisible characters.
func lexPasted(src string, syntax sqltext.Syntax) (tokens sqltext.Tokens) {
	if firstPrompt.MatchString(src) {
		src = anyPrompt.ReplaceAllString(src, "")
	}
	spaced, lineStart := false, true
	for src != "" {
		t := firstPasted(src, syntax, lineStart)
		src = src[len(t.Text):]
		if t.Kind == sqltext.Space {
			spaced, lineStart = true, lineStart || strings.HasSuffix(t.Text, "\n")
			continue
		}
		t.Spaced = spaced
		tokens = append(tokens, t)
		spaced, lineStart = false, false
	}
	return tokens
}

func firstPasted(src string, syntax sqltext.Syntax, lineStart bool) sqltext.Token {
	switch r, size := utf8.DecodeRuneInString(src); {
	case invisible(r):
		return sqltext.Token{Kind: sqltext.Space, Text: src[:size]}
	case lineStart && syntax != sqltext.Postgres && strings.HasPrefix(src, "->") && !jsonArrow.MatchString(src):
		return sqltext.Token{Kind: sqltext.Space, Text: "->"}
	case notSQL.MatchString(src):
		return sqltext.Token{Kind: sqltext.Sign, Text: notSQL.FindString(src)}
	default:
		return sqltext.First(src, syntax)
	}
}
