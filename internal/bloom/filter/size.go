package filter

import (
	"math"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	// spareIDs keeps a small bitmap from being so tight that chance, or a few new rows, decide its rate.
	spareIDs = 1000

	// advisedPartBytes is a size that Redis copies in a few milliseconds, as it does now and then to grow a string.
	advisedPartBytes = 4 << 20
)

// LayoutFor sizes a filter for a number of keys, with a little room for growth.
func LayoutFor(keys int64, parts int, falsePositiveRate float64) Layout {
	each := keys / int64(parts)
	m, k := bloom.EstimateParameters(uint(each+each/50+spareIDs), falsePositiveRate)
	return Layout{M: uint64(m), K: uint64(k), Parts: parts}
}

// AdvisedParts returns the number of parts, a power of two, at which none of this filter's would be large.
func (l Layout) AdvisedParts() int {
	needed := max(float64(l.Bytes())/advisedPartBytes, 1)
	return int(min(math.Exp2(math.Ceil(math.Log2(needed))), keyspace.MaxFilterParts))
}
