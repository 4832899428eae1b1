package mysql

import (
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// errLate stands for a result that ended well, but after its time limit. Oracle MySQL can cut a function
// short at the limit, and send what it then returns with no error.
var errLate = reworded(mysql.MySQLError{Number: erMySQLTimeLimit}, outOfTime)

var outOfTime = problem.New("the query ran out of time; make it quicker, or raise query_timeout")

// The server's error numbers.
const (
	erNoDatabase       = 1046
	erAmbiguousColumn  = 1052
	erUnknownColumn    = 1054
	erDuplicateColumn  = 1060
	erParse            = 1064
	erSyntax           = 1149
	erCollationMix2    = 1267
	erCollationMix3    = 1270
	erCollationMixN    = 1271
	erInvalidString    = 1300
	erConnectionKilled = 1927
	erMariaDBTimeLimit = 1969
	erMySQLTimeLimit   = 3024
	erJSONPath         = 3143
	erCannotConvert    = 3854
	erCannotCollate    = 3988
	erIdleTooLong      = 4031
)

// Fault implements sqldb.Dialect.
func (dialect) Fault(err error) sqldb.Fault {
	switch {
	case connectionDied(err):
		return sqldb.ConnectionLost
	case serverFailed(err):
		return sqldb.ServerFailed
	case !rowFault(err):
		return sqldb.BadStatement
	case timedOut(err):
		return sqldb.TimedOut
	case outsideCharset(err):
		return sqldb.BadText
	default:
		return sqldb.BadRow
	}
}

func hasNumber(err error, numbers ...uint16) bool {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, answer.Number)
}

func connectionDied(err error) bool {
	return errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) ||
		hasNumber(err, erConnectionKilled, erIdleTooLong)
}

// outsideCharset reports whether a query failed on text that a column's character set cannot hold.
func outsideCharset(err error) bool {
	return hasNumber(err, erCollationMix2, erCollationMix3, erCollationMixN, erInvalidString, erCannotConvert, erCannotCollate)
}

func timedOut(err error) bool { return hasNumber(err, erMariaDBTimeLimit, erMySQLTimeLimit) }

// rowFault reports whether one row can be the cause of an error. A stored function can raise any error,
// so that is assumed of all but those that are known to concern the whole statement.
func rowFault(err error) bool {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok || serverFailed(err) {
		return false
	}
	switch answer.Number {
	case erMariaDBTimeLimit, erMySQLTimeLimit, erJSONPath:
		return true
	case erAmbiguousColumn, 1356, 1449, 1615, // the query or a view is wrong
		1205, 1412, // a lock wait, or a table that is being altered
		1021, 1030, 1194, 1195: // a full disk, or a damaged table
		return false
	}
	// The standard's classes: syntax and grants, no database, not supported, transactions, and KILL QUERY.
	return !slices.Contains([]string{"42", "3D", "0A", "25", "40", "70"}, string(answer.SQLState[:2]))
}

// safeText says what an error that a row can cause means, and its cure.
func safeText(err error) problem.Problem {
	switch {
	case timedOut(err):
		return outOfTime
	case hasNumber(err, 1264, 1690):
		return problem.New("a number is out of range; correct the row, or CAST unsigned operands AS SIGNED")
	case hasNumber(err, 1242):
		return problem.New("a subquery returns more than one row; correct the rows, or give it a LIMIT 1")
	case hasNumber(err, 3140, 3141, erJSONPath, 3146, 3156):
		return problem.New("a JSON function was given what it cannot read; correct the row, or test it with JSON_VALID")
	case hasNumber(err, 1038):
		return problem.New("a row is too large to sort; select less of it, or raise the server's sort_buffer_size")
	case outsideCharset(err):
		return problem.New("text does not fit a character set or collation; CONVERT it in the query")
	default:
		return problem.New("the server's message may quote a value; run the query in a console to read it")
	}
}

// Censor implements sqldb.Dialect. It returns any error that cannot quote a row as it is.
func (dialect) Censor(err error) error {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	_, cut := errors.AsType[cutError](err)
	if !ok || cut || !rowFault(err) {
		return err
	}
	return reworded(*answer, safeText(err))
}

func reworded(answer mysql.MySQLError, p problem.Problem) error {
	answer.Message = p.Cause
	return problem.New("%w; %s", &answer, p.Cure)
}

// Cause implements sqldb.Dialect.
func (dialect) Cause(err error) problem.Problem {
	if cut, ok := errors.AsType[cutError](err); ok {
		return problem.New("the server %v", cut.what)
	}
	answer, _ := errors.AsType[*mysql.MySQLError](err)
	return problem.New("MySQL error %d: %v", answer.Number, safeText(err))
}

// Cure implements sqldb.Dialect.
func (dialect) Cure(err error, settings string) string {
	switch {
	case hasNumber(err, erParse, erSyntax):
		return "correct the SQL in " + settings + ", which may hold no ? placeholder and no second statement"
	case hasNumber(err, erUnknownColumn, erAmbiguousColumn):
		return "correct the column's name in " + settings
	case hasNumber(err, erDuplicateColumn):
		return "give each column its own name with AS"
	case hasNumber(err, erNoDatabase):
		return "name the database after the / in the DSN"
	default:
		return ""
	}
}

// serverFailed tells trouble with the whole server from an objection to one statement.
func serverFailed(err error) bool {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return true
	}
	switch answer.Number {
	case 1040, 1203, 1226, // too many connections, or a user's limit reached
		1037, 1041, 1135, // out of memory or threads
		1044, 1045, 1049, 1129, 1130, 1698, 1820, 1862, 3118, 4151, // no session for this user
		1053, 1927, 4031: // shutting down, or the connection was ended
		return true
	}
	return string(answer.SQLState[:2]) == "08" // the standard's class of connection errors
}
