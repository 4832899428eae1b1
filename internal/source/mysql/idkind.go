package mysql

import (
	"database/sql"

	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

func idKindOf(t *sql.ColumnType) sqldb.IDKind {
	name := t.DatabaseTypeName()
	switch kindOf(name) {
	case sqldb.Integer:
		if name != "YEAR" && name != "BIT" { // YEAR reads 30 as 2030, and BIT is not sent as a number
			return sqldb.IntegerID
		}
	case sqldb.Decimal:
		if _, scale, _ := t.DecimalSize(); scale == 0 {
			return sqldb.IntegerID
		}
	case sqldb.Text:
		if name != "ENUM" && name != "SET" && name != "TIME" && name != "NULL" { // which sort unlike their text
			return sqldb.TextID
		}
	case sqldb.Binary:
		if name != "GEOMETRY" && name != "VECTOR" {
			return sqldb.BinaryID
		}
	case sqldb.Date:
		return sqldb.DateID
	default:
	}
	return sqldb.NoID
}
