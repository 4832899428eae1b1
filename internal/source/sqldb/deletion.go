package sqldb

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
	"github.com/cache-stoker/stoker/internal/source/sqltext"
)

var deletionName = regexp.MustCompile(`^(is|gmt|soft|date)?(del|delete|deleted|discarded)(at|on|time|date|flag|state|status|mark)?$`)

// MarksDeletion reports whether a column has one of the names under which frameworks mark a row as deleted.
func MarksDeletion(column string) bool {
	return deletionName.MatchString(strings.ToLower(strings.ReplaceAll(column, "_", "")))
}

// IgnoredDeletionMark returns a column that marks rows as deleted, in a table that the query names, if the query
// neither mentions nor selects any such column. Otherwise it returns "".
func (tb *Table) IgnoredDeletionMark(ctx context.Context, t *budget.Ticket) (string, error) {
	schema, err := tb.Describe(ctx, t)
	words := sqltext.Words(tb.ks.Query)
	selected := slices.ContainsFunc(schema.Columns, func(c source.Column) bool { return MarksDeletion(c.Name) })
	if err != nil || selected || slices.ContainsFunc(words, MarksDeletion) {
		return "", err
	}
	query, args := tb.server.dialect.ColumnsOf(slices.Compact(slices.Sorted(slices.Values(words))))
	var columns []string
	err = tb.server.Select(ctx, t, &columns, query, args...)
	if i := slices.IndexFunc(columns, MarksDeletion); i >= 0 {
		return columns[i], err
	}
	return "", err
}
