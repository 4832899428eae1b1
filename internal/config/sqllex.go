package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// token is a word, a quoted string or name, an optimizer hint, or a piece of punctuation.
type token struct {
	text   string
	spaced bool // white space or a comment stood before it
}

// sqlText is SQL without its comments and a console's prompts.
type sqlText []token

func (s sqlText) String() string {
	var b strings.Builder
	for i, t := range s {
		if t.spaced && i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(t.text)
	}
	return b.String()
}

// word returns token i in capitals, or "" past either end.
func (s sqlText) word(i int) string {
	if i < 0 || i >= len(s) {
		return ""
	}
	return strings.ToUpper(s[i].text)
}

const prompt = `(?:mysql|(?:MariaDB|MySQL) \[[^\]\n]*\])>`

var (
	firstPrompt = regexp.MustCompile(`^(?:[\s\pZ]|--.*|#.*)*` + prompt)
	anyPrompt   = regexp.MustCompile(`(?m)^[\t\pZ]*(?:` + prompt + `|(?:[-'"\x60]|/\*)>)\pZ?`)

	// At the start of a line, -> is a prompt unless a JSON path follows it.
	jsonArrow = regexp.MustCompile(`^->>?\s*['"]\$`)
	comment   = regexp.MustCompile(`^(?:--(?:$|\n|[\s\pZ].*)|#.*|/\*(?s:.*?)\*/)`)
	hint      = regexp.MustCompile(`^/\*(?:\+|M?!)`)
	quoted    = regexp.MustCompile(`(?s)^(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\x60[^\x60]*\x60)`)

	placeholder = regexp.MustCompile(`^(?:\?|:[\pL_]\w*|<id>|[#$]?\{[\w.]+\})`)
	plainToken  = regexp.MustCompile(`^(?:[\pL\pN\pM_$@]+|\\[Gg]|(?s:.))`)
)

func lexSQL(src string) (sqlText, error) {
	if firstPrompt.MatchString(src) {
		src = anyPrompt.ReplaceAllString(src, "")
	}
	var tokens sqlText
	spaced, lineStart := false, true
	for src != "" {
		r, size := utf8.DecodeRuneInString(src)
		var skip, text string
		switch {
		case unicode.IsSpace(r) || invisible(r):
			skip = src[:size]
		case lineStart && strings.HasPrefix(src, "->") && !jsonArrow.MatchString(src):
			skip = "->"
		case placeholder.MatchString(src): // before comments, for MyBatis's #{id}
			return nil, placeholderError(placeholder.FindString(src))
		case hint.MatchString(src):
			text = comment.FindString(src)
		case r == '#' || strings.HasPrefix(src, "/*") || comment.MatchString(src):
			skip = comment.FindString(src)
		case strings.ContainsRune("'\"`", r):
			text = quoted.FindString(src)
		case strings.ContainsRune(curlyQuotes, r):
			return nil, errors.New("it has curly quotes, as word processors write them; retype them as '")
		default:
			text = plainToken.FindString(src)
		}
		switch {
		case text != "":
			tokens = append(tokens, token{text, spaced})
			spaced, lineStart = false, false
		case skip != "":
			spaced, lineStart = true, lineStart || strings.HasSuffix(skip, "\n")
		default:
			return nil, errors.New("a quote or a /* comment in it is never closed; close it")
		}
		src = src[len(skip)+len(text):]
	}
	return tokens, nil
}

func placeholderError(mark string) error {
	return fmt.Errorf("it has the placeholder %s; leave that condition out, as Stoker adds its own WHERE on id_column", mark)
}
