package sqldb

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

// statement is SQL and the arguments of its placeholders. Ids travel only as arguments. Lists of
// placeholders are written here because sqlx.In would count a ? in the user's strings and comments.
type statement struct {
	text string
	args []any

	limit     time.Duration  // 0 for the keyspace's
	took      *time.Duration // if set, receives the time taken, without the wait for the budget
	readsNone bool           // so its errors can quote no value
}

// Derived is the FROM clause of a keyspace's statements. The newline ends a comment on the query's last line.
func Derived(ks *keyspace.Keyspace) string { return " FROM (" + ks.Query + "\n) AS stoker_source" }

// selectFrom selects from all of a keyspace's rows.
func selectFrom(d Dialect, ks *keyspace.Keyspace, what string) statement {
	return statement{text: d.Spelling().Select + what + Derived(ks)}
}

func limitTo(n int) string { return " LIMIT " + strconv.Itoa(n) }

func (st statement) then(text string) statement {
	st.text += text
	return st
}

func (st statement) within(limit time.Duration) statement {
	st.limit = limit
	return st
}

func (st statement) timed(took *time.Duration) statement {
	st.took = took
	return st
}

// noRows selects only the columns.
func (tb *Table) noRows() statement {
	st := selectFrom(tb.server.dialect, tb.ks, "*")
	st.readsNone = true
	if tb.ks.OrderBy != "" {
		st = st.then(" ORDER BY " + tb.ks.OrderBy + "\n")
	}
	return st.then(limitTo(0))
}

func (l *layout) where(what string, w *condition) statement {
	return statement{text: l.dialect.Spelling().Select + what + Derived(l.ks) + " WHERE " + w.String(), args: w.args}
}

// whereIn selects from the rows with one of the ids, of which there must be at least one.
func (l *layout) whereIn(what string, ids []string) statement {
	w := condition{dialect: l.dialect, args: make([]any, 0, len(ids))}
	w.among(&l.key, ids)
	return l.where(what, &w)
}

// whereBetween selects from the rows whose id is above one cursor and at most the other. A zero
// cursor leaves its side open.
func (l *layout) whereBetween(what string, above, upTo source.Cursor) statement {
	w := condition{dialect: l.dialect}
	switch {
	case above.Started:
		w.above(&l.key, l.key.idAt(above))
	case len(l.key.parts) == 1:
		w.WriteString(l.idList() + " IS NOT NULL")
	default: // a row that lacks a part is a stray
		w.WriteString("TRUE")
	}
	if len(l.key.parts) > 1 && l.dialect.Spelling().ComparesRows {
		for _, p := range l.key.parts {
			w.WriteString(" AND " + p.name + " IS NOT NULL")
		}
	}
	if upTo.Started {
		w.WriteString(" AND ")
		w.atMost(&l.key, l.key.idAt(upTo))
	}
	return l.where(what, &w)
}

// batch selects the rows of some ids.
func (l *layout) batch(ids []string) statement {
	return l.whereIn(l.everything(), ids).then(l.rowOrder())
}

// firstAbove selects from the first rows above a cursor.
func (l *layout) firstAbove(what string, from source.Cursor, limit int) statement {
	return l.whereBetween(what, from, source.Cursor{}).then(l.idOrder() + limitTo(limit))
}

// highestAbove selects the ids above a cursor, highest first.
func (l *layout) highestAbove(from source.Cursor) statement {
	return l.whereBetween(l.distinctID(), from, source.Cursor{}).then(l.orderByID(" DESC"))
}

// idsAhead selects the first ids of a range. DISTINCT would keep only one of alice and ALICE.
func (l *layout) idsAhead(above, upTo source.Cursor, limit int) statement {
	what := l.distinctID()
	if l.key.folds() {
		what = l.idList()
	}
	return l.whereBetween(what, above, upTo).then(l.idOrder() + limitTo(limit))
}

// anyID selects one id, whichever comes cheapest.
func (l *layout) anyID() statement {
	return l.whereBetween(l.idList(), source.Cursor{}, source.Cursor{}).then(limitTo(1))
}

// single selects the rows of a single key. A derived table may lose its ORDER BY, so the query is
// wrapped only to give it another, or to select some columns twice where order does not matter.
func (l *layout) single() statement {
	wrapped := selectFrom(l.dialect, l.ks, l.everything())
	switch {
	case l.ks.OrderBy != "":
		return wrapped.then(" ORDER BY " + l.orderWithinID())
	case slices.ContainsFunc(l.columns, column.selectedTwice) && (l.ks.Shape != keyspace.Rows || l.dialect.Spelling().KeepsOrder):
		return wrapped
	default:
		return statement{text: l.ks.Query}
	}
}

// idList is the select list of the key's parts.
func (l *layout) idList() string {
	names := make([]string, len(l.key.parts))
	for i, p := range l.key.parts {
		names[i] = p.name
	}
	return strings.Join(names, ", ")
}

// distinctID is the select list that gives each id once. Only in shape "rows" should ids repeat.
func (l *layout) distinctID() string {
	if l.ks.Shape == keyspace.Rows {
		return "DISTINCT " + l.idList()
	}
	return l.idList()
}

// exactIDs selects each id of a range once. DISTINCT would keep only one of alice and ALICE.
func (l *layout) exactIDs(above, upTo source.Cursor) statement {
	var what, groups, positions []string
	for n, p := range l.key.parts {
		if p.kind == TextID {
			what, groups = append(what, "MIN("+p.name+")"), append(groups, fmt.Sprintf(l.dialect.Spelling().AsBytes, p.name))
		} else {
			what, groups = append(what, p.name), append(groups, p.name)
		}
		positions = append(positions, strconv.Itoa(l.key.order[n]+1))
	}
	return l.whereBetween(strings.Join(what, ", "), above, upTo).then(" GROUP BY " + strings.Join(groups, ", ") + " ORDER BY " + strings.Join(positions, ", "))
}

func (l *layout) idOrder() string { return l.orderByID("") }

// orderByID is the ORDER BY of ids, with a direction for each part.
func (l *layout) orderByID(direction string) string {
	terms := make([]string, len(l.key.order))
	for n, i := range l.key.order {
		terms[n] = l.key.parts[i].name + direction
	}
	return " ORDER BY " + strings.Join(terms, ", ")
}

// rowOrder is the ORDER BY that arrays need, or nothing in the other shapes.
func (l *layout) rowOrder() string {
	if l.ks.Shape != keyspace.Rows {
		return ""
	}
	return l.idOrder() + ", " + l.orderWithinID()
}

// orderWithinID breaks ties by every column, so that two reads of the same rows compare equal whatever plan each had.
func (l *layout) orderWithinID() string {
	var terms, tieBreaks []string
	if l.ks.OrderBy != "" {
		terms = append(terms, l.ks.OrderBy+"\n")
	}
	for _, c := range l.columns {
		term, tieBreak := l.dialect.SortBy(l.dialect.Quote(c.name), c.Type)
		terms = append(terms, term)
		if tieBreak != "" {
			tieBreaks = append(tieBreaks, tieBreak)
		}
	}
	return strings.Join(append(terms, tieBreaks...), ", ")
}
