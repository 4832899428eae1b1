package binlog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// statement has each keyspace resynced whose values a statement may have changed.
func (r *reader) statement(ctx context.Context, st statement) error {
	if st.effect != targetRows && st.effect != anyRows { // it may add a trigger or a foreign key
		maps.DeleteFunc(r.ties, func(t tableName, _ ties) bool { return st.mentions(t.name) })
	}
	for ks := range r.coverage {
		in := r.log.inputs.of(ks)
		why := st.concerns(in)
		if why == "" && st.effect == targetRows && in.hasSchema(st.targets[0].schema) {
			why = r.tiesOf(ctx, st.targets[0])
		}
		if why == "" {
			continue
		}
		if st.action != "" {
			clear(r.tables)
			r.log.inputs.outdate(ks)
		}
		if err := r.emit(ctx, source.Change{Keyspace: ks, Unknown: why}); err != nil {
			return err
		}
	}
	return nil
}

// concerns says why the statement may have changed a keyspace's inputs, or returns "".
func (st *statement) concerns(in *inputs) string {
	if st.effect == nothing {
		return ""
	}
	if in.outdated && (st.effect == definition || strings.HasPrefix(st.action, "RENAME")) {
		return st.action + " came before the query's views were looked up again"
	}
	for _, t := range in.names {
		switch {
		case st.effect == anyRows && st.isNear(t), st.effect == targetRows && st.hasTarget(t):
			return "a change in " + t.Schema + " was logged as a statement, and not as rows"
		case st.action != "" && st.hasTarget(t):
			return st.action + " named " + t.String()
		case st.effect == definition && in.hidden && st.hasTarget(keyspace.FollowedTable{Schema: t.Schema, Name: "*"}):
			return "a view or a function in " + t.Schema + " was changed"
		}
	}
	return ""
}

func (st *statement) hasTarget(t keyspace.FollowedTable) bool {
	if st.targets == nil {
		return st.isNear(t) && st.mentions(t.Name)
	}
	return slices.ContainsFunc(st.targets, func(target tableName) bool {
		return t.Matches(target.schema, target.name) || target.name == "" && t.InSchema(target.schema)
	})
}

// isNear reports whether the statement ran in a table's schema, or names that schema.
func (st *statement) isNear(t keyspace.FollowedTable) bool {
	return t.InSchema(st.schema) || st.mentions(t.Schema)
}

// mentions reports whether the text may have a name, which may end in *, as a word. It searches strings and comments too,
// since it is for text in which they cannot be told apart.
func (st *statement) mentions(pattern string) bool {
	name, sharded := strings.CutSuffix(strings.ToLower(pattern), "*")
	if name == "" || !isASCII(name) && !utf8.ValidString(st.text) { // in another character set it is spelt otherwise
		return true
	}
	if st.lower == "" {
		st.lower = strings.ToLower(st.text)
	}
	return hasWord(st.lower, name, sharded)
}

// hasWord reports whether some text has a name that is no part of a longer one, or that may be the start of one.
func hasWord(text, name string, mayGoOn bool) bool {
	for from := 0; ; from++ {
		i := strings.Index(text[from:], name)
		if i < 0 {
			return false
		}
		from += i
		before, _ := utf8.DecodeLastRuneInString(text[:from])
		after, _ := utf8.DecodeRuneInString(text[from+len(name):])
		if !sqltext.InWord(before) && (mayGoOn || !sqltext.InWord(after)) {
			return true
		}
	}
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// ties is what lets a write to one table change others.
type ties struct {
	why   string // "" if nothing does
	asked time.Time
}

// tiesOf says why a write to a table may have changed other tables, or returns "". A DROP TRIGGER does not
// name the table, so a tie is looked into again each minute.
func (r *reader) tiesOf(ctx context.Context, t tableName) string {
	known, asked := r.ties[t]
	if !asked || known.why != "" && time.Since(known.asked) > time.Minute {
		known = ties{asked: time.Now()}
		if why := r.log.findTies(ctx, t); why != "" {
			known.why = fmt.Sprintf("a write to %s was logged as a statement, and %s", t, why)
		}
		const most = 10_000 // an app may make up the names of its temporary tables
		if len(r.ties) >= most {
			clear(r.ties)
		}
		r.ties[t] = known
	}
	return known.why
}

// tieQueries each count one kind of tie. The last is the costliest. Each takes a schema and a table.
// What the MySQL user may not see, as triggers are without the grant TRIGGER, is left to the audit: a heartbeat table
// would otherwise have its schema resynced without end.
var tieQueries = []struct{ query, why string }{
	{`SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND (TABLE_TYPE = 'VIEW' OR ENGINE = 'MRG_MyISAM')`,
		"it stands for other tables"},
	{`SELECT COUNT(*) FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ?`,
		"it has a trigger"},
	{`SELECT COUNT(*) FROM information_schema.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA = ? AND REFERENCED_TABLE_NAME = ?`,
		"a foreign key refers to it"},
}

func (l *Log) findTies(ctx context.Context, t tableName) (why string) {
	for _, q := range tieQueries {
		var count []int
		err := l.server.Ask(ctx, budget.Refresh, &count, q.query, t.schema, t.name)
		switch {
		case err != nil:
			return "its triggers could not be looked up: " + err.Error()
		case count[0] > 0:
			return q.why
		}
	}
	return ""
}
