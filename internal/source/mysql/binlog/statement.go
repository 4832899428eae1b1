package binlog

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/mysql/sqltext"
)

// statement is SQL that was logged as text, and so does not say which rows it changed.
type statement struct {
	schema string // the session's
	text   string

	harmless bool   // it changes no row and no column
	ddl      string // its verb, if it changes only the tables that it names
	defines  bool   // it changes a view, a function or a sequence, which only a query could notice
}

// headTokens is enough to tell what a statement does, and to which new table. The rest may be megabytes of values.
const headTokens = 32

func parseStatement(schema, text string) statement {
	st := statement{schema: schema, text: skipComments(sqltext.OpenVersionComments(text))}
	var head sqltext.Tokens
	for t := range sqltext.Lex(st.text, sqltext.FromUser) {
		head = append(head, t)
		if len(head) == headTokens {
			break
		}
	}
	verb, object := head.At(0), objectOf(head)
	onlyCreates := verb.Is("create") && !head.At(1).Is("or")
	switch {
	case changesNothing(head):
		st.harmless = true
	case verb.Is("create", "alter", "drop") && object.Is("view", "function", "sequence"):
		st.harmless, st.defines = onlyCreates, true
	case onlyCreates && object.Is("table") && !mayHaveQuery(st.text): // the new table is empty
		st.harmless = true
	case !utf8.ValidString(st.text): // in another character set, a table's name may not be found
	case verb.Is("truncate"), verb.Is("create", "alter", "drop", "rename", "repair") && object.Is("table", "tables"):
		st.ddl = strings.ToUpper(verb.Text)
	}
	if st.ddl == "CREATE" { // what follows the new table's name can name others, and changes none of them
		st.text = head[:head.Find("(", "like")].String()
	}
	return st
}

// skipComments drops the comments that tools put before a statement, whose words might pass for a table's name.
func skipComments(text string) string {
	for text != "" {
		t := sqltext.First(text, sqltext.FromUser)
		if t.Kind != sqltext.Space && t.Kind != sqltext.Hint {
			break
		}
		text = text[len(t.Text):]
	}
	return text
}

// objectOf returns the word that says what a statement acts on, such as TABLE or VIEW. Options may stand before it.
func objectOf(head sqltext.Tokens) sqltext.Token {
	for i := 1; ; {
		switch t := head.At(i); {
		case t.Is("or", "replace", "online", "ignore", "unique", "fulltext", "spatial", "aggregate"):
			i++
		case t.Is("algorithm", "sql"): // ALGORITHM = MERGE, or SQL SECURITY INVOKER
			i += 3
		case t.Is("definer"): // DEFINER = user@host, whose last part ends at a space
			i += 3
			for i < len(head) && !head[i].Spaced {
				i++
			}
		default:
			return t
		}
	}
}

// changesNothing reports whether a statement is of a kind that never changes a row or a column.
func changesNothing(head sqltext.Tokens) bool {
	switch verb, object := head.At(0), objectOf(head); {
	case len(head) == 0, verb.Is("begin", "commit", "rollback", "savepoint", "release", "optimize", "flush", "grant", "revoke"):
		return true
	case verb.Is("analyze"): // MariaDB's ANALYZE UPDATE runs the update
		return head.At(1).Is("table", "tables") || head.At(2).Is("table", "tables")
	case verb.Is("set"):
		return head.At(1).Is("password", "default")
	case verb.Is("create") && head.At(1).Is("database", "schema"):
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

// concerns says why a statement may have changed some of the tables, or returns "". Triggers, views and
// functions let a write change tables that it does not name, so any in their schema counts.
func (st statement) concerns(tables []keyspace.FollowedTable) string {
	for _, t := range tables {
		switch {
		case !t.InSchema(st.schema) && !st.names(t.Schema):
		case st.defines:
			return "a view, a function or a sequence in " + t.Schema + " was changed"
		case st.ddl == "":
			return "a change in " + t.Schema + " was logged as a statement, and not as rows"
		case st.names(t.Name):
			return st.ddl + " TABLE named " + t.String()
		}
	}
	return ""
}

// names reports whether the text has a name, which may end in *, as a word. It searches strings and comments too:
// where those end depends on the session's sql_mode and character set, and a name that is missed leaves a stale key.
func (st statement) names(pattern string) bool {
	const apart = `[^\pL\pN_$]`
	name, sharded := strings.CutSuffix(pattern, "*")
	word := `(?i)(?:^|` + apart + `)` + regexp.QuoteMeta(strings.ToValidUTF8(name, "?"))
	if !sharded {
		word += `(?:$|` + apart + `)`
	}
	return regexp.MustCompile(word).MatchString(st.text)
}
