package bloomsync

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
	"github.com/cache-stoker/stoker/internal/source/budget"
)

// The tail follows the rows that nobody announces, by reading every id above a floor. Ids are handed
// out in order but committed in any, so the floor waits below a gap until one of these has passed.
// From then on the gap is read with the others, less often.
const (
	gapWait    = time.Minute
	gapWaitIDs = 10_000
)

const (
	// tailLimit is the number of ids above the floor at which the tail gives up.
	tailLimit = 50_000
	// tailPatience bounds the wait for the budget, so that Tend soon checks on Redis again.
	tailPatience = 3 * time.Second
)

// firstFloor returns a floor for a filter that is about to be built; "" if ids are not integers.
func (f *Filter) firstFloor(ctx context.Context) (string, error) {
	t, err := f.opts.Lister.Budget().Acquire(ctx, budget.Bulk)
	if err != nil {
		return "", err
	}
	defer t.Release()
	ids, integers, err := f.newest(ctx, t, source.Cursor{}, gapWaitIDs)
	if !integers {
		return "", err
	}
	floor := "0"
	if len(ids) == gapWaitIDs || len(ids) > 0 && strings.HasPrefix(ids[0], "-") {
		floor = ids[0]
	}
	return raise(floor, ids), nil
}

// newest returns the highest ids above a cursor, lowest first, if ids are integers.
func (f *Filter) newest(ctx context.Context, t *budget.Ticket, above source.Cursor, limit int) (ids []string, integers bool, err error) {
	if schema, err := f.opts.Lister.Describe(ctx, t); !schema.IntegerID {
		return nil, false, err
	}
	ids, err = f.opts.Lister.Newest(ctx, t, above, limit)
	slices.Reverse(ids)
	return ids, err == nil, err
}

// turn waits for the budget to allow a poll's query.
func (f *Filter) turn(ctx context.Context) (*budget.Ticket, error) {
	ctx, cancel := context.WithTimeout(ctx, tailPatience)
	defer cancel()
	// Not Bulk: the query is small, and until it runs new rows are refused.
	t, err := f.opts.Lister.Budget().Acquire(ctx, budget.Refresh)
	if err != nil {
		return nil, fmt.Errorf("waiting for a turn at MySQL: %w", err)
	}
	return t, nil
}

// tail adds the ids above a floor and returns the next floor, or else why it cannot. It notes in g the
// gaps that the floor passes over.
func (f *Filter) tail(ctx context.Context, floor string, g *gaps, add func(ids []string) error) (next, trouble string, err error) {
	t, err := f.turn(ctx)
	if err != nil {
		return "", "", err
	}
	asked := time.Now()
	ids, integers, err := f.newest(ctx, t, source.Cursor{After: floor, Started: true}, tailLimit)
	t.Release()
	f.rest.after(asked, time.Now(), f.share())
	switch {
	case err != nil:
		return "", "", err
	case !integers:
		return "", "the ids are no longer integers", nil
	case len(ids) == tailLimit:
		return "", "more new ids appeared than can be followed", nil
	}

	var fresh []string
	seen, now := make(map[string]time.Time, len(ids)), time.Now()
	for i, id := range ids {
		since, known := f.seen[id]
		if !known {
			since, fresh = now, append(fresh, id)
		}
		seen[id] = since
		if asked.Sub(since) >= gapWait || len(ids)-i > gapWaitIDs {
			floor = id
		}
	}
	if err := add(fresh); err != nil {
		return "", "", err
	}
	f.seen = seen
	if len(fresh) > 0 {
		f.lastNewID = now
	}
	floor = raise(floor, ids)
	for _, id := range ids[:slices.Index(ids, floor)+1] {
		g.note([]byte(id))
	}
	return floor, "", nil
}

// raise moves a floor up through ascending ids for as long as they leave no gap.
func raise(floor string, ids []string) string {
	for _, id := range ids[slices.Index(ids, floor)+1:] {
		if n, err := strconv.ParseUint(floor, 10, 64); err != nil || id != strconv.FormatUint(n+1, 10) {
			break
		}
		floor = id
	}
	return floor
}
