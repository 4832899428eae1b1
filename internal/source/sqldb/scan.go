package sqldb

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/cache-stoker/stoker/internal/source"
)

const (
	// scanRows is the most ids that a scan reads at once.
	scanRows = 200_000
	// firstWidth is the width of a scan's first range of integers, and its first LIMIT otherwise.
	firstWidth = 1000
	// failingRun is how many neighbouring integers may fail before the query is blamed.
	failingRun = 32
)

var (
	lowestID  = big.NewInt(math.MinInt64)
	highestID = new(big.Int).SetUint64(math.MaxUint64)
)

// A scan lists ids where "id > ? ORDER BY id LIMIT n" will not do: the server would compute every row
// above the cursor for each page, as under GROUP BY, or that statement has failed. It reads far ahead, and
// asks for integers in ranges with two ends, which the server applies before it groups. A scan travels
// in a Cursor, by value, so an earlier Cursor can be used again.
type scan struct {
	ids  []string      // read, and not yet passed
	end  source.Cursor // where reading goes on
	done bool          // nothing lies above end

	width  float64  // of the next range, or the next LIMIT; 0 if ids is only the rest of a page
	failed *big.Int // the top of a range that failed, below which ranges do not grow

	narrowed time.Duration // what the last range took, if that made this one narrower
	fixed    time.Duration // what a range takes however narrow it is
}

func scanAt(from source.Cursor) scan {
	if s, ok := from.Ahead.(*scan); ok {
		return *s
	}
	return scan{end: from}
}

// cursor returns the place after an id, from which the scan goes on.
func (s scan) cursor(l *layout, after string) source.Cursor {
	c := l.key.past(after)
	c.Ahead = &s
	return c
}

// needsScan reports whether the next ids are to come from a scan.
func (it *idIterator) needsScan(ctx context.Context) (bool, error) {
	if s := scanAt(it.at); s.width > 0 || len(s.ids) > 0 {
		return true, nil
	}
	return it.table.computesAll(ctx, it.ticket, it.layout)
}

// nextByScan is next, by a scan.
func (it *idIterator) nextByScan(ctx context.Context, limit int, yield func(id []byte)) (n int, err error) {
	s, last := scanAt(it.at), ""
	var buf []byte
	for ; n < limit; n++ {
		if err := it.refill(ctx, &s); err != nil {
			return 0, err
		}
		if len(s.ids) == 0 {
			break
		}
		last, s.ids = s.ids[0], s.ids[1:]
		buf = append(buf[:0], last...)
		yield(buf)
	}
	if n > 0 {
		it.at = s.cursor(it.layout, last)
	}
	return n, nil
}

// refill reads until the scan has an id, or none is left. It narrows a range that fails down to the ids at fault.
func (it *idIterator) refill(ctx context.Context, s *scan) error {
	var failing []string // neighbours that each fail alone, and are ids if the query works for the next
	for len(s.ids) == 0 && !s.done {
		if s.width == 0 {
			s.width = firstWidth
		}
		top, limit, err := it.nextRead(ctx, s)
		if err != nil {
			return err
		}
		var took time.Duration
		ids, cut, err := it.readAhead(ctx, it.layout.idsAhead(s.end, cursorAt(top), limit).timed(&took), limit)
		if err == nil {
			s.advance(it.layout, append(failing, ids...), top, cut)
			s.resize(len(ids), took, aim(it.table.ks.QueryLimit()))
			continue
		}
		if !it.table.rowFault(err) {
			return err
		}
		mayFail := failingRun
		if it.table.timedOut(err) {
			mayFail = slowStreak - 1
			if err := it.table.responds(ctx, it.ticket); err != nil {
				return err
			}
		}
		isRange := top != nil
		canNarrow := s.width > 1 && (isRange || limit < scanRows)
		switch {
		case isRange && !s.end.Started: // the negative ids
			s.end, s.width = cursorAt(lowestID), math.MaxInt64/fanOut
			failing, err = it.startAtLowest(ctx, it.table.timedOut(err))
			if err != nil {
				return fmt.Errorf("listing the ids: %w", err)
			}
		case canNarrow:
			s.width, s.failed, s.fixed = max(1, math.Floor(s.width/fanOut)), top, 0
		case isRange && len(failing) < mayFail:
			failing = append(failing, top.String())
			s.end, s.failed = cursorAt(top), nil
		default:
			return fmt.Errorf("listing the ids: %w", err)
		}
	}
	return nil
}

