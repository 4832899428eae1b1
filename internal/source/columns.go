package source

import (
	"context"
	"strings"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/keyspace"
)

// Type is a family of column types that are written alike.
type Type uint8

// The families.
const (
	Text    Type = iota // and binary
	Integer             // and BIT
	Decimal
	Float
	JSON
	Date
	DateTime
)

// Column is one column of a keyspace's values.
type Column struct {
	Name   string
	Member string // its name in JSON; "" in shape "value"
	Type   Type
}

// Columns returns the columns that values are made of. In shape "value" there is one.
func (tb *Table) Columns(ctx context.Context, t *budget.Ticket) ([]Column, error) {
	l, err := tb.layout(ctx, t)
	if err != nil {
		return nil, err
	}
	families := map[kind]Type{
		integerKind: Integer, bitKind: Integer, booleanKind: Integer, bitBooleanKind: Integer,
		decimalKind: Decimal, floatKind: Float, jsonKind: JSON, dateKind: Date, dateTimeKind: DateTime,
	}
	if c := l.columns[l.value]; tb.ks.Shape == keyspace.Value {
		return []Column{{Name: c.name, Type: families[c.kind]}}, nil
	}
	columns := make([]Column, len(l.columns))
	for i, c := range l.columns {
		columns[i] = Column{c.name, l.members[i], families[c.kind]}
	}
	return columns, nil
}

// Declaration is what a table says of one of its columns.
type Declaration struct {
	Name     string `db:"Field"`
	Nullable string `db:"Null"` // "YES" or "NO"
	Key      string `db:"Key"`  // "PRI" in the primary key, and "" if no index starts with it
}

// Declarations returns the columns of a table or a view.
func (s *Source) Declarations(ctx context.Context, t *budget.Ticket, table string) (columns []Declaration, err error) {
	err = s.Select(ctx, t, &columns, "SHOW COLUMNS FROM "+QuoteTable(table))
	return columns, blame("the table's name", err)
}

// Quote writes a column's name for SQL.
func Quote(name string) string { return quote(name) }

// QuoteTable writes "table" or "database.table" for SQL. Either part may be in backticks already.
func QuoteTable(name string) string {
	parts := strings.SplitN(name, ".", 2)
	for i, part := range parts {
		parts[i] = quote(strings.Trim(part, "`"))
	}
	return strings.Join(parts, ".")
}

// CamelCase returns a column's name as member_names = "camel_case" writes it.
func CamelCase(name string) string { return camelCase(name) }
