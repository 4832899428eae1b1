package poll

import (
	"errors"
	"slices"
	"time"
)

// A cursor never computes with the column's values, which are called marks here, so their zone and unit do not matter. It
// asks for the rows above the highest mark that it has seen. That alone would lose a late commit:
//  1. a transaction sets a row's column to 10:00:00, and goes on with other work;
//  2. another sets 10:00:01 and commits, and we move past it;
//  3. the first commits.
//
// So each range that has been passed is read again, at growing ages, for rows that it did not have before.
var rereadAges = []time.Duration{every, time.Second, 4 * time.Second, 15 * time.Second, time.Minute, 4 * time.Minute, 10 * time.Minute}

const (
	// maxRows is the most that one query reads. A resync costs less than holding more.
	maxRows = 100_000
	// maxRemembered bounds a cursor's memory, at 8 bytes a row. Beyond it, the oldest ranges are not read again.
	maxRemembered = 2_000_000
	// coarseRereads is how many of the first rereads hand a row with a coarse mark on again, since its second may not have ended.
	coarseRereads = 2
	// lookBack is how many of the latest rows a cursor reads again when it jumps, for transactions that were open then.
	lookBack = 1000
	// unusedEvery is how often a cursor is polled that is expected to find nothing, until it does.
	unusedEvery = 5 * time.Second
)

var errTooMany = errors.New("too many rows")

// rows is one cursor's part of a table. A mark of "" leaves its side open.
type rows interface {
	// highest returns the highest mark that is left without some of the latest rows, or "" if no row is.
	highest(without int) (string, error)
	// between yields the rows above one mark and up to another, in order, each with a digest of its ids and its mark. A row for
	// which isNew is true is handed on as changed. Past maxRows it fails with errTooMany.
	between(above, upTo string, isNew func(digest uint64, mark string) bool) error
	// isCoarse reports whether a mark may be of a whole second, within which a row can change again and keep it.
	isCoarse(mark string) bool
	// isOld reports whether a mark is a time so long ago, in any zone, that no open transaction has an earlier one.
	isOld(mark string) bool
	// lost says that some changes cannot be told.
	lost(why string)
}

// cursor is a place in the order of a column.
type cursor struct {
	condition string // which rows it reads
	unused    bool   // it has never had a row and expects none, so it is polled less often

	started bool
	polled  time.Time
	mark    string
	passed  []span // oldest first
}

// span is a range of marks that has been read.
type span struct {
	above, upTo string
	at          time.Time // when all of it had been passed
	rereads     int
	seen        []uint64 // the digests of its rows
}

// poll hands on the rows that have changed since the last call.
func (c *cursor) poll(r rows, now time.Time) error {
	if !c.started {
		return c.jump(r, now)
	}
	if c.unused && now.Sub(c.polled) < unusedEvery {
		return nil
	}
	c.polled = now
	fresh := span{above: c.mark, at: now}
	err := r.between(c.mark, "", func(digest uint64, mark string) bool {
		fresh.upTo, fresh.seen = mark, append(fresh.seen, digest)
		return true
	})
	if errors.Is(err, errTooMany) {
		r.lost("too many rows changed at once")
		return c.jump(r, now)
	}
	if err != nil {
		return err
	}
	if fresh.seen != nil {
		c.mark, c.unused, c.passed = fresh.upTo, false, append(c.passed, fresh)
	}
	c.forget()
	return c.reread(r, now)
}

// jump moves to the highest mark, and hands nothing on. A resync covers what has been committed so far. A transaction that
// is still open will commit below that mark, so the latest rows become a span.
func (c *cursor) jump(r rows, now time.Time) (err error) {
	latest := span{at: now, rereads: coarseRereads}
	if latest.upTo, err = r.highest(0); err != nil {
		return err
	}
	if latest.above = latest.upTo; latest.upTo != "" && !r.isOld(latest.upTo) {
		if latest.above, err = r.highest(lookBack); err != nil {
			return err
		}
	}
	if latest.above != latest.upTo {
		err := r.between(latest.above, latest.upTo, func(digest uint64, _ string) bool {
			latest.seen = append(latest.seen, digest)
			return false
		})
		if err != nil {
			return err
		}
		c.passed = append(c.passed, latest)
	}
	c.mark, c.started, c.unused = latest.upTo, true, c.unused && latest.upTo == ""
	return nil
}

// forget drops the spans that have had their last reread, and any more that memory calls for.
func (c *cursor) forget() {
	rows := 0
	for i, s := range slices.Backward(c.passed) {
		if rows += len(s.seen); rows > maxRemembered || s.rereads == len(rereadAges) {
			c.passed = slices.Delete(c.passed, 0, i+1)
			return
		}
	}
}

// reread reads the spans that are due. Neighbours of one age share a query and become one span, so a span waits up to
// half its age for others to come due.
func (c *cursor) reread(r rows, now time.Time) error {
	for i := 0; i < len(c.passed); i++ {
		first := c.passed[i]
		age := rereadAges[first.rereads]
		if now.Sub(first.at) < age+age/2 {
			continue
		}
		before, merged, end := map[uint64]int{}, first, i
		for rows := 0; end < len(c.passed); end++ {
			s := c.passed[end]
			joins := s.rereads == first.rereads && now.Sub(s.at) >= age && s.above == merged.upTo && rows+len(s.seen) <= maxRows/2
			if end > i && !joins {
				break
			}
			merged.upTo, merged.at, rows = s.upTo, s.at, rows+len(s.seen)
			for _, digest := range s.seen {
				before[digest]++
			}
		}
		merged.rereads, merged.seen = first.rereads+1, nil
		err := r.between(merged.above, merged.upTo, func(digest uint64, mark string) bool {
			merged.seen = append(merged.seen, digest)
			before[digest]--
			return before[digest] < 0 || first.rereads < coarseRereads && r.isCoarse(mark)
		})
		switch {
		case errors.Is(err, errTooMany):
			r.lost("too many rows changed at once")
			c.passed, i = slices.Delete(c.passed, i, end), i-1
		case err != nil:
			return err
		default:
			c.passed = slices.Replace(c.passed, i, end, merged)
		}
	}
	return nil
}
