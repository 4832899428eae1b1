package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"

	"github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/problem"
)

// cuts are the warnings with which a server, having reached a limit, returns a part of a value or NULL in
// its place. Other warnings, such as for a division by zero or a CAST, belong to what the query means.
var cuts = map[string]problem.Problem{
	"1139": problem.New("gave up on a regular expression; simplify it"),
	"1256": problem.New("left out a result of UNCOMPRESS that is larger than max_allowed_packet; raise that, or select less"),
	"1260": problem.New("cut a GROUP_CONCAT or JSON_ARRAYAGG at group_concat_max_len; aggregate fewer rows"),
	"1265": problem.New("cut a value to the width of a column in a recursive query or JSON_TABLE; widen that column"),
	"1301": problem.New("left out a result that is larger than max_allowed_packet; raise that, or select less"),
	"1931": problem.New("ended the query early, at max_recursive_iterations or LIMIT ROWS EXAMINED; raise that limit"),
	"4040": problem.New("gave up on JSON that is nested too deeply; select the document whole"),
}

var tooManyWarnings = problem.New("gave more warnings than max_error_count lets it list, and one may be for a value that it cut; " +
	"run the query and SHOW WARNINGS, and remove their cause")

// cutError is the server's objection to a statement whose rows have all been read. It quotes no value.
type cutError struct{ what problem.Problem }

func (e cutError) Error() string { return "the server " + e.what.Error() }

// Unwrap lets it pass for an error of the statement, rather than of the server.
func (e cutError) Unwrap() error { return &mysql.MySQLError{Message: e.Error()} }

// driverRows is what database/sql uses of the driver's rows.
type driverRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
}

// checkedRows end in an error if the statement's warnings, which the driver ignores, say that a value was cut.
type checkedRows struct {
	driverRows
	findCut func() error
}

// Next implements driver.Rows.
func (r *checkedRows) Next(dest []driver.Value) error {
	err := r.driverRows.Next(dest)
	if !errors.Is(err, io.EOF) {
		return err
	}
	if err := r.Close(); err != nil { // which frees the connection for another statement
		return err
	}
	if err := r.findCut(); err != nil {
		return err
	}
	return io.EOF
}

// findCut returns a cutError if the last statement's warnings call for one.
func (s *session) findCut(ctx context.Context) error {
	if s.wire.endedWithoutWarnings() {
		return nil
	}
	count := ""
	err := s.show(ctx, "COUNT(*) WARNINGS", func(row []string) { count = row[0] })
	if err != nil || count == "0" {
		return err
	}
	listed, cut := 0, problem.Problem{}
	err = s.show(ctx, "WARNINGS", func(row []string) {
		listed++
		level, code := row[0], row[1]
		if !cut.Exists() && level != "Note" {
			cut = cuts[code]
		}
	})
	switch {
	case err != nil:
		return err
	case cut.Exists():
		return cutError{cut}
	case count != fmt.Sprint(listed):
		return cutError{tooManyWarnings}
	default:
		return nil
	}
}

func (s *session) show(ctx context.Context, what string, each func(row []string)) error {
	rows, err := s.driverConn.QueryContext(ctx, "SHOW "+what, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	values := make([]driver.Value, len(rows.Columns()))
	row := make([]string, len(values))
	for {
		err := rows.Next(values)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for i, value := range values {
			var text sql.NullString
			if err := text.Scan(value); err != nil {
				return err
			}
			row[i] = text.String
		}
		each(row)
	}
}
