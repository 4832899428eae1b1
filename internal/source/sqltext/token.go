package sqltext

import (
	"slices"
	"strings"
)

// Kind is what sort of thing a token is.
type Kind uint8

// The kinds of tokens.
const (
	Word     Kind = iota // a keyword, a bare name or a number
	Sign                 // an operator or a piece of punctuation
	Name                 // in backticks or double quotes
	String               // in single quotes
	Hint                 // a comment that the server reads: /*+, /*! or /*M!
	Space                // one character of white space, or any other comment
	Unclosed             // a quote or a comment that runs to the end of the text
	Group                // what a pair of parentheses holds
)

// Token is one piece of SQL.
type Token struct {
	Kind   Kind
	Text   string // as it was written; "" for a Group
	Spaced bool   // white space or a comment stood before it
	Inner  Tokens // of a Group
}

// Is reports whether the token is one of some words or signs, in any case.
func (t Token) Is(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(t.Text, word) })
}

// Unquoted returns the token's text without the quotes that it may have.
func (t Token) Unquoted() string {
	if t.Kind != Name && t.Kind != String {
		return t.Text
	}
	quote := t.Text[:1]
	return strings.ReplaceAll(t.Text[1:len(t.Text)-1], quote+quote, quote)
}

// Tokens is a stretch of SQL. Only Walk looks inside its Groups.
type Tokens []Token

// String writes the tokens as SQL, with one space wherever there was any. It leaves out Groups.
func (ts Tokens) String() string {
	var b strings.Builder
	for i, t := range ts {
		if t.Spaced && i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(t.Text)
	}
	return b.String()
}

// At returns a token, or an empty word beyond either end.
func (ts Tokens) At(i int) Token {
	if i < 0 || i >= len(ts) {
		return Token{}
	}
	return ts[i]
}

// Find returns the index of the first of some words, or the length if there is none.
func (ts Tokens) Find(words ...string) int {
	if i := slices.IndexFunc(ts, func(t Token) bool { return t.Is(words...) }); i >= 0 {
		return i
	}
	return len(ts)
}

// Has reports whether any of some words is among the tokens.
func (ts Tokens) Has(words ...string) bool { return ts.Find(words...) < len(ts) }

// Split cuts at each of some words.
func (ts Tokens) Split(words ...string) (parts []Tokens) {
	for ts.Has(words...) {
		i := ts.Find(words...)
		parts, ts = append(parts, ts[:i]), ts[i+1:]
	}
	return append(parts, ts)
}

// Walk calls visit with the tokens, and with those of every Group within them.
func (ts Tokens) Walk(visit func(Tokens)) {
	visit(ts)
	for _, t := range ts {
		if t.Kind == Group {
			t.Inner.Walk(visit)
		}
	}
}

// CutPath reads a name like a.`b` from the start, and returns what follows it.
func (ts Tokens) CutPath() (parts []string, rest Tokens) {
	for len(ts) > 0 && (ts[0].Kind == Name || ts[0].Kind == Word) {
		parts, ts = append(parts, ts[0].Unquoted()), ts[1:]
		if !ts.At(0).Is(".") {
			break
		}
		ts = ts[1:]
	}
	return parts, ts
}

// Skip drops any of some words from the start.
func (ts Tokens) Skip(words ...string) Tokens {
	for len(ts) > 0 && ts[0].Is(words...) {
		ts = ts[1:]
	}
	return ts
}
