package keyspace

import (
	"slices"
	"strings"
)

// Follow keeps a keyspace in step with its source's changes, which are read from the log or polled for.
type Follow struct {
	Delete bool            // a changed key is deleted, rather than refreshed
	Tables []FollowedTable // none for the one table that the query reads
	// ChangedAt is the column that is polled in place of the log, or "".
	ChangedAt string
}

// Polls reports whether the keyspace is followed by polling a column.
func (ks *Keyspace) Polls() bool { return ks.Follow != nil && ks.Follow.ChangedAt != "" }

// DeletesChanged reports whether the keyspace is followed, and its changed keys are deleted.
func (ks *Keyspace) DeletesChanged() bool { return ks.Follow != nil && ks.Follow.Delete }

// Action returns the setting action.
func (f *Follow) Action() string {
	if f.Delete {
		return "delete"
	}
	return "refresh"
}

// FollowedTable says which keys a change to a table's row concerns. For a single key, every change counts.
type FollowedTable struct {
	// Either may end in *, which stands for any text. Schema is "" for the database in the DSN.
	Schema, Name string
	// Except are names that fit Name, and are not its shards. Each may end in *.
	Except []string

	// Columns hold the key's parts, in order; nil leaves them to the query, or to the key's names. With IDs there is
	// one, which holds the values to look the ids up by.
	Columns []string
	// IDs is a SELECT of the ids, cut at each place that takes the list of values; nil if Columns hold the id.
	IDs []string
	// Watch are the columns that the values depend on, besides those that the query reads; nil if that is not said.
	Watch []string
	// ChangedAt replaces the keyspace's for this table, unless it is "".
	ChangedAt string
}

func (t FollowedTable) String() string { return strings.TrimPrefix(t.Schema+"."+t.Name, ".") }

// Matches reports whether a table is this one, or one of its shards. Case is ignored, as some servers ignore it.
func (t FollowedTable) Matches(schema, name string) bool {
	leftOut := slices.ContainsFunc(t.Except, func(pattern string) bool { return matches(pattern, name) })
	return t.InSchema(schema) && matches(t.Name, name) && !leftOut
}

// InSchema reports whether the table, or some of its shards, can be in a schema.
func (t FollowedTable) InSchema(schema string) bool { return matches(t.Schema, schema) }

func matches(pattern, name string) bool {
	if prefix, sharded := strings.CutSuffix(pattern, "*"); sharded {
		return strings.HasPrefix(strings.ToLower(name), strings.ToLower(prefix))
	}
	return strings.EqualFold(pattern, name)
}

// Followed returns the keyspaces that have a follow block.
func (s Set) Followed() Set {
	return s.Where(func(k *Keyspace) bool { return k.Follow != nil })
}

// ByFeed groups the followed keyspaces of one source: those that follow its log, and those that poll it. No group is empty.
func (s Set) ByFeed() (groups []Set) {
	for _, polls := range []bool{false, true} {
		if group := s.Followed().Where(func(k *Keyspace) bool { return k.Polls() == polls }); len(group) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}
