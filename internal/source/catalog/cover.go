package catalog

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source/reads"
)

// cover adds a gap, and the block that closes it, unless changes to one use of a table lead to their keys.
func (c *comparison) cover(use reads.Use) {
	other := func(b keyspace.FollowedTable) bool { return !b.Matches(use.Schema, use.Table) }
	followed := slices.DeleteFunc(slices.Clone(c.Tables), other)
	written := slices.DeleteFunc(slices.Clone(c.blocks), other)
	if slices.ContainsFunc(followed, func(b keyspace.FollowedTable) bool {
		return c.ks.Keys.Single() || b.IDs == nil && holdsIn(use, b.Columns)
	}) || slices.ContainsFunc(written, func(b keyspace.FollowedTable) bool { return c.trusts(b, use) }) {
		return
	}
	draft := c.draft(use)
	c.Missing = with(c.Missing, draft)
	switch {
	case len(followed) == 0:
		c.gap("the query reads the table %q, and no block follows it; add %s", draft.Table, draft)
	case slices.ContainsFunc(c.Uses, func(u reads.Use) bool {
		return u.Name == use.Name && !slices.EqualFunc(u.Parts, use.Parts, slices.Equal)
	}):
		c.gap("the query reads the table %q in more than one way, and the blocks do not follow them all; add %s", draft.Table, draft)
	case use.HoldsID():
		c.gap("the query ties the key's id to %s in the table %q, and its block has %s; write it as %s",
			quotedList(use.IDColumns()), draft.Table, quotedList(followed[0].Columns), draft)
	case holdsAPart(use):
		c.gap("the table %q holds only some parts of the key, so a query has to find the rest; write its block as %s", draft.Table, draft)
	default:
		c.gap("the query does not show that %s in the table %q is the key's id; write its block as %s", quotedList(followed[0].Columns), draft.Table, draft)
	}
}

// trusts reports whether the user's block is taken to cover a use of its table, although the query does not show it.
func (c *comparison) trusts(block keyspace.FollowedTable, use reads.Use) bool {
	anyUse := func(match func(reads.Use) bool) bool { return slices.ContainsFunc(c.Uses, match) }
	switch {
	case block.IDs != nil: // unless it is there for another use, as in a self-join
		return !use.HoldsID() || !anyUse(func(u reads.Use) bool { return u.Name == use.Name && !u.HoldsID() })
	case use.HoldsID():
		return false
	case block.Columns == nil: // the id comes from a recursive query, so that there is nothing to compare with
		return !anyUse(holdsAPart)
	case contradicts(use, block.Columns):
		return false
	default:
		return !anyUse(func(u reads.Use) bool { return u.Name == use.Name && holdsIn(u, block.Columns) })
	}
}

// holdsIn reports whether the query shows that some columns hold the key's parts, in order.
func holdsIn(use reads.Use, columns []string) bool {
	return slices.EqualFunc(use.Parts, columns, containsFold)
}

// contradicts reports whether the query shows that a part is in another column, or that its column holds something else.
func contradicts(use reads.Use, columns []string) bool {
	for i, name := range columns {
		tied := use.Parts[i]
		if tied != nil && !containsFold(tied, name) || tied == nil && use.Join != nil && strings.EqualFold(use.Join.Column, name) {
			return true
		}
	}
	return false
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

func quotedList(names []string) string { return listOf(names, strconv.Quote) }

func listOf(names []string, write func(string) string) string {
	written := make([]string, len(names))
	for i, name := range names {
		written[i] = write(name)
	}
	return strings.Join(written, ", ")
}
