package catalog

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/cache-stoker/stoker/internal/display"
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/reads"
)

// Draft is a table block for the user to paste.
type Draft struct {
	Table   string // its label
	Setting string // columns or ids with its value, or ""
	Guess   bool   // the query does not show how the table's rows lead to keys

	Reads keyspace.FollowedTable // its table and columns, unless it is a guess
}

// String writes the block as HCL, on one line.
func (d Draft) String() string {
	block := fmt.Sprintf("table %s {}", display.HCL(d.Table))
	if d.Setting != "" {
		block = fmt.Sprintf("table %s { %s }", display.HCL(d.Table), d.Setting)
	}
	if d.Guess {
		block += " # a guess, to be corrected"
	}
	return block
}

func (c *comparison) draft(use reads.Use) Draft {
	d := Draft{Table: ShortName(use.Schema, use.Table, c.database), Reads: keyspace.FollowedTable{Schema: use.Schema, Name: use.Table}}
	switch {
	case c.ks.Keys.Single():
	case use.HoldsID():
		d.Setting, d.Reads.Columns = columnsSetting(use.IDColumns()), use.IDColumns()
	case use.Join != nil:
		d.Setting, d.Reads.Columns = c.joinSetting(*use.Join), []string{use.Join.Column}
	case holdsAPart(use): // only the query itself knows the other parts
		parts, i := c.ks.IDColumns(), use.FirstPart()
		d.Setting, d.Reads.Columns = c.idsSetting(parts, "("+c.ks.Query+") AS q", parts[i], use.Parts[i][0]), use.Parts[i][:1]
	default:
		d.Setting, d.Guess = columnsSetting(c.ks.IDColumns()), true
		if i := slices.IndexFunc(c.Uses, reads.Use.HoldsID); i >= 0 {
			d.Setting = c.joinSetting(reads.Join{Column: "id", Table: c.Uses[i].Name, On: use.Table + "_id", IDColumns: c.Uses[i].IDColumns()})
		}
	}
	return d
}

func columnsSetting(columns []string) string {
	return "columns = [" + listOf(columns, display.HCL) + "]"
}

// with adds a block to a list, unless it is there.
func with(drafts []Draft, d Draft) []Draft {
	if slices.ContainsFunc(drafts, func(other Draft) bool { return other.String() == d.String() }) {
		return drafts
	}
	return append(drafts, d)
}

func (c *comparison) joinSetting(j reads.Join) string {
	if j.Table.Schema == c.database {
		j.Table.Schema = ""
	}
	return c.idsSetting(j.IDColumns, QuoteTable(c.dialect, j.Table), j.On, j.Column)
}

func (c *comparison) idsSetting(parts []string, from, on, changed string) string {
	quote := c.dialect.Quote
	return "ids = " + display.HCL(fmt.Sprintf("SELECT %s FROM %s WHERE %s IN (<%s>)", listOf(parts, quote), from, quote(on), changed))
}

var dotted = regexp.MustCompile(`^.*\..*$`)

// ShortName writes a table's name as a block's label has it.
func ShortName(schema, table, database string) string {
	table = dotted.ReplaceAllString(table, "`$0`")
	if schema == database {
		return table
	}
	return dotted.ReplaceAllString(schema, "`$0`") + "." + table
}
