package binlog

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// effect is what a statement can change.
type effect uint8

const (
	anyRows     effect = iota // it is a write that may call stored functions, or of a kind that is not known
	nothing                   // no row and no column
	targetRows                // it writes to one table, and to others only through what that table is tied to
	targetsOnly               // it is DDL of the tables or views that are its targets
	definition                // it replaces or drops its targets, which are views or functions
)

// statement is SQL that was logged as text, and so does not say which rows it changed.
type statement struct {
	schema string // the session's
	text   string
	lower  string // the text in lower case, once it has been searched

	effect  effect
	action  string      // of DDL, such as "DROP TABLE"
	targets []tableName // nil if they cannot be read. One with no name stands for its whole schema
}

const (
	// headTokens is enough to tell what a statement does, and to which new table.
	headTokens = 64
	// maxReadable bounds the text that is cut into tokens. A statement may be megabytes of values.
	maxReadable = 64 << 10
)

func parseStatement(schema, text string) statement {
	st := statement{schema: schema, text: skipPrefix(sqltext.OpenVersionComments(text))}
	var head sqltext.Tokens
	for t := range sqltext.Lex(st.text, sqltext.FromUser) {
		head = append(head, t)
		if len(head) == headTokens {
			break
		}
	}
	verb, object := head.At(0), head.At(objectOf(head))
	onlyCreates := verb.Is("create") && !head.At(1).Is("or")
	switch {
	case changesNothing(head), onlyCreates && object.Is("table") && !mayHaveQuery(st.text): // a new table is empty
		st.effect = nothing
	case verb.Is("insert", "replace", "update", "delete"):
		st.readWrite(st.tokens())
	case verb.Is("truncate"):
		st.effect, st.action = targetsOnly, "TRUNCATE TABLE"
		st.addTarget(st.tokens().Skip("truncate", "table"))
	case !verb.Is("create", "alter", "drop", "rename", "repair"):
	case object.Is("database", "schema"):
		if name, _ := afterObject(st.tokens()).CutPath(); name != nil {
			st.effect, st.action, st.targets = targetsOnly, "DROP DATABASE", []tableName{{schema: name[0]}}
		}
	case object.Is("table", "tables", "sequence", "view", "function"):
		st.effect, st.action = targetsOnly, strings.ToUpper(verb.Text+" "+object.Text)
		if object.Is("view", "function") && !onlyCreates {
			st.effect = definition
		}
		if verb.Is("create") || verb.Is("alter") && object.Is("view") { // the rest can name others, and changes none of them
			st.text = head[:head.Find("(", "like", "as", "select")].String()
		}
		st.readDDL(st.tokens())
	}
	return st
}

// skipPrefix drops the comments that tools put before a statement, and MariaDB's SET STATEMENT … FOR.
func skipPrefix(text string) string {
	for inSettings, rest := false, text; rest != ""; {
		t := sqltext.First(rest, sqltext.FromUser)
		switch {
		case t.Kind == sqltext.Space, t.Kind == sqltext.Hint:
		case inSettings:
			inSettings = !t.Is("for")
		case t.Is("set") && strings.HasPrefix(strings.ToLower(rest[:min(len(rest), 20)]), "set statement "):
			inSettings = true
		default:
			return rest
		}
		rest = rest[len(t.Text):]
	}
	return text
}

// tokens returns nil unless the text can be read in only one way. Where a string ends depends on the session's
// sql_mode if it has a backslash before a quote, and on the session's character set if it is not UTF-8.
func (st *statement) tokens() sqltext.Tokens {
	if len(st.text) > maxReadable || !utf8.ValidString(st.text) || strings.Contains(st.text, `\'`) || strings.Contains(st.text, `\"`) {
		return nil
	}
	ts := sqltext.Nest(st.text, sqltext.FromUser)
	partOfName := func(t sqltext.Token) bool { return t.Kind == sqltext.Sign && !isASCII(t.Text) } // such as €
	if slices.ContainsFunc(ts, partOfName) {
		return nil
	}
	return ts
}

// objectOf returns the index of the word that says what a statement acts on, such as TABLE. Options may stand before it.
func objectOf(head sqltext.Tokens) int {
	for i := 1; ; {
		switch t := head.At(i); {
		case t.Is("or", "replace", "online", "ignore", "unique", "fulltext", "spatial", "aggregate", "no_write_to_binlog", "local"):
			i++
		case t.Is("algorithm", "sql"): // ALGORITHM = MERGE, or SQL SECURITY INVOKER
			i += 3
		case t.Is("definer"): // DEFINER = user@host, whose last part ends at a space
			i += 3
			for i < len(head) && !head[i].Spaced {
				i++
			}
		default:
			return i
		}
	}
}

func afterObject(ts sqltext.Tokens) sqltext.Tokens {
	return ts[min(objectOf(ts)+1, len(ts)):].Skip(ifExists...)
}

var ifExists = []string{"if", "not", "exists"}

// changesNothing reports whether a statement is of a kind that never changes a row or a column.
func changesNothing(head sqltext.Tokens) bool {
	switch verb, object := head.At(0), head.At(objectOf(head)); {
	case len(head) == 0, verb.Is("begin", "commit", "rollback", "savepoint", "release", "optimize", "flush", "grant", "revoke"):
		return true
	case verb.Is("analyze"): // MariaDB's ANALYZE UPDATE runs the update
		return object.Is("table", "tables")
	case verb.Is("set"):
		return head.At(1).Is("password", "default")
	case verb.Is("create", "alter") && head.At(1).Is("database", "schema"):
		return true
	default:
		return verb.Is("create", "alter", "drop", "rename") &&
			object.Is("user", "role", "index", "trigger", "event", "procedure", "temporary")
	}
}

// mayHaveQuery reports whether a CREATE TABLE has, after its own TABLE, a word that can start a query.
func mayHaveQuery(createTable string) bool {
	found := 0
	for _, word := range sqltext.Words(createTable) {
		if (sqltext.Token{Text: word}).Is("select", "values", "table") {
			found++
		}
	}
	return found > 1
}
