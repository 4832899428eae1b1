package binlog

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

// cell returns a decoded value as a query would give it, and reports false where only the server can say that.
func (c *column) cell(value any) (_ sqldb.Cell, ok bool) {
	if value == nil {
		return sqldb.Cell{Null: true}, true
	}
	out := sqldb.Cell{Kind: c.kind()}
	switch v := value.(type) {
	case float64:
		out.Text = string(sqldb.AppendFloat(nil, v, 64))
		return out, c.Definition == "double"
	case int64:
		if c.Type == "bit" {
			out.Number = strconv.FormatUint(uint64(v), 10)
			return out, true
		}
		if c.Type == "enum" {
			out.Text, ok = c.label(int(v))
			return out, ok
		}
	}
	switch c.Type {
	case "datetime", "json":
		out.Text, ok = bytesOf(value)
	case "timestamp":
		out.Text, ok = bytesOf(value)
		instant, err := time.Parse(time.DateTime, out.Text)
		out.Number, ok = fmt.Sprint(instant.Unix()), ok && err == nil
	case "uuid": // whose bytes MariaDB may have reordered
	default:
		out.Text, ok = c.text(value)
		// An ascii column can hold any byte, and the server sends ? for those that the set lacks.
		converted := c.characters != nil && !mysql.IsBinary(c.Type) || c.Charset == "ascii" && !isASCII(out.Text)
		ok = ok && !converted && !strings.Contains(c.Definition, "zerofill")
	}
	return out, ok
}

// kind is that of the column in a query's result, for the types that cell takes.
func (c *column) kind() sqldb.Kind {
	switch {
	case integerBits[c.Type] > 0:
		return sqldb.Integer
	case mysql.IsBinary(c.Type):
		return sqldb.Binary
	default:
		return kinds[c.Type]
	}
}

// kinds has the other types that are not Text.
var kinds = map[string]sqldb.Kind{
	"bit": sqldb.Integer, "decimal": sqldb.Decimal, "double": sqldb.Float, "json": sqldb.JSON,
	"date": sqldb.Date, "datetime": sqldb.DateTime, "timestamp": sqldb.DateTime,
}

// mayBePrintedOtherwise reports whether a query may give other text than cell does, with the same meaning: a CHAR with its
// padding, in one SQL mode, or a document with other digits. So such a column's cell is trusted only if it equals an entry's.
func (c *column) mayBePrintedOtherwise() bool { return c.Type == "char" || c.Type == "json" }

// label returns the text of an ENUM's nth value. The catalogue escapes some characters, and has ? for others.
func (c *column) label(n int) (string, bool) {
	labels := sqltext.Nest(c.Definition, sqltext.FromServer).At(1).Inner.Split(",")
	if n < 1 || n > len(labels) || strings.ContainsAny(c.Definition, `?\`) || c.Charset == "" || c.Charset == "binary" {
		return "", false
	}
	return labels[n-1].At(0).Unquoted(), true
}
