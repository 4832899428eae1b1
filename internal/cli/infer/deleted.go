package infer

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/sqldb"
)

// liveTexts are what a text column holds for a row that is not deleted.
var liveTexts = []string{"0", "N", "n", "F", "false", "no"}

// findDeletion drafts the condition that leaves out deleted rows, and takes them from the specimens.
func (d *draft) findDeletion() {
	for i := range d.columns {
		c := &d.columns[i]
		if !sqldb.MarksDeletion(c.Name) || d.isPart(c.Name) {
			continue
		}
		condition, isLive := d.liveCondition(c)
		switch {
		case condition == "":
			continue
		case d.cachesDeleted(c, isLive):
			d.unsure("query", "%q may mark deleted rows, but the sample has entries for such rows. If the app does not cache them, add WHERE %s", c.Name, condition)
		default:
			d.condition = condition
			// If that is wrong, such a row's key is only deleted, unless the format has a marker to write.
			d.guess(!slices.ContainsFunc(d.specimens, (*specimen).isUsualMarker), "query", "by its name, %q marks deleted rows, so the query leaves them out. If the app caches them too, remove the WHERE", c.Name)
			for _, s := range d.specimens {
				s.rows = only(s.rows, func(row object) bool { return isLive(row[c.Name]) })
			}
		}
		return
	}
}

// liveCondition returns the test for a row that is not deleted, in SQL and in Go; "" if the type suggests none.
func (d *draft) liveCondition(c *column) (string, func(cell gjson.Result) bool) {
	name := d.sql.quote(c.Name)
	live, text := "0", "0"
	switch {
	case c.isTime() && c.nullable:
		return name + " IS NULL", func(cell gjson.Result) bool { return cell.Type == gjson.Null }
	case c.isBoolean():
		live, text = "FALSE", "false"
	case c.Type == source.Integer:
	case c.Type == source.Text && !c.isBinary():
		seen := votes[string]{}
		for _, s := range d.specimens {
			for _, row := range s.rows {
				seen[row[c.Name].Str]++
			}
		}
		if slices.Contains(liveTexts, seen.winner()) {
			text = seen.winner()
		}
		live = d.sql.literal(text)
	default:
		return "", nil
	}
	condition := name + " = " + live
	if c.nullable {
		condition = "(" + condition + " OR " + name + " IS NULL)"
	}
	return condition, func(cell gjson.Result) bool { return cell.Type == gjson.Null || strings.EqualFold(cell.String(), text) }
}

// cachesDeleted reports whether the app seems to cache deleted rows: most entries are of such rows, or one
// shows the mark itself. Any other entry of a deleted row may simply be stale.
func (d *draft) cachesDeleted(c *column, isLive func(gjson.Result) bool) bool {
	valued := withRows(withValues(d.specimens))
	deleted := only(valued, func(s *specimen) bool {
		return !slices.ContainsFunc(s.rows, func(row object) bool { return isLive(row[c.Name]) })
	})
	isMark := func(l leaf) bool {
		return d.column(l.member) == c && l.value.Type != gjson.JSON && l.value.String() != "" && !slices.Contains(liveTexts, l.value.String())
	}
	marked := slices.ContainsFunc(deleted, func(s *specimen) bool { return slices.ContainsFunc(s.leaves, isMark) })
	return marked || 2*len(deleted) > len(valued)
}
