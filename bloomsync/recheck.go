package bloomsync

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"github.com/cache-stoker/stoker/internal/bloom/filter"
	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// spareRows lets one query reach the end of a range that has gained a few rows.
	spareRows = 100

	// Once a table has had no new id for quietAfter, its gaps are read at one id in quietPace.
	quietAfter = 10 * time.Minute
	quietPace  = time.Millisecond

	// A new id that is no integer can be anywhere, so each poll reads all ids: fewer than maxUnordered,
	// at one in unorderedPace.
	maxUnordered  = 20_000
	unorderedPace = 200 * time.Microsecond

	// maxSums bounds the checksums of pages that are no longer read.
	maxSums = 100 * maxRanges
)

var errUnordered = fmt.Errorf("new rows cannot be found among %d or more ids that are not integers; "+
	"have the apps announce every row, and set bloom.announced = true", maxUnordered)

// recheck is what a Filter remembers of the ids that it reads again.
type recheck struct {
	cursor  uint64 // where the last range ended
	rest    rest
	failure error // of the last read

	build string
	sums  map[source.Cursor]uint64 // of the pages whose ids that build was found to have
}

// recheckGaps reads the next range that has gaps, if it is time to.
func (f *Filter) recheckGaps(ctx context.Context, rec record, g *gaps, to target) error {
	re := &f.recheck
	floor, _ := strconv.ParseUint(rec.Floor, 10, 64)
	r, ok := g.next(re.cursor, floor)
	if !ok || !rec.complete() {
		return nil
	}
	if !re.rest.over(time.Now()) {
		return re.failure
	}
	from := source.Cursor{After: strconv.FormatUint(r.After, 10), Started: true}
	ids, more, err := f.readPage(ctx, &re.rest, from, int(r.IDs)+spareRows)
	if time.Since(f.lastNewID) > quietAfter {
		re.rest.atLeast(time.Duration(len(ids)) * quietPace)
	}
	var last uint64
	end := slices.IndexFunc(ids, func(id string) bool {
		last, _ = strconv.ParseUint(id, 10, 64)
		return last > r.Last
	})
	if end >= 0 {
		ids = ids[:end]
	}
	if end >= 0 || !more {
		last = r.Last
	}
	if err == nil {
		err = f.addLacking(ctx, rec, from, ids, to)
	}
	if err == nil {
		re.cursor = last
	}
	re.failure = err
	return err
}

// recheckAll reads every id of a keyspace whose ids are not integers.
func (f *Filter) recheckAll(ctx context.Context, rec record, to target) error {
	if rec.IDs >= maxUnordered {
		return errUnordered
	}
	ids, more, err := f.readPage(ctx, &f.rest, source.Cursor{}, maxUnordered)
	if err != nil {
		return err
	}
	f.rest.atLeast(time.Duration(len(ids)) * unorderedPace)
	if more {
		return errUnordered
	}
	return f.addLacking(ctx, rec, source.Cursor{}, ids, to)
}

func (f *Filter) readPage(ctx context.Context, r *rest, from source.Cursor, limit int) (ids []string, more bool, err error) {
	t, err := f.turn(ctx)
	if err != nil {
		return nil, false, err
	}
	defer t.Release()
	asked := time.Now()
	_, n, err := f.opts.Lister.IDs(ctx, t, from, limit, func(id []byte) { ids = append(ids, string(id)) })
	r.after(asked, time.Now(), f.share())
	return ids, n >= limit, err
}

// addLacking adds those ids of a page that the filter lacks. Redis is asked only if the page has changed,
// or the bitmap has: a new one may lack an id that passed the old one by chance.
func (f *Filter) addLacking(ctx context.Context, rec record, page source.Cursor, ids []string, to target) error {
	re := &f.recheck
	if re.sums == nil || re.build != rec.Build || len(re.sums) > maxSums {
		re.build, re.sums = rec.Build, map[source.Cursor]uint64{}
	}
	sum := fnv.New64a()
	for _, id := range ids {
		_, _ = sum.Write(append([]byte(id), 0)) // it never fails
	}
	if re.sums[page] == sum.Sum64() {
		return nil
	}
	answers, err := to.test(ctx, f.keys(ids)...)
	if err != nil {
		return err
	}
	var lacking []string
	for i, answer := range answers {
		if answer == filter.Absent {
			lacking = append(lacking, ids[i])
		}
	}
	if err := to.add(lacking); err != nil {
		return err
	}
	if !slices.Contains(answers, filter.Unfiltered) {
		re.sums[page] = sum.Sum64()
	}
	return nil
}
