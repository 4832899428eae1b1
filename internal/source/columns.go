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

// PrimaryKey returns the columns of a table's primary key, in order; none for a view.
func (s *Source) PrimaryKey(ctx context.Context, t *budget.Ticket, table string) (columns []string, err error) {
	var parts []struct {
		Column string `db:"Column_name"`
	}
	err = s.Select(ctx, t, &parts, "SHOW KEYS FROM "+QuoteTable(table)+" WHERE Key_name = 'PRIMARY'")
	for _, part := range parts {
		columns = append(columns, part.Column)
	}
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
