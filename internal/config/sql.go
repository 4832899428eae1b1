package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

func readSQL(v *setting, parse func(string, sqltext.Syntax) (sqltext.Tokens, error)) sqltext.Tokens {
	text := v.text("")
	if !v.ok() {
		return nil
	}
	statement, err := parse(text, v.p.sql)
	if err != nil {
		v.fail("%v", err)
	}
	return statement
}

// parseSelect reads one SELECT, as typed or as pasted from a console, and leaves it fit to stand in
// parentheses as a derived table. Whether it is valid SQL is for the server to say.
func parseSelect(src string, syntax sqltext.Syntax) (sqltext.Tokens, error) {
	return oneSelect(lexPasted(src, syntax), syntax)
}

// ParseSelect reads a query from the command line by the rules for those of a keyspace in the file.
func (c *Config) ParseSelect(ks *keyspace.Keyspace, src string) (string, error) {
	sources := c.Sources()
	s, err := parseSelect(src, sources[slices.IndexFunc(sources, func(s Source) bool { return s.Name == ks.Source })].syntax())
	return s.String(), err
}

func oneSelect(s sqltext.Tokens, syntax sqltext.Syntax) (sqltext.Tokens, error) {
	s, err := plainRead(s, syntax)
	if err != nil {
		return nil, err
	}
	first := s.At(slices.IndexFunc(s, func(t sqltext.Token) bool { return !t.Is("(") }))
	if !first.Is("select", "with") {
		return nil, problem.New(`it starts with %s; write one SELECT, like "SELECT id, name FROM product"`, show(first.Text))
	}
	return s, nil
}

// parseOrderBy reads a list such as "stars DESC, id", with or without ORDER BY before it.
func parseOrderBy(src string, syntax sqltext.Syntax) (sqltext.Tokens, error) {
	s, err := plainRead(lexPasted(src, syntax), syntax)
	if len(s) > 2 && s[0].Is("order") && s[1].Is("by") {
		s = s[2:]
	}
	if s.Has("limit") {
		return nil, problem.New("it has a LIMIT, which would apply to a whole batch of ids; limit the rows in query")
	}
	return s, err
}

// parseIDsQuery reads a SELECT that has IN (<column>), and cuts it where the list of values goes.
func parseIDsQuery(src string, syntax sqltext.Syntax) (column string, parts []string, err error) {
	const valueList = "stoker_changed_values" // takes the place of <column>, which is no SQL
	s := lexPasted(src, syntax)
	for i, t := range s {
		inAngleBrackets := t.Kind == sqltext.Sign && len(sqltext.Words(t.Text)) == 1 && t.Text[0] == '<'
		isWholeList := s.At(i-2).Is("in") && s.At(i-1).Is("(") && s.At(i+1).Is(")")
		if !inAngleBrackets || !isWholeList {
			continue
		}
		name := strings.Trim(t.Text, "<>")
		if column != "" && !strings.EqualFold(column, name) {
			return "", nil, problem.New("it takes two columns of the changed rows; write a table block for each")
		}
		column, s[i] = name, sqltext.Token{Text: valueList}
	}
	if column == "" {
		return "", nil, errors.New(`it must take a column of the changed rows as a list, like "SELECT id FROM product WHERE category_id IN (<id>)"`)
	}
	s, err = oneSelect(s, syntax)
	if err != nil {
		return "", nil, err
	}
	for _, part := range s.Split(valueList) {
		parts = append(parts, part.String())
	}
	return column, parts, nil
}

var terminators = []string{";", `\G`}

// plainRead drops the terminator and refuses what cannot be part of a plain read.
func plainRead(s sqltext.Tokens, syntax sqltext.Syntax) (sqltext.Tokens, error) {
	for s.At(len(s) - 1).Is(terminators...) {
		s = s[:len(s)-1]
	}
	if len(s) == 0 {
		return nil, problem.New("it is empty; write the SQL")
	}
	depth := 0
	for i := 0; i < len(s) && depth >= 0; i++ {
		if err := refuse(s.At(i-1), s[i], s.At(i+1), syntax); err != nil {
			return nil, err
		}
		switch {
		case s[i].Is("("):
			depth++
		case s[i].Is(")"):
			depth--
		}
	}
	if depth != 0 {
		return nil, problem.New("its parentheses do not pair up; add or remove one")
	}
	return s, nil
}

// refuse returns why a token cannot be part of a plain read, or nil.
func refuse(before, t, after sqltext.Token, syntax sqltext.Syntax) error {
	compared := before.Is("=", "<=", ">=", "!=")
	switch {
	case t.Kind == sqltext.Unclosed:
		return problem.New("a quote or a /* comment in it is never closed; close it")
	case t.Kind == sqltext.Sign && strings.ContainsAny(t.Text, curlyQuotes):
		return problem.New("it has curly quotes, as word processors write them; retype them as '")
	case t.Is(terminators...):
		return problem.New("it goes on after %s, with a second statement or a console's output; keep one SELECT", t.Text)
	case syntax == sqltext.Postgres && !compared && !before.Is("(", ",") && (t.Is("?") || strings.HasPrefix(t.Text, ":")):
		return nil // an operator of jsonb, or a slice of an array
	case isPlaceholder(t.Text), compared && t.Is("$1", `'<id>'`, `"<id>"`):
		return placeholderError(t.Text)
	case (compared || before.Is("(")) && t.Is("%") && after.Text != "":
		return placeholderError(t.Text + after.Text)
	case before.Is(".", "@"): // a column or a variable may have any name
		return nil
	case t.Is("for") && after.Is("update", "share"), t.Is("lock") && after.Is("in"):
		return problem.New("%s would lock the rows that it reads; remove that clause", strings.ToUpper(t.Text+" "+after.Text))
	case t.Is("into", "update", "delete"):
		return problem.New("it has %s, and Stoker only reads; write a plain SELECT", strings.ToUpper(t.Text))
	default:
		return nil
	}
}

func placeholderError(mark string) error {
	return problem.New("it has the placeholder %s; leave that condition out, as Stoker adds its own WHERE on id_column", mark)
}

// selectedNames returns the last word of each item that a query's outer SELECT lists, which is the item's name
// wherever it has a simple one.
func selectedNames(query string, syntax sqltext.Syntax) (names []string) {
	s := sqltext.Nest(query, syntax)
	s = s[s.Find("select"):]
	for _, item := range s[:s.Find("from")].Split(",") {
		names = append(names, item.At(len(item)-1).Unquoted())
	}
	return names
}
