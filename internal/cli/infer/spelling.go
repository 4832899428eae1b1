package infer

import (
	"fmt"
	"strings"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/config"
	"github.com/cache-stoker/stoker/internal/source/catalog"
)

// spelling is one database's SQL for what no format setting can write. Each expression is NULL for a NULL. They join
// text, since the servers' own JSON objects differ: some sort the members, and some readers need the class first.
type spelling struct {
	quote   func(name string) string
	literal func(text string) string
	concat  func(texts ...string) string
	text    func(c *column, sql string) string
	boolean func(c *column, sql string) string
	// time also says whether JSON has that text as a string.
	time func(d *draft, f *field, style codec.TimeStyle) (sql string, isString bool)
	// clock makes an instant the time that the session prints for it.
	clock func(c *column, sql string) string
	// milliseconds cuts off the rest of a time's fraction.
	milliseconds func(f *field, sql string) string

	// These are formats.
	orElse, jsonString, number, base64, unixSeconds string
	// document passes JSON on. Other text would add members to the JSON round it, so it has the row skipped.
	document string
}

func (o Options) spelling() *spelling {
	if o.Kind() == config.Postgres {
		return &postgresSpelling
	}
	return &mysqlSpelling
}

// quoteTable writes "table" or "schema.table" for SQL.
func (sp *spelling) quoteTable(label string) string {
	name := catalog.NameOf(label)
	if name.Schema == "" {
		return sp.quote(name.Table)
	}
	return sp.quote(name.Schema) + "." + sp.quote(name.Table)
}

func inQuotes(text string) string { return fmt.Sprintf("'%s'", strings.ReplaceAll(text, "'", "''")) }
