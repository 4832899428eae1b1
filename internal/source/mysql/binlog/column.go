package binlog

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/mysql"
)

// column has what events leave out by default: a column's name, sign and character set.
type column struct {
	Name       string `db:"name"`
	Position   int    `db:"position"` // from 1
	Type       string `db:"type"`
	Definition string `db:"definition"` // the type in full, as enum('a','b')
	Unsigned   bool   `db:"is_unsigned"`
	Bytes      int64  `db:"bytes"`
	Charset    string `db:"charset"`
	OldTime    bool   `db:"old_time"`
	Expression string `db:"expression"` // if it is generated

	characters characters // nil unless its text has to be converted to UTF-8
}

func columnsOf(ctx context.Context, server *mysql.Server, ticket *budget.Ticket, t tableName) (columns []column, err error) {
	err = server.Select(ctx, ticket, &columns, `SELECT COLUMN_NAME AS name, ORDINAL_POSITION AS position, DATA_TYPE AS type, COLUMN_TYPE AS definition,
		COLUMN_TYPE LIKE '%unsigned%' AS is_unsigned, COALESCE(CHARACTER_OCTET_LENGTH, 0) AS bytes, COALESCE(CHARACTER_SET_NAME, '') AS charset,
		`+mysql.OldTimeFormat+` AS old_time, COALESCE(GENERATION_EXPRESSION, '') AS expression
		FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION`, t.schema, t.name)
	return columns, err
}

// isMadeOf reports whether the column is generated from another. MySQL garbles the strings in an expression, so that it
// cannot be cut into tokens.
func (c *column) isMadeOf(other column) bool {
	return c.Expression != "" && hasWord(strings.ToLower(strings.ReplaceAll(c.Expression, "``", "`")), strings.ToLower(other.Name), false)
}

// columnNamed returns nil if there is none.
func columnNamed(columns []column, name string) *column {
	if i := slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return &columns[i]
	}
	return nil
}

var integerBits = map[string]uint{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

// Readable reports whether the values of a column of this type can be read as ids.
func Readable(dataType string) bool {
	switch dataType {
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "decimal", "date", "uuid":
		return true
	default:
		return integerBits[dataType] > 0 || mysql.IsBinary(dataType)
	}
}

// text returns a decoded cell as a query would print it.
func (c *column) text(cell any) (string, bool) {
	v := reflect.ValueOf(cell)
	if bits := integerBits[c.Type]; bits > 0 {
		switch {
		case v.CanUint():
			return strconv.FormatUint(v.Uint(), 10), true
		case !v.CanInt():
			return "", false
		case c.Unsigned:
			return strconv.FormatUint(uint64(v.Int())<<(64-bits)>>(64-bits), 10), true
		default:
			return strconv.FormatInt(v.Int(), 10), true
		}
	}
	raw, ok := bytesOf(cell)
	switch {
	case !ok || !Readable(c.Type):
		return "", false
	case c.Type == "binary":
		return padded(raw, int(c.Bytes)), true
	case c.Type == "uuid":
		return keyspace.UUID.Text([]byte(padded(raw, 16)))
	case c.characters != nil:
		text, rest := c.characters.convert(raw)
		return text, rest == ""
	default:
		return raw, true
	}
}

func bytesOf(cell any) (string, bool) {
	switch cell := cell.(type) {
	case string:
		return strings.Clone(cell), true // or it would keep the whole event in memory
	case []byte:
		return string(cell), true
	default:
		return "", false
	}
}

// padded gives a value of a fixed length back the zeros at its end, which the log drops.
func padded(raw string, length int) string {
	return raw + strings.Repeat("\x00", max(length-len(raw), 0))
}
