package source

import (
	"context"

	"github.com/cache-stoker/stoker/internal/source/budget"
)

// Lister lists a keyspace's ids, which prewarms and filters need and refreshes do not. The slices that
// it passes to yield are reused.
type Lister interface {
	Budget() *budget.Budget
	Describe(ctx context.Context, t *budget.Ticket) (Schema, error)

	// IDs yields the next limit ids, in order. n is below limit only at the end. An id may come twice.
	// A row that has no key gets an id that no key of another row has.
	IDs(ctx context.Context, t *budget.Ticket, from Cursor, limit int, yield func(id []byte)) (next Cursor, n int, err error)
	// Newest returns the highest ids above a cursor, highest first.
	Newest(ctx context.Context, t *budget.Ticket, above Cursor, limit int) ([]string, error)
	// SelectIDs returns the ids that a query of the user's chooses.
	SelectIDs(ctx context.Context, t *budget.Ticket, query string) ([]string, error)

	// EachID yields every id, perhaps some twice, and Count counts them. Both take their own tickets.
	EachID(ctx context.Context, yield func(id []byte)) error
	Count(ctx context.Context) (int64, error)
}

// Cursor is a place in the order of ids. The zero Cursor is before the first. After is the source's own text, and
// may hold any bytes; only for an integer id is it known to be the id.
type Cursor struct {
	After   string
	Started bool

	// Ahead is the source's own: what it has read beyond After. Pass it on, to save queries, but do not store it.
	Ahead any `json:"-"`
}

// Page is the ids above From and up to Next, each with all its rows.
type Page struct {
	Rows       []Row
	From, Next Cursor
	Done       bool // no id follows
	// Digests is the source's own: what tells it, in a second read, that a row has not changed.
	Digests []uint64
}
