package follow

import (
	"encoding/binary"
	"slices"

	"github.com/cache-stoker/stoker/internal/entries/outcome"
)

// Most keys of a bulk update are not cached, so their checks have nothing to remember. While those wait, only their names
// are kept, in a quarter of the memory. Otherwise the log could not be read on until the first keys had had their last recheck.

// leastPacked is how many checks a batch has to have.
const leastPacked = 64

// pack moves such checks to b.packed. Each is its key, behind twice its length, plus one if it has been rechecked.
func (b *batch) pack() {
	if len(b.checks) < leastPacked {
		b.checks = slices.Clone(b.checks) // which sheds the room that merging left
		return
	}
	packed := make([]byte, 0, len(b.checks)*(len(b.checks[0].Key)+2))
	var kept []outcome.Check
	for _, c := range b.checks {
		if c.Known != 0 || c.Replaced != 0 || c.Transitions() != nil {
			kept = append(kept, c)
			continue
		}
		head := uint64(2 * len(c.Key))
		if c.Rechecked {
			head++
		}
		packed = append(binary.AppendUvarint(packed, head), c.Key...)
	}
	b.checks, b.packed, b.packedKeys = slices.Clone(kept), slices.Clone(packed), len(b.checks)-len(kept)
}

// unpack undoes pack.
func (b *batch) unpack() {
	b.checks = slices.Grow(b.checks, b.packedKeys)
	for rest := b.packed; len(rest) > 0; {
		head, n := binary.Uvarint(rest)
		end := n + int(head/2)
		b.checks, rest = append(b.checks, outcome.Check{Key: string(rest[n:end]), Rechecked: head%2 == 1}), rest[end:]
	}
	b.packed, b.packedKeys = nil, 0
}
