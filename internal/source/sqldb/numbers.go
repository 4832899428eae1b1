package sqldb

import (
	"database/sql"
	"fmt"
	"hash/fnv"
	"strings"
)

// Some cells cannot be understood as the server prints them. Statements select such a column a second time,
// as a number, behind the query's own columns.

const numberPrefix = "stoker_number_"

// numberName names the second column of a Type with a Number. It is short whatever the first is called.
func numberName(name string) string {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return fmt.Sprintf("%s%x", numberPrefix, hash.Sum64())
}

// selectedTwice is false of an Instant that is cached as the server prints it.
func (c column) selectedTwice() bool { return c.Number != "" && (c.Kind == utcTime || !c.Instant) }

// numberIn returns the cell of the second column, or nil if the result lacks it.
func (c *column) numberIn(row []cell) []byte {
	if c.number < 0 {
		return nil
	}
	return row[c.number].text
}

// everything is the select list for whole rows.
func (l *layout) everything() string {
	var list strings.Builder
	list.WriteString("*")
	for _, c := range l.columns {
		if c.selectedTwice() {
			list.WriteString(", " + fmt.Sprintf(c.Number, l.dialect.Quote(c.name)) + " AS " + numberName(c.name))
		}
	}
	return list.String()
}

// ownColumns leaves out the numbers that everything added.
func ownColumns(types []*sql.ColumnType) []*sql.ColumnType {
	for len(types) > 1 && strings.HasPrefix(types[len(types)-1].Name(), numberPrefix) {
		types = types[:len(types)-1]
	}
	return types
}