// startAtLowest returns the ids up to lowestID, so that ranges can start there. There are many ranges to
// try from there, so after a slow one it first makes sure that a narrow one is quicker.
func (it *idIterator) startAtLowest(ctx context.Context, slow bool) ([]string, error) {
	if slow {
		if _, _, err := it.readAhead(ctx, it.layout.idsAhead(past("0"), past("1"), scanRows), scanRows); err != nil {
			return nil, err
		}
	}
	ids, _, err := it.readAhead(ctx, it.layout.idsAhead(source.Cursor{}, cursorAt(lowestID), scanRows), scanRows)
	return ids, err
}

// nextRead returns the top of a scan's next range, or nil if it has none, and the statement's LIMIT.
func (it *idIterator) nextRead(ctx context.Context, s *scan) (top *big.Int, limit int, err error) {
	if !it.layout.key.integer() {
		// Only the server knows what lies between two other ids, so they have no ranges.
		all, err := it.table.computesAll(ctx, it.ticket, it.layout)
		if all {
			return nil, scanRows, err
		}
		return nil, int(min(s.width, scanRows/2)), err
	}
	if !s.end.Started {
		return big.NewInt(-1), scanRows, nil
	}
	bottom, ok := new(big.Int).SetString(s.end.After, 10)
	if !ok || bottom.Cmp(highestID) >= 0 || bottom.Cmp(lowestID) < 0 { // a DECIMAL
		return nil, scanRows, nil
	}
	top, _ = big.NewFloat(s.width).Int(nil)
	if top.Add(top, bottom).Cmp(highestID) > 0 {
		top = highestID
	}
	return top, scanRows, nil
}

func cursorAt(n *big.Int) source.Cursor {
	if n == nil {
		return source.Cursor{}
	}
	return past(n.String())
}

// advance takes in the ids of a range. If the result was cut, the rest of the range is still to be read.
func (s *scan) advance(l *layout, ids []string, top *big.Int, cut bool) {
	s.ids = ids
	switch {
	case cut:
		s.end = l.key.past(ids[len(ids)-1])
	case top == nil:
		s.done = true
	default:
		s.end = cursorAt(top)
		if s.failed != nil && top.Cmp(s.failed) >= 0 {
			s.failed = nil
		}
	}
}

// resize widens a range that was quick and had few ids, and narrows one that was slow or had many.
func (s *scan) resize(ids int, took, aim time.Duration) {
	if s.narrowed > 0 && took > s.narrowed*3/4 { // the server computes every row, whatever the range
		s.fixed = took
	}
	aim, s.narrowed = allowance(aim, s.fixed), 0
	switch {
	case took > 2*aim && ids > 1:
		s.width, s.narrowed = max(1, math.Floor(s.width/2)), took
	case ids > scanRows/2:
		s.width = max(1, math.Floor(s.width/2))
	case s.failed != nil: // a wider range would meet the row that failed
	case s.end.After == "-1": // that was the range of all negative ids, which says nothing of this width
	case ids == 0:
		s.width = min(s.width*16, math.MaxUint64)
	case took < aim/4 && ids < scanRows/16:
		s.width = min(s.width*4, math.MaxUint64)
	case took < aim && ids < scanRows/4 || ids == 1:
		s.width = min(s.width*2, math.MaxUint64)
	}
}

// readAhead returns a statement's ids once each, in order, and whether its limit, or loadBytes, cut them short.
func (it *idIterator) readAhead(ctx context.Context, st statement, limit int) (ids []string, cut bool, err error) {
	seen, rows, size := map[string]bool{}, 0, 0
	keep := func(id []byte) {
		if !seen[string(id)] {
			ids = append(ids, string(id))
			seen[ids[len(ids)-1]] = true
			size += len(id)
		}
	}
	err = it.eachRow(ctx, st, func(id []byte) error {
		if size >= loadBytes {
			cut = true
			return errEnough
		}
		rows++
		keep(id)
		return nil
	})
	cut = cut || rows == limit
	if l := it.layout; err == nil && cut && l.key.folds() { // the cut may have parted alice from ALICE
		err = it.eachRow(ctx, l.whereIn(l.idList(), ids[len(ids)-1:]), func(id []byte) error {
			keep(id)
			return nil
		})
	}
	return ids, cut, err
}
