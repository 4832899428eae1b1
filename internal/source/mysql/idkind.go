package mysql

import (
	"database/sql"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

// idKind is how the values of an id column are written and compared.
type idKind uint8

const (
	noID idKind = iota // a type that cannot be an id
	integerID
	textID // the only kind in which the server takes different bytes for equal
	binaryID
	dateID
)

func idKindOf(t *sql.ColumnType) idKind {
	name := t.DatabaseTypeName()
	switch kindOf(name) {
	case integerKind:
		if name != "YEAR" && name != "BIT" { // YEAR reads 30 as 2030, and BIT is not sent as a number
			return integerID
		}
	case decimalKind:
		if _, scale, _ := t.DecimalSize(); scale == 0 {
			return integerID
		}
	case textKind:
		if name != "ENUM" && name != "SET" && name != "TIME" && name != "NULL" { // which sort unlike their text
			return textID
		}
	case binaryKind:
		if name != "GEOMETRY" && name != "VECTOR" {
			return binaryID
		}
	case dateKind:
		return dateID
	default:
	}
	return noID
}

// canWrite reports whether a value of this kind could be written as id.
func (k idKind) canWrite(id string) bool {
	switch k {
	case integerID:
		return keyspace.IsInteger(id)
	case textID:
		return utf8.ValidString(id)
	case dateID:
		_, err := time.Parse(time.DateOnly, id)
		return err == nil
	default:
		return true
	}
}

// arg gives an id the column's type. Sent as text, a long integer could be compared as a float.
func (k idKind) arg(id string) any {
	if k == binaryID {
		return []byte(id)
	}
	if k == integerID {
		if n, err := strconv.ParseInt(id, 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(id, 10, 64); err == nil {
			return n
		}
	}
	return id
}

// canonical returns a cell's text as it stands in a key.
func (k idKind) canonical(text []byte) []byte {
	if k == integerID {
		return trimZerofill(text)
	}
	return text
}
