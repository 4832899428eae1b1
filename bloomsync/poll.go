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

// A poll finds the rows that nobody announces, by reading every id above a floor. Ids are handed out in
// order but committed in any, so the floor waits below a gap until one of these has passed.
const (
	gapWait    = time.Minute
	gapWaitIDs = 10_000
)

const (
	// pollLimit is the number of ids above the floor at which polls give way to a rebuild.
	pollLimit = 50_000
	// pollPatience bounds the wait for the budget, so that Tend soon checks on Redis again.
	pollPatience = 3 * time.Second
	// rarePolls is the time between polls from which an app's filter is reported as behind.
	rarePolls = 10 * time.Second
)

// pollIfDue polls for new ids if it is time to. A poll's failure is returned until another poll succeeds.
func (f *Filter) pollIfDue(ctx context.Context, rec record, to target) error {
	if rec.Floor == "" { // there is no build yet, or the ids are not integers
		f.rest, f.failure = rest{}, nil
		return nil
	}
	f.rest.stagger(time.Now(), f.share())
	if f.rest.over(time.Now()) {
		f.failure = f.poll(ctx, rec.Floor, to)
	}
	return f.failure
}

// pollTrouble says why the polls do not keep up with the table, if they do not.
func (f *Filter) pollTrouble() string {
	switch {
	case f.failure != nil:
		return f.failure.Error()
	case f.app != nil && f.rest.pause > rarePolls:
		return fmt.Sprintf("polls for new ids are %v apart; give the query an index on its id column, "+
			"or raise the database's max_queries_per_second and max_connections", f.rest.pause.Round(time.Second))
	default:
		return ""
	}
}

// poll adds the ids above a floor, and then raises it.
func (f *Filter) poll(ctx context.Context, floor string, to target) error {
	next, rebuild, err := f.addNewest(ctx, floor, to)
	switch {
	case err != nil:
		return fmt.Errorf("polling for new ids: %w", err)
	case rebuild != "":
		return f.mayUnseal(ctx, "give_up", floor, rebuild)
	case next == floor:
		return nil
	}
	if err := f.step(ctx, "advance", "", floor, next).Err(); err != nil {
		return fmt.Errorf("checking the filter: %w", err)
	}
	return nil
}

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
	ctx, cancel := context.WithTimeout(ctx, pollPatience)
	defer cancel()
	// Not Bulk: the query is small, and until it runs new rows may be refused.
	t, err := f.opts.Lister.Budget().Acquire(ctx, budget.Refresh)
	if err != nil {
		return nil, fmt.Errorf("waiting for a turn at the database: %w", err)
	}
	return t, nil
}

// addNewest adds the ids above a floor and returns the next floor, or else why the filter has to be rebuilt.
func (f *Filter) addNewest(ctx context.Context, floor string, to target) (next, rebuild string, err error) {
	t, err := f.turn(ctx)
	if err != nil {
		return "", "", err
	}
	asked := time.Now()
	ids, integers, err := f.newest(ctx, t, source.Cursor{After: floor, Started: true}, pollLimit)
	t.Release()
	f.rest.after(asked, time.Now(), f.share())
	switch {
	case err != nil:
		return "", "", err
	case !integers:
		return "", "the ids are no longer integers", nil
	case len(ids) == pollLimit:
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
	if err := to.add(fresh); err != nil {
		return "", "", err
	}
	f.seen = seen
	return raise(floor, ids), "", nil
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
