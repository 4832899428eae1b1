package mysql

import (
	"bytes"
	"database/sql"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A server sends a BIT as bytes or as decimal digits, depending on its version, the expression and the
// plan, and reports the same type for both. So "5" may be 5 or 53, and statements select each BIT column
// a second time, as a number, behind the query's own columns.

const numberPrefix = "stoker_number_"

// numberName names the second column of a BIT or a TIMESTAMP. It is short whatever the first is called.
func numberName(name string) string {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return fmt.Sprintf("%s%x", numberPrefix, hash.Sum64())
}

// everything is the select list for whole rows.
func (l *layout) everything() string {
	var list strings.Builder
	list.WriteString("*")
	for _, c := range l.columns {
		switch {
		case c.kind == instantKind:
			list.WriteString(", " + unixSeconds(quote(c.name)) + " AS " + numberName(c.name))
		case c.bit:
			list.WriteString(", CAST(" + quote(c.name) + " AS UNSIGNED) AS " + numberName(c.name))
		}
	}
	return list.String()
}

// hasNumbers reports whether everything selects some column a second time.
func (l *layout) hasNumbers() bool {
	return slices.ContainsFunc(l.columns, func(c column) bool { return c.bit || c.kind == instantKind })
}

// ownColumns leaves out the numbers that everything added.
func ownColumns(types []*sql.ColumnType) []*sql.ColumnType {
	for len(types) > 1 && strings.HasPrefix(types[len(types)-1].Name(), numberPrefix) {
		types = types[:len(types)-1]
	}
	return types
}

// readBit puts digits in a BIT column's cell. It reports false if it would have to guess.
func (c *column) readBit(bits *cell, row []cell) bool {
	switch {
	case c.number >= 0:
		bits.text = append(bits.text[:0], row[c.number].text...)
	case mayBeText(bits.text):
		return false
	default:
		bits.text = strconv.AppendUint(bits.text[:0], bitValue(bits.text), 10)
	}
	return true
}

// mayBeText reports whether a BIT's bytes could be digits, or bytes that MySQL has converted to UTF-8.
func mayBeText(bits []byte) bool {
	return len(bytes.Trim(bits, "0123456789")) == 0 || utf8.Valid(bits) && utf8.RuneCount(bits) < len(bits)
}

func bitValue(bigEndian []byte) (n uint64) {
	for _, b := range bigEndian {
		n = n<<8 | uint64(b)
	}
	return n
}
