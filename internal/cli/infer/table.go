package infer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/catalog"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// column is one of the table's.
type column struct {
	source.Column
	bare     string // its name, as bare has it
	declared string // its SQL type, as in "binary(16)"
	nullable bool
}

func (c column) declaredAs(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(c.declared, word) })
}

// isChoice reports whether the declaration lists values, which may be any words.
func (c column) isChoice() bool { return strings.Contains(c.declared, "('") }

func (c column) isBinary() bool {
	return !c.isChoice() && c.declaredAs("binary", "blob", "bytea") && c.Type == source.Text
}

func (c column) isBoolean() bool { return c.declared == "boolean" }

func (c column) isWhole() bool {
	return c.Type == source.Integer || c.Type == source.Decimal && c.declaredAs(",0)")
}

func (c column) isTime() bool { return c.Type == source.Date || c.Type == source.DateTime }

// table is a table or a view. It does not change once it is described, so drafts can share it.
type table struct {
	name       string
	from       string // what a FROM clause has for it
	columns    []column
	indexes    []catalog.Index // the unique ones first
	primaryKey []string
	small      bool // so it may be read by a column that has no index
}

const (
	// smallTable is the most rows that are read to try a column that has no index.
	smallTable = 10_000
	// probeRows is the most rows that the ids which are tried may have, by columns that are not unique.
	probeRows = 2000
)

// describe learns a table's columns and indexes.
func (s *session) describe(ctx context.Context, name string, mayBeView bool) (*table, error) {
	t := &table{name: name, from: s.spelling().quoteTable(name)}
	declared, err := read(ctx, s, func(ticket *budget.Ticket) ([]catalog.Declaration, error) {
		return s.db.Declarations(ctx, ticket, catalog.NameOf(name))
	})
	if err != nil {
		return nil, fmt.Errorf("reading the table's columns: %w; check --table, the DSN and the user's grants", err)
	}
	schema, err := read(ctx, s, func(ticket *budget.Ticket) (source.Schema, error) {
		return s.db.Table(t.verbatim(placement{keys: noID}, "*")).Describe(ctx, ticket)
	})
	if err != nil {
		return nil, err
	}
	for _, c := range declared {
		// SELECT * leaves out invisible columns.
		i := slices.IndexFunc(schema.Columns, func(selected source.Column) bool { return selected.Name == c.Name })
		if i >= 0 {
			t.columns = append(t.columns, column{schema.Columns[i], bare(c.Name), strings.ToLower(c.Type), c.Nullable})
		}
	}

	indexes, err := read(ctx, s, func(ticket *budget.Ticket) ([]catalog.Index, error) {
		return s.db.Indexes(ctx, ticket, catalog.NameOf(name))
	})
	if err != nil {
		return nil, fmt.Errorf("reading the table's indexes: %w", err)
	}
	for _, i := range indexes {
		if unusable := slices.IndexFunc(i.Columns, func(name string) bool { return t.named(name) == nil }); unusable >= 0 {
			i.Columns = i.Columns[:unusable]
		}
		if len(i.Columns) > 0 {
			t.indexes = append(t.indexes, i)
		}
		if i.Primary {
			t.primaryKey = i.Columns
		}
	}
	slices.SortStableFunc(t.indexes, func(a, b catalog.Index) int { return count(b.Unique) - count(a.Unique) })
	if len(t.indexes) == 0 && mayBeView { // to count its rows, the server may have to make them all
		return t, nil
	}
	rows, err := s.countRows(ctx, t, smallTable+1, "")
	t.small = rows <= smallTable
	return t, err
}

// countRows counts up to a limit, of all rows or of those that a WHERE clause finds.
func (s *session) countRows(ctx context.Context, t *table, limit int, where string, args ...any) (int, error) {
	var counts []int
	query := fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM %s%s LIMIT %d) AS head", t.from, where, limit)
	err := s.db.Budget().Do(ctx, budget.Bulk, func(ticket *budget.Ticket) error { return s.db.Select(ctx, ticket, &counts, query, args...) })
	return cmp.Or(counts...), err
}

