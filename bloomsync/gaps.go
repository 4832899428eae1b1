package bloomsync

import (
	"encoding/json"
	"slices"
	"strconv"
)

// A row can appear below the floor: its transaction was long, its id was chosen by hand, or it only now
// matches the query. Its id is then in a gap between ids that were seen, so the highest gaps are read again.
const (
	// pageIDs is the most ids between gaps that are read together, in one query.
	pageIDs = 10_000
	// maxRanges is how many such ranges are kept.
	maxRanges = 10
)

// idRange is the ids above After and up to Last, of which IDs were seen.
type idRange struct {
	After uint64 `json:"after"`
	Last  uint64 `json:"last"`
	IDs   uint64 `json:"ids"`
}

// gaps is the highest ranges of positive ids that have gaps, lowest first. It is kept in the filter's record.
type gaps struct {
	Ranges []idRange `json:"ranges"`
	Top    uint64    `json:"top"` // the highest id that was noted

	ended bool // by an id that is no 64-bit number
}

// loadGaps reads the gaps of a filter whose tail reads above floor.
func loadGaps(stored, floor string) *gaps {
	g := &gaps{}
	upTo, _ := strconv.ParseUint(floor, 10, 64)
	if json.Unmarshal([]byte(stored), g) != nil { // the record has no gaps
		return &gaps{Top: upTo}
	}
	// The floor is above what was noted if the highest rows were deleted before a build.
	if g.Top < upTo {
		g.keep(idRange{After: g.Top, Last: upTo, IDs: min(upTo-g.Top, pageIDs)})
		g.Top = upTo
	}
	return g
}

func (g *gaps) String() string {
	text, _ := json.Marshal(g) // only numbers
	return string(text)
}

// note takes the next id of an ascending series, which may go back and repeat itself.
func (g *gaps) note(text []byte) {
	if g.ended || len(text) > 0 && text[0] == '-' {
		return
	}
	id, err := strconv.ParseUint(string(text), 10, 64)
	g.ended = err != nil
	if g.ended || id <= g.Top {
		return
	}
	previous := g.Top
	g.Top = id
	if id == previous+1 {
		return
	}
	if len(g.Ranges) > 0 {
		last := &g.Ranges[len(g.Ranges)-1]
		ids := last.IDs + (previous - last.Last) + 1 // no gap lies between those two
		if ids <= pageIDs {
			last.Last, last.IDs = id, ids
			return
		}
	}
	g.keep(idRange{After: previous, Last: id, IDs: 1})
}

func (g *gaps) keep(r idRange) {
	if len(g.Ranges) >= maxRanges {
		g.Ranges = slices.Delete(g.Ranges, 0, 1)
	}
	g.Ranges = append(g.Ranges, r)
}

// next returns what is left of the first range that ends above cursor, or else the lowest range. It
// leaves out ranges above the floor, which the tail reads.
func (g *gaps) next(cursor, floor uint64) (r idRange, ok bool) {
	if len(g.Ranges) == 0 || g.Ranges[0].After >= floor {
		return idRange{}, false
	}
	i := slices.IndexFunc(g.Ranges, func(r idRange) bool { return r.Last > cursor && r.After < floor })
	if i < 0 {
		return g.Ranges[0], true
	}
	r = g.Ranges[i]
	if cursor > r.After {
		r.After, r.IDs = cursor, pageIDs
	}
	return r, true
}
