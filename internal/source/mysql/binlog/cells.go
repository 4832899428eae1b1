package binlog

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/source/mysql"
	"github.com/cache-stoker/stoker/internal/source/mysql/sqltext"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// cell returns a decoded value as a query would give it, and reports false where only the server can say that.
func (c *column) cell(value any) (_ sqldb.Cell, ok bool) {
	if value == nil {
		return sqldb.Cell{Null: true}, true
	}
	var out sqldb.Cell
	switch v := value.(type) {
	case float64:
		return sqldb.Cell{Text: string(sqldb.AppendFloat(nil, v, 64))}, c.Definition == "double"
	case int64:
		if c.Type == "bit" {
			return sqldb.Cell{Number: strconv.FormatUint(uint64(v), 10)}, true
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
		ok = ok && (c.characters == nil || mysql.IsBinary(c.Type)) && !strings.Contains(c.Definition, "zerofill")
	}
	return out, ok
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