// load reads the rows of some ids as they are, each TIMESTAMP with its Unix time.
func (s *session) load(ctx context.Context, t *table, p placement, ids []string) ([]source.Row, error) {
	selected := "*"
	for _, c := range only(t.columns, func(c column) bool { return c.Timestamp }) {
		selected += ", " + fmt.Sprintf(s.spelling().unixSeconds, s.spelling().quote(c.Name)) + " AS " + secondsOf(c.Name)
	}
	return read(ctx, s, func(ticket *budget.Ticket) ([]source.Row, error) {
		return source.LoadAll(ctx, s.db.Table(t.verbatim(p, selected)), ticket, ids)
	})
}

// rowsOf is load for a trial. It finds no rows if together they are too many, as in a column of statuses.
func (s *session) rowsOf(ctx context.Context, t *table, p placement, ids []string, maxRows int) ([][]object, error) {
	if !t.isUnique(p.columns) && len(p.columns) == 1 && len(ids) > 0 { // several columns are only ever those of an index, or the user's
		args := each(ids, func(id string) any {
			if p.format == "" {
				return id
			}
			raw, _ := p.format.Bytes(id) // what is not in the format finds no row
			return raw
		})
		marks := make([]string, len(ids))
		for i := range marks {
			marks[i] = s.db.Dialect().Placeholder(i + 1)
		}
		where := " WHERE " + s.spelling().quote(p.columns[0]) + " IN (" + strings.Join(marks, ", ") + ")"
		n, err := s.countRows(ctx, t, maxRows+1, where, args...)
		if s.db.Fault(err) == sqldb.BadRow { // the ids are not of the column's type
			err = nil
		}
		if err != nil || n == 0 || n > maxRows {
			return make([][]object, len(ids)), err
		}
	}
	rows, err := s.load(ctx, t, p, ids)
	return each(rows, parseRows), err
}

// verbatim returns a keyspace that reads some of the table's columns as they are.
func (t *table) verbatim(p placement, selected string) *keyspace.Keyspace {
	ks := &keyspace.Keyspace{Query: "SELECT " + selected + " FROM " + t.from, Shape: keyspace.Rows, IDFormat: p.format}
	ks.Keys, ks.IDColumn = p.template(p.columns, false)
	ks.Format = codec.Format{
		ValueMember: "\x00value", ExpiryMember: "\x00expiry", NoNullMarker: true, Text: true,
		Zone: time.Local, Rows: codec.RowStyle{Times: codec.Spaced},
	}
	ks.Lock = keyspace.PresetLock("stoker", ks.Keys)
	return ks
}

func (t *table) isPrimary(name string) bool { return slices.Equal(t.primaryKey, []string{name}) }

func (t *table) isUnique(columns []string) bool {
	return slices.ContainsFunc(t.indexes, func(i catalog.Index) bool { return i.Unique && len(without(i.Columns, columns)) == 0 })
}

// itemColumn returns the column of which a bare list would hold the values: the one that the key ends with, or else the primary key.
func (t *table) itemColumn(g *group) *column {
	named := only(t.columnNames(), func(name string) bool { return endAlike(g.nouns, nouns(name)) })
	return t.named(first(slices.Concat(named, t.primaryKey)))
}

// indexed reports whether some index starts with one of the columns.
func (t *table) indexed(columns []string) bool {
	return slices.ContainsFunc(t.indexes, func(i catalog.Index) bool { return slices.Contains(columns, i.Columns[0]) })
}

func (t *table) columnNames() []string {
	return each(t.columns, func(c column) string { return c.Name })
}

// find returns the first column that passes a test; nil if none does.
func (t *table) find(fits func(column) bool) *column {
	if i := slices.IndexFunc(t.columns, fits); i >= 0 {
		return &t.columns[i]
	}
	return nil
}

// named finds a column in any case.
func (t *table) named(name string) *column {
	return t.find(func(c column) bool { return strings.EqualFold(c.Name, name) })
}

// bare is a name without its case and its underscores.
func bare(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// column finds the column that a member is named after, in any case and with or without underscores.
func (t *table) column(member string) *column {
	spelt := bare(member)
	return cmp.Or(
		t.find(func(c column) bool { return c.Name == member }),
		t.find(func(c column) bool { return c.bare == spelt }),
		t.find(func(c column) bool { return c.bare == "is"+spelt }), // as Java names a boolean's getter
	)
}
