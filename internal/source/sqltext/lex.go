// Package sqltext cuts SQL into tokens. It is the one place that knows what a word, a quote
// and a comment are. It never fails: whether the text is valid SQL is for the server to say.
package sqltext

import (
	"iter"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Syntax is how to read quotes and comments, which depends on who wrote the text, and for which database.
type Syntax uint8

// The syntaxes.
const (
	// FromUser text is for MySQL. It may have strings in double quotes, in which a backslash escapes.
	FromUser Syntax = iota
	// FromServer text is by MySQL. It has only names in double quotes, in which a backslash is a plain character.
	FromServer
	// Postgres text is for PostgreSQL, or by it.
	Postgres
)

var (
	comment = regexp.MustCompile(`^(?:--(?:$|\n|[\s\pZ].*)|#.*|/\*(?s:.*?)\*/)`)
	hint    = regexp.MustCompile(`^/\*(?:\+|M?!)`)
	// A word in angle brackets is one sign: a server's mark such as <cache>, or a placeholder such as <id>.
	sign = regexp.MustCompile(`^(?:<[\pL\pN_$]+>|<=>|[<>!:]=|(?s:.))`)

	versionMark = regexp.MustCompile(`^/\*M?!\d*`)
)

// First returns the token that some SQL starts with, which may be a Space. The SQL must not be empty.
func First(sql string, syntax Syntax) Token {
	if syntax == Postgres {
		if t, differs := firstOfPostgres(sql); differs {
			return t
		}
	}
	r, size := utf8.DecodeRuneInString(sql)
	switch {
	case unicode.IsSpace(r):
		return Token{Kind: Space, Text: sql[:size]}
	case InWord(r):
		return Token{Kind: Word, Text: strings.TrimSuffix(sql, strings.TrimLeftFunc(sql, InWord))}
	case r == '\'':
		return quoted(String, sql, true)
	case r == '"':
		return quoted(Name, sql, syntax == FromUser)
	case r == '`':
		return quoted(Name, sql, false)
	}
	switch text := comment.FindString(sql); {
	case hint.MatchString(text):
		return Token{Kind: Hint, Text: text}
	case text != "":
		return Token{Kind: Space, Text: text}
	case strings.HasPrefix(sql, "/*"):
		return Token{Kind: Unclosed, Text: sql}
	default:
		return Token{Kind: Sign, Text: sign.FindString(sql)}
	}
}

// InWord reports whether a character can be part of a bare name.
func InWord(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) || r == '_' || r == '$'
}

// quoted reads up to the quote that closes the one at the start. A doubled quote stands for itself.
func quoted(kind Kind, sql string, backslashEscapes bool) Token {
	quote := sql[0]
	for i := 1; i < len(sql); i++ {
		switch {
		case sql[i] == '\\' && backslashEscapes:
			i++
		case sql[i] != quote:
		case i+1 < len(sql) && sql[i+1] == quote:
			i++
		default:
			return Token{Kind: kind, Text: sql[:i+1]}
		}
	}
	return Token{Kind: Unclosed, Text: sql}
}

// Lex yields the tokens of some SQL, without white space and comments. It reads no further than the caller does.
func Lex(sql string, syntax Syntax) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		for rest, spaced := sql, false; rest != ""; {
			t := First(rest, syntax)
			t.Spaced = spaced
			if t.Kind != Space && !yield(t) {
				return
			}
			rest, spaced = rest[len(t.Text):], t.Kind == Space
		}
	}
}

// Nest returns the tokens of some SQL without its hints, and with a Group in place of each pair of parentheses or brackets.
func Nest(sql string, syntax Syntax) Tokens {
	var current Tokens
	var outer []Tokens // what stands before each parenthesis that is open
	for t := range Lex(sql, syntax) {
		switch {
		case t.Kind == Hint:
		case t.Is("(", "["):
			outer, current = append(outer, current), nil
		case t.Is(")", "]") && len(outer) > 0:
			group, last := Token{Kind: Group, Inner: current}, len(outer)-1
			outer, current = outer[:last], outer[last]
			current = append(current, group)
		default:
			current = append(current, t)
		}
	}
	if len(outer) > 0 { // a parenthesis was never closed
		return outer[0]
	}
	return current
}

// Words returns every word of some SQL, those inside its quotes and comments included.
func Words(sql string) []string {
	return strings.FieldsFunc(sql, func(r rune) bool { return !InWord(r) })
}

// OpenVersionComments replaces each comment that starts with /*! or /*M! by the SQL in it, which a server may run.
func OpenVersionComments(sql string) string {
	if !strings.Contains(sql, "/*") {
		return sql
	}
	var opened strings.Builder
	for sql != "" {
		text := First(sql, FromUser).Text
		sql = sql[len(text):]
		if mark := versionMark.FindString(text); mark != "" {
			text = " " + strings.TrimSuffix(text[len(mark):], "*/") + " "
		}
		opened.WriteString(text)
	}
	return opened.String()
}
