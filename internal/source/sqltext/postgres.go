package sqltext

import (
	"regexp"
	"slices"
	"strings"
)

var dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\pN_]*)?\$`)

// firstOfPostgres returns the token that some SQL starts with, if PostgreSQL reads it otherwise than MySQL.
func firstOfPostgres(sql string) (t Token, differs bool) {
	switch {
	case sql[0] == '\'':
		return quoted(String, sql, false), true
	case strings.HasPrefix(sql, "E'"), strings.HasPrefix(sql, "e'"):
		t = quoted(String, sql[1:], true)
		t.Text = sql[:1+len(t.Text)]
		return t, true
	case dollarQuote.MatchString(sql):
		quote := dollarQuote.FindString(sql)
		if body, _, closed := strings.Cut(sql[len(quote):], quote); closed {
			return Token{Kind: String, Text: sql[:len(body)+2*len(quote)]}, true
		}
		return Token{Kind: Unclosed, Text: sql}, true
	case strings.HasPrefix(sql, "--"):
		line, _, _ := strings.Cut(sql, "\n")
		return Token{Kind: Space, Text: line}, true
	case strings.HasPrefix(sql, "/*"):
		return nestedComment(sql), true
	case strings.HasPrefix(sql, "::"):
		return Token{Kind: Sign, Text: "::"}, true
	case sql[0] == '#', sql[0] == '`':
		return Token{Kind: Sign, Text: sql[:1]}, true
	default:
		return Token{}, false
	}
}

func nestedComment(sql string) Token {
	depth := 0
	for i := 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return Token{Kind: Space, Text: sql[:i+1]}
			}
		}
	}
	return Token{Kind: Unclosed, Text: sql}
}

var reserved = strings.Fields(`all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate
	collation column concurrently constraint create cross current_catalog current_date current_role current_schema current_time
	current_timestamp current_user default deferrable desc distinct do else end except false fetch for foreign freeze from full grant
	group having ilike in initially inner intersect into is isnull join lateral leading left like limit localtime localtimestamp
	natural not notnull null offset on only or order outer overlaps placing primary references returning right select session_user
	similar some symmetric system_user table tablesample then to trailing true union unique user using variadic verbose when where
	window with`)

// Reserved reports whether PostgreSQL takes a word, in lower case, for a column's name only in quotes.
func Reserved(word string) bool { return slices.Contains(reserved, word) }
