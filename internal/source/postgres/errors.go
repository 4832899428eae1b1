package postgres

import (
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// The server's error codes.
const (
	queryCanceled = "57014"
	limitExceeded = "54000"
)

var outOfTime = problem.New("the query ran out of time; make it quicker, or raise query_timeout")

// Code returns the SQLSTATE of an error that is the server's answer, and "" for any other.
func Code(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code
	}
	return ""
}

// connectError puts on one line the driver's error, which has one for each attempt.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

func (e connectError) Error() string {
	lines := slices.Compact(strings.Split(e.error.Error(), "\n\t"))
	// By default TLS is only preferred, so its refusal is not the cause if another attempt was made.
	others := slices.DeleteFunc(slices.Clone(lines[1:]), func(line string) bool { return strings.HasSuffix(line, "server refused TLS connection") })
	if len(others) == 0 {
		others = lines[1:]
	}
	return strings.TrimSpace(lines[0] + " " + strings.Join(others, ", and "))
}

func connectionDied(err error) bool {
	if _, refused := errors.AsType[*pgconn.ConnectError](err); refused {
		return false
	}
	return slices.Contains([]string{"57P01", "57P02", "57P05"}, Code(err)) || // ended by the server, or idle for too long
		slices.ContainsFunc([]error{io.ErrUnexpectedEOF, io.EOF, syscall.ECONNRESET, syscall.EPIPE, driver.ErrBadConn},
			func(target error) bool { return errors.Is(err, target) })
}

// Fault implements sqldb.Dialect. A function can raise any error, so a row may be the cause of all but the classes
// that are known to concern the whole statement.
func (dialect) Fault(err error) sqldb.Fault {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	_, refused := errors.AsType[*pgconn.ConnectError](err)
	inClass := func(classes ...string) bool { return slices.Contains(classes, answer.Code[:min(2, len(answer.Code))]) }
	switch {
	case connectionDied(err):
		return sqldb.ConnectionLost
	case !ok || refused:
		return sqldb.ServerFailed
	case answer.Code == queryCanceled:
		return sqldb.TimedOut
	case answer.Code == "08P01" && answer.Severity == "ERROR": // the query has a placeholder of its own
		return sqldb.BadStatement
	case inClass("08", "53", "57"): // the connection, the server's resources, and its shutdown
		return sqldb.ServerFailed
	case inClass("42", "3F", "0A", "25", "40", "55", "58"): // syntax and grants, no schema, not supported, transactions, locks and the disk
		return sqldb.BadStatement
	case answer.Code == "22021" || answer.Code == "22P05":
		return sqldb.BadText
	default:
		return sqldb.BadRow
	}
}

// safeText says what an error that a row can cause means, and its cure.
func safeText(code string) problem.Problem {
	switch code {
	case queryCanceled:
		return outOfTime
	case limitExceeded:
		return problem.New("a row is too large to read; select less of it")
	case "21000":
		return problem.New("a subquery returns more than one row; correct the rows, or give it a LIMIT 1")
	case "22012":
		return problem.New("a number is divided by zero; correct the row, or divide by NULLIF(…, 0)")
	case "22P02", "22003", "22007", "22008":
		return problem.New("a value does not fit the type that it is cast to; correct the row, or the cast")
	case "22021", "22P05":
		return problem.New("text does not fit the database's encoding, or UTF-8; correct the row")
	default:
		return problem.New("the server's message may quote a value; run the query in a console to read it")
	}
}

// Censor implements sqldb.Dialect.
func (dialect) Censor(err error) error { return reworded(Code(err), safeText(Code(err))) }

func reworded(code string, p problem.Problem) error {
	return problem.New("%w; %s", &pgconn.PgError{Severity: "ERROR", Code: code, Message: p.Cause}, p.Cure)
}

// Cause implements sqldb.Dialect.
func (dialect) Cause(err error) problem.Problem {
	return problem.New("PostgreSQL error %s: %v", Code(err), safeText(Code(err)))
}

// Cure implements sqldb.Dialect.
func (d dialect) Cure(err error, settings string) string {
	if err == nil || d.Fault(err) != sqldb.BadStatement {
		return ""
	}
	switch Code(err) {
	case "42601", "08P01", "42P18":
		return "correct the SQL in " + settings + ", which may hold no placeholder and no second statement"
	case "42703", "42702":
		return "correct the column's name in " + settings + ", in double quotes if it has capitals"
	default:
		return ""
	}
}
