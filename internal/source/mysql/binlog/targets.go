package binlog

import (
	"slices"

	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// addTarget reads a table's name from the start of some tokens, and returns what follows it.
func (st *statement) addTarget(ts sqltext.Tokens) (rest sqltext.Tokens, ok bool) {
	path, rest := ts.CutPath()
	switch len(path) {
	case 1:
		st.targets = append(st.targets, tableName{st.schema, path[0]})
	case 2:
		st.targets = append(st.targets, tableName{path[0], path[1]})
	default:
		return nil, false
	}
	return rest, true
}

// readDDL finds the targets of a statement on tables, views or functions.
func (st *statement) readDDL(ts sqltext.Tokens) {
	names := afterObject(ts).Split(",", "to")
	if st.action == "ALTER TABLE" {
		_, rest := afterObject(ts).CutPath()
		clauses := rest.Split(",")
		dropsDuplicates := ts[:ts.Find("table")].Has("ignore")
		if ts != nil && !dropsDuplicates && !slices.ContainsFunc(clauses, mayChangeRows) {
			st.effect = nothing
			return
		}
		names = append(otherTargets(clauses), afterObject(ts))
	}
	for _, name := range names {
		if _, ok := st.addTarget(name); !ok {
			st.targets = nil
			return
		}
	}
}

// otherTargets returns where the clauses of an ALTER TABLE name its new name, or a table that trades rows with a partition.
func otherTargets(clauses []sqltext.Tokens) (names []sqltext.Tokens) {
	for _, clause := range clauses {
		for i, t := range clause {
			if t.Is("table") || t.Is("rename") && !clause.At(i+1).Is("column", "index", "key") {
				names = append(names, clause[i+1:].Skip("to", "as", "="))
			}
		}
	}
	return names
}

// mayChangeRows judges one clause of an ALTER TABLE. Any change to the columns counts, since it moves them in the events.
func mayChangeRows(clause sqltext.Tokens) bool {
	verb, object := clause.At(0), clause.At(1)
	isIndex := object.Is("index", "key", "unique", "fulltext", "spatial", "foreign", "constraint", "check")
	switch {
	case len(clause) == 0:
		return false
	case verb.Is("add"): // a primary key turns NULL into zero
		return !isIndex && !object.Is("partition") || clause.Has("primary")
	case verb.Is("alter"):
		return !isIndex && !clause.Has("default")
	case verb.Is("drop", "rename"):
		return !isIndex
	case verb.Is("force", "nowait"):
		return mayChangeRows(clause[1:])
	case verb.Is("algorithm", "lock", "wait", "comment", "auto_increment", "row_format", "key_block_size", "enable", "disable"),
		verb.Is("engine") && clause[1:].Skip("=").At(0).Is("innodb"):
		value := clause[1:].Skip("=")
		return len(value) == 0 || mayChangeRows(value[1:]) // options need no comma between them
	default:
		return true
	}
}

// readWrite finds the target of an INSERT, REPLACE, UPDATE or DELETE, if it names one table and runs no stored function.
func (st *statement) readWrite(ts sqltext.Tokens) {
	rest, ok := st.addTarget(ts.Skip("insert", "replace", "update", "delete", "low_priority", "high_priority", "delayed", "ignore", "into", "from"))
	switch verb := ts.At(0); {
	case verb.Is("update"):
		ok = ok && rest.At(0).Is("set")
	case verb.Is("delete"):
		ok = ok && (len(rest) == 0 || rest[0].Is("where", "order", "limit"))
	}
	rest.Walk(func(ts sqltext.Tokens) { ok = ok && !mayRunFunction(ts) })
	if ok {
		st.effect = targetRows
	} else {
		st.targets = nil
	}
}

// builtIn is the words before a parenthesis that are known to call no stored function: enough for a heartbeat or a counter.
var builtIn = []string{
	"values", "value", "row", "where", "and", "or", "not", "in", "if", "ifnull", "coalesce", "least", "greatest", "concat",
	"now", "sysdate", "current_timestamp", "utc_timestamp", "unix_timestamp", "from_unixtime", "name_const",
}

// mayRunFunction judges some tokens, outside their parentheses. A subquery may read a view that calls a function.
func mayRunFunction(ts sqltext.Tokens) bool {
	for i := 1; i < len(ts); i++ {
		name := ts[i-1]
		isCall := ts[i].Kind == sqltext.Group && name.Kind != sqltext.Group && (name.Kind != sqltext.Sign || !isASCII(name.Text))
		if isCall && (!name.Is(builtIn...) || ts.At(i-2).Is(".")) {
			return true
		}
	}
	return ts.Has("select", "table")
}
