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
	stride, failures := shortestStride, 0
	for {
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
			stride = shortestStride
			continue
		}
		total += int64(n)
		if n < stride {
			return total, nil
		}
		stride, failures = nextStride(stride, took, aim(tb.ks.QueryLimit())), 0
	}
}

// nextStride grows a stride that was quick and shrinks one that was slow.
func nextStride(stride int, took, aim time.Duration) int {
	switch {
	case took < aim/4:
		return min(stride*4, longestStride)
	case took > aim*2:
		return max(stride/2, shortestStride)
	default:
		return stride
	}
}
