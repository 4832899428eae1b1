package mysql

import (
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/problem"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// maxScale is the most digits that a FLOAT can declare. A larger scale stands for none.
const maxScale = 30

// Type implements sqldb.Dialect.
func (dialect) Type(column *sql.ColumnType) sqldb.Type {
	name := column.DatabaseTypeName()
	t := sqldb.Type{Kind: kindOf(name), ID: idKindOf(column), Long: isLong(name), Scale: -1}
	if _, scale, ok := column.DecimalSize(); ok && scale <= maxScale {
		t.Scale = int(scale)
	}
	switch {
	case name == "TIMESTAMP":
		t.Instant, t.Number = true, unixSeconds
	case name == "BIT":
		t.Number, t.Mend = "CAST(%[1]s AS UNSIGNED)", readBit
	case name == "FLOAT" && t.Scale >= 0:
		t.Mend = restoreScale
	}
	return t
}

func kindOf(typeName string) sqldb.Kind {
	switch strings.TrimPrefix(typeName, "UNSIGNED ") {
	case "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "YEAR", "BIT":
		return sqldb.Integer
	case "DECIMAL":
		return sqldb.Decimal
	case "FLOAT", "DOUBLE":
		return sqldb.Float
	case "JSON":
		return sqldb.JSON
	case "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "GEOMETRY", "VECTOR":
		return sqldb.Binary
	case "DATE":
		return sqldb.Date
	case "DATETIME", "TIMESTAMP":
		return sqldb.DateTime
	default:
		return sqldb.Text
	}
}

func isLong(typeName string) bool {
	return strings.HasSuffix(typeName, "TEXT") || strings.HasSuffix(typeName, "BLOB") ||
		typeName == "JSON" || typeName == "GEOMETRY" || typeName == "VECTOR"
}

// restoreScale rewrites a FLOAT(m,d) with the digits that the server sent. The driver keeps only a
// float32, whose shortest form may have others: 1234567.2 for 1234567.25.
func restoreScale(t *sqldb.Type, text, _ []byte) (mended []byte, fault problem.Problem) {
	single, _ := strconv.ParseFloat(string(text), 32)
	sent, _ := strconv.ParseFloat(strconv.FormatFloat(single, 'f', t.Scale, 64), 64)
	return sqldb.AppendFloat(text[:0], sent, 64), problem.Problem{}
}

// takenForRepeat is true of a time that the session's clock also showed an hour before the instant that it is taken for.
const takenForRepeat = "FROM_UNIXTIME(UNIX_TIMESTAMP(%[1]s) - 3600) = %[1]s"

// unixSeconds is the SQL for a TIMESTAMP's instant. Oracle MySQL, which alone runs the comment, passes one out of a derived
// table by its clock time, and then takes an hour that the session's zone repeats for either. The first is chosen, as for a DATETIME.
const unixSeconds = "UNIX_TIMESTAMP(%[1]s) - IF((FALSE /*!50708 OR TRUE */) AND " + takenForRepeat + ", 3600, 0)"

// instants gives a time that was on the clock twice the first.
func instants(printed []string) (query string, args []any) {
	one := fmt.Sprintf("UNIX_TIMESTAMP(%[1]s) - IF("+takenForRepeat+", 3600, 0)", "?")
	for _, clock := range printed {
		args = append(args, clock, clock, clock)
	}
	return "SELECT " + one + strings.Repeat(", "+one, len(printed)-1), args
}
