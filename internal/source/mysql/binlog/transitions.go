package binlog

import (
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cache-stoker/stoker/internal/codec"
	"github.com/cache-stoker/stoker/internal/source"
)

// noteTransitions adds to a change the numbers that it replaced in one row, if the image is the one from before it.
func (rule *rule) noteTransitions(c *source.Change, id string, e *replication.RowsEvent, image int) {
	isDelete := e.Type() == replication.EnumRowsEventTypeDelete
	if !rule.ks.MayHaveCounters() || c.New || !isDelete && image%2 == 1 {
		return
	}
	for i := range rule.all {
		column := &rule.all[i]
		at := column.Position - 1
		// The image after an update may leave out what has not changed.
		if at >= int(e.ColumnCount) || rule.watch.ignored[at] || !isDelete && slices.Contains(e.SkippedColumns[image+1], at) {
			continue
		}
		t := source.Transition{Column: column.Name, From: column.number(e.Rows[image][at])}
		if !isDelete {
			t.To = column.number(e.Rows[image+1][at])
		}
		c.NoteTransition(id, t)
	}
}

// number returns a decoded cell as a query would print it, or "" if it is no number.
func (c *column) number(cell any) string {
	const longest = 80 // of a DECIMAL
	if c.Type == "float" || c.Type == "double" || c.Type == "year" || c.Type == "bit" {
		cell = fmt.Sprint(cell)
		c = &column{Type: "varchar"}
	}
	if c.characters != nil { // which are learnt only from ids. All sets but the wide ones have ASCII's digits
		c = &column{Type: c.Type}
	}
	if text, ok := c.text(cell); ok && len(text) <= longest && codec.IsNumber(text) {
		return text
	}
	return ""
}
