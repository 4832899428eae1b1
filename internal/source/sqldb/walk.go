package sqldb

import (
	"context"
	"errors"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

const (
	shortestStride = 1_000
	longestStride  = 100_000
	// strideTries is how often one stride may fail before the walk does.
	strideTries = 4
)

// Count returns the number of ids. It counts in strides, so that no query is long.
func (tb *Table) Count(ctx context.Context) (int64, error) { return tb.walk(ctx, nil) }

// EachID passes every id to yield; the slice is reused. An id may come twice, since a stride that fails
// is read again. After an error, what was yielded is incomplete.
func (tb *Table) EachID(ctx context.Context, yield func(id []byte)) error {
	_, err := tb.walk(ctx, yield)
	return err
}

// walk calls IDs until none is left. Each stride has its own ticket, so that urgent work can come between,
// and so that a retry waits out the budget's back-off.
func (tb *Table) walk(ctx context.Context, yield func(id []byte)) (total int64, err error) {
	var at source.Cursor
	strides, failures := newWalkPace(tb.ks.QueryLimit()), 0
	for {
		stride := strides.batchSize()
		var n int
		var took time.Duration
		err := tb.server.budget.Do(ctx, budget.Bulk, func(t *budget.Ticket) (err error) {
			start := time.Now()
			at, n, err = tb.IDs(ctx, t, at, stride, yield)
			took = time.Since(start)
			return err
		})
		if err != nil {
			failures++
			wouldRecur := errors.Is(err, source.ErrConfig) || errors.Is(err, errIDChanged) || tb.rowFault(err)
			if wouldRecur || failures == strideTries || ctx.Err() != nil {
				return 0, err
			}
			strides = newWalkPace(tb.ks.QueryLimit())
			continue
		}
		total += int64(n)
		if n < stride {
			return total, nil
		}
		strides.learn(statementCost{ids: stride, took: took})
		failures = 0
	}
}
