package prewarm

import (
	"context"

	"github.com/cache-stoker/stoker/internal/budget"
	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/tally"
)

// pageSize is how many ids one range query reads.
const pageSize = 1000

// A chooser returns the next batch each time it is called.
type chooser func(context.Context, *budget.Ticket) (batch, error)

func (o *Options) ids() string {
	if o.Keyspace.Prewarm == nil {
		return ""
	}
	return o.Keyspace.Prewarm.IDs
}

func (o *Options) chooser() chooser {
	table := o.Source.Table(o.Keyspace)
	switch {
	case o.ids() != "":
		return o.listed(table)
	case o.Overwrite:
		return o.everyID(table)
	default:
		return o.everyRow(table)
	}
}

// everyRow reads ranges of whole rows, which is cheaper for MySQL than being asked for them by id.
func (o *Options) everyRow(table *source.Table) chooser {
	cursor := o.From.Cursor
	return func(ctx context.Context, t *budget.Ticket) (batch, error) {
		page, err := table.Page(ctx, t, cursor, pageSize)
		cursor = page.Next
		write := func(t *budget.Ticket) (tally.Counts, error) { return o.Writer.FillPage(ctx, t, o.Keyspace, page) }
		return batch{write: write, next: page.Next, last: page.Done}, err
	}
}

// everyID reads ids alone, because a refresh must read the entry before it loads the row.
func (o *Options) everyID(table *source.Table) chooser {
	cursor := o.From.Cursor
	return func(ctx context.Context, t *budget.Ticket) (batch, error) {
		var ids []string
		next, n, err := table.IDs(ctx, t, cursor, source.MaxBatch, func(id []byte) { ids = append(ids, string(id)) })
		cursor = next
		return batch{write: o.byID(ctx, ids), next: next, last: n < source.MaxBatch}, err
	}
}

// listed follows the ids query, in its order.
func (o *Options) listed(table *source.Table) chooser {
	var rest []string
	var total int
	return func(ctx context.Context, t *budget.Ticket) (_ batch, err error) {
		if total == 0 {
			rest, err = table.SelectIDs(ctx, t, o.ids())
			total = len(rest)
		}
		ids := rest[:min(len(rest), source.MaxBatch)]
		rest = rest[len(ids):]
		return batch{write: o.byID(ctx, ids), total: total, last: len(rest) == 0}, err
	}
}

func (o *Options) byID(ctx context.Context, ids []string) func(*budget.Ticket) (tally.Counts, error) {
	write := o.Writer.Fill
	if o.Overwrite {
		write = o.Writer.Reload
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = o.Keyspace.Key(id)
	}
	return func(t *budget.Ticket) (tally.Counts, error) { return write(ctx, t, o.Keyspace, keys, false) }
}
