package infer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/mysql"
)

// column is one of the table's.
type column struct {
	source.Column
	declared string // its SQL type, as in "binary(16)"
	nullable bool
}

func (c column) declaredAs(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(c.declared, word) })
}

// isChoice reports whether the declaration lists values, which may be any words.
func (c column) isChoice() bool { return strings.Contains(c.declared, "('") }

func (c column) isBinary() bool { return !c.isChoice() && c.declaredAs("binary", "blob") }

func (c column) isTime() bool { return c.Type == source.Date || c.Type == source.DateTime }

// index is one of the table's.
type index struct {
	name    string
	unique  bool
	columns []string
}

// table is a table or a view. It does not change once it is described, so drafts can share it.
type table struct {
	name    string
	columns []column
	indexes []index
}

// describe learns a table's columns and indexes.
func describe(ctx context.Context, r reader, name string) (*table, error) {
	t := &table{name: name}
	var declared []struct {
		mysql.Declaration
		Type string `db:"Type"`
	}
	if err := r.server.Select(ctx, r.ticket, &declared, "SHOW COLUMNS FROM "+mysql.QuoteTable(name)); err != nil {
		return nil, fmt.Errorf("reading the table's columns: %w; check --table, the DSN and the user's grants", err)
	}
	whole, _ := keyspace.ParseTemplate("table", false) // a single key, which needs no id column
	schema, err := r.server.Table(t.verbatim(placement{keys: whole}, "*")).Describe(ctx, r.ticket)
	if err != nil {
		return nil, err
	}
	for _, c := range declared {
		// SELECT * leaves out invisible columns.
		i := slices.IndexFunc(schema.Columns, func(selected source.Column) bool { return selected.Name == c.Name })
		if i >= 0 {
			t.columns = append(t.columns, column{schema.Columns[i], strings.ToLower(c.Type), c.Nullable == "YES"})
		}
	}

	var entries []struct {
		Index    string  `db:"Key_name"`
		Repeats  bool    `db:"Non_unique"`
		Column   *string `db:"Column_name"` // nil for an expression
		Kind     string  `db:"Index_type"`
		Position int     `db:"Seq_in_index"`
	}
	if err := r.server.Select(ctx, r.ticket, &entries, "SHOW INDEX FROM "+mysql.QuoteTable(name)); err != nil {
		return nil, fmt.Errorf("reading the table's indexes: %w", err)
	}
	for _, e := range entries {
		if e.Position == 1 {
			t.indexes = append(t.indexes, index{name: e.Index, unique: !e.Repeats})
		}
		last := &t.indexes[len(t.indexes)-1]
		findsEquals := e.Kind != "FULLTEXT" && e.Kind != "SPATIAL"
		if findsEquals && e.Column != nil && t.named(*e.Column) != nil && len(last.columns) == e.Position-1 {
			last.columns = append(last.columns, *e.Column)
		}
	}
	t.indexes = slices.DeleteFunc(t.indexes, func(i index) bool { return i.columns == nil })
	return t, nil
}

// countRows counts up to a limit, of all rows or of those that a WHERE clause finds.
func (t *table) countRows(ctx context.Context, r reader, limit int, where string, args ...any) (int, error) {
	var count []int
	query := fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM %s%s LIMIT %d) AS head", mysql.QuoteTable(t.name), where, limit)
	if err := r.server.Select(ctx, r.ticket, &count, query, args...); err != nil {
		return 0, err
	}
	return count[0], nil
}

// verbatim returns a keyspace that reads some of the table's columns as they are.
func (t *table) verbatim(p placement, selected string) *keyspace.Keyspace {
	ks := &keyspace.Keyspace{Query: "SELECT " + selected + " FROM " + mysql.QuoteTable(t.name), Shape: keyspace.Rows, IDFormat: p.format}
	ks.Keys, ks.IDColumn = p.template(p.columns, false)
	ks.Format = codec.Format{
		ValueMember: "\x00value", ExpiryMember: "\x00expiry", NoNullMarker: true, Text: true,
		Zone: time.Local, Rows: codec.RowStyle{Times: codec.Spaced},
	}
	ks.Lock = keyspace.PresetLock("stoker", ks.Keys)
	return ks
}

// uniqueFirst returns the indexes, the unique ones first.
func (t *table) uniqueFirst() []index {
	return slices.Concat(only(t.indexes, func(i index) bool { return i.unique }), only(t.indexes, func(i index) bool { return !i.unique }))
}

func (t *table) primaryKey() []string {
	for _, i := range t.indexes {
		if i.name == "PRIMARY" {
			return i.columns
		}
	}
	return nil
}

// indexed reports whether some index starts with one of the columns.
func (t *table) indexed(columns []string) bool {
	return slices.ContainsFunc(t.indexes, func(i index) bool { return slices.Contains(columns, i.columns[0]) })
}

func (t *table) columnNames() []string {
	return each(t.columns, func(c column) string { return c.Name })
}

// named finds a column as MySQL would, in any case.
func (t *table) named(name string) *column {
	i := slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return nil
	}
	return &t.columns[i]
}

// bare is a name without its case and its underscores.
func bare(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// column finds the column that a member is named after, in any case and with or without underscores.
func (t *table) column(member string) *column {
	for _, fits := range []func(column) bool{
		func(c column) bool { return c.Name == member },
		func(c column) bool { return bare(c.Name) == bare(member) },
		func(c column) bool { return bare(c.Name) == "is"+bare(member) }, // as Java names a boolean's getter
	} {
		if i := slices.IndexFunc(t.columns, fits); i >= 0 {
			return &t.columns[i]
		}
	}
	return nil
}
