package prewarm

import (
	"context"
	"slices"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// pageSize is how many ids one range query reads.
const pageSize = 1000

// A chooser returns the next batch each time it is called.
type chooser func(context.Context, *budget.Ticket) (batch, error)

// pager is a source that can read ranges of whole rows.
type pager interface {
	Page(ctx context.Context, t *budget.Ticket, from source.Cursor, limit int) (source.Page, error)
	Reread(ctx context.Context, t *budget.Ticket, p source.Page) ([]source.Row, error)
}

func (o *Options) ids() string {
	if o.Keyspace.Prewarm == nil {
		return ""
	}
	return o.Keyspace.Prewarm.IDs
}

func (o *Options) chooser() chooser {
	pages, canPage := o.Source.(pager)
	switch {
	case o.ids() != "":
		return o.listed()
	case canPage && !o.Overwrite: // a refresh must read the entry before it loads the row
		return o.everyRow(pages)
	default:
		return o.everyID()
	}
}

// everyRow reads ranges of whole rows, which is cheaper for the database than being asked for them by id.
func (o *Options) everyRow(pages pager) chooser {
	cursor := o.From.Cursor
	return func(ctx context.Context, t *budget.Ticket) (batch, error) {
		page, err := pages.Page(ctx, t, cursor, pageSize)
		cursor = page.Next
		return batch{page: &page, next: page.Next, last: page.Done}, err
	}
}

// everyID reads ids alone.
func (o *Options) everyID() chooser {
	cursor := o.From.Cursor
	return func(ctx context.Context, t *budget.Ticket) (batch, error) {
		var ids []string
		next, n, err := o.Lister.IDs(ctx, t, cursor, source.MaxBatch, func(id []byte) { ids = append(ids, string(id)) })
		cursor = next
		return batch{ids: slices.Compact(ids), next: next, last: n < source.MaxBatch}, err
	}
}

// listed follows the ids query, in its order.
func (o *Options) listed() chooser {
	var rest []string
	var total int
	return func(ctx context.Context, t *budget.Ticket) (_ batch, err error) {
		if total == 0 {
			rest, err = o.Lister.SelectIDs(ctx, t, o.ids())
			total = len(rest)
		}
		ids := rest[:min(len(rest), source.MaxBatch)]
		rest = rest[len(ids):]
		return batch{ids: ids, total: total, last: len(rest) == 0}, err
	}
}
