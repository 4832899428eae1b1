package postgres

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"io"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// rows implements driver.Rows.
type rows struct {
	session *session
	results *pgconn.MultiResultReader // nil once they have ended
	result  *pgconn.ResultReader
	fields  []pgconn.FieldDescription
	types   []string
}

// nameTypes reports whether the type of every column is known.
func (r *rows) nameTypes() (all bool) {
	r.types, all = make([]string, len(r.fields)), true
	for i, f := range r.fields {
		r.types[i] = r.session.typeName(f.DataTypeOID)
		all = all && r.types[i] != ""
	}
	return all
}

func (r *rows) Columns() []string {
	names := make([]string, len(r.fields))
	for i, f := range r.fields {
		names[i] = f.Name
	}
	return names
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) string { return r.types[i] }

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	const header = 4
	declared := int64(r.fields[i].TypeModifier) - header
	return declared >> 16, declared & 0xffff, r.types[i] == "NUMERIC" && declared >= 0
}

var one, zero = []byte("1"), []byte("0")

func (r *rows) Next(dest []driver.Value) error {
	if r.results == nil {
		return io.EOF
	}
	if !r.result.NextRow() {
		return cmp.Or(r.Close(), io.EOF)
	}
	for i, text := range r.result.Values() {
		switch {
		case text == nil:
			dest[i] = nil
		case r.types[i] == "BYTEA":
			dest[i] = Bytes(text)
		case r.types[i] == "BOOL" && text[0] == 't':
			dest[i] = one
		case r.types[i] == "BOOL":
			dest[i] = zero
		default:
			dest[i] = text
		}
	}
	return nil
}

// Bytes returns what a printed bytea holds.
func Bytes(printed []byte) []byte {
	raw, _ := hex.AppendDecode([]byte{}, bytes.TrimPrefix(printed, []byte(`\x`))) // it is valid, since Printing asks for hex
	return raw
}

// Close reads what is left, and leaves the session outside any transaction, or closed.
func (r *rows) Close() error {
	if r.results == nil {
		return nil
	}
	err, conn := r.results.Close(), r.session.conn
	r.results = nil
	if _, tooLong := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); tooLong {
		return &pgconn.PgError{Severity: "ERROR", Code: limitExceeded, Message: "a row is too large"}
	}
	if !conn.IsClosed() && conn.TxStatus() != 'I' { // after an error, the server skips the rest of a batch
		ctx, cancel := context.WithTimeout(context.Background(), sqldb.ClientMargin)
		defer cancel()
		if conn.Exec(ctx, "ROLLBACK").Close() != nil {
			_ = conn.Close(ctx)
		}
	}
	return err
}
