package bloomsync

import (
	"slices"

	"github.com/cache-stoker/stoker/internal/keyspace"
)

const (
	// handOverBytes is how many bytes of keys the reader gathers before the hasher gets them.
	handOverBytes = 256 << 10

	// setTogether is how many bits of one part the hasher gathers before it sets them. Every bit is a cache
	// miss, and the processor overlaps those only if no hashing lies between them. Within one part they
	// also fall on few pages.
	setTogether = 16 << 10
)

// keyBuffer is some keys, back to back.
type keyBuffer struct {
	text []byte
	ends []int
}

// hasher sets the bits of keys.
type hasher struct {
	maps    *bitmaps
	pending [][]uint32 // for each part, the offsets of bits that have yet to be set
}

func (h *hasher) add(keys keyBuffer) {
	start := 0
	for _, end := range keys.ends {
		part, offsets := h.maps.Locate(keys.text[start:end])
		pending := h.pending[part]
		if pending == nil {
			pending = make([]uint32, 0, setTogether)
		}
		for _, offset := range offsets {
			pending = append(pending, uint32(offset))
		}
		h.pending[part] = pending
		if len(pending)+len(offsets) > setTogether {
			h.flush(part)
		}
		start = end
	}
}

func (h *hasher) flush(part int) {
	bitmap := h.maps.part(part)
	for _, offset := range h.pending[part] {
		bitmap[offset/8] |= 0x80 >> (offset % 8)
	}
	h.pending[part] = h.pending[part][:0]
}

// addAll adds members, and the key of every id that walk yields. Where an id folds to another, it adds that one's key too.
// It counts the ids, and those that fold. A second goroutine sets the bits.
func (b *bitmaps) addAll(members []string, keys keyspace.Template, walk func(yield func(id []byte)) error) (ids, folded int64, err error) {
	full, empty, done := make(chan keyBuffer), make(chan keyBuffer, 2), make(chan struct{})
	empty <- keyBuffer{}
	go func() {
		defer close(done)
		h := hasher{maps: b, pending: make([][]uint32, b.Parts)}
		for buffer := range full {
			h.add(buffer)
			empty <- keyBuffer{buffer.text[:0], buffer.ends[:0]}
		}
		for part := range b.Parts {
			h.flush(part)
		}
	}()
	var buffer keyBuffer
	defer func() {
		full <- buffer
		close(full)
		<-done
	}()
	endKey := func() {
		buffer.ends = append(buffer.ends, len(buffer.text))
		if len(buffer.text) >= handOverBytes {
			full <- buffer
			buffer = <-empty
		}
	}

	for _, key := range members {
		buffer.text = append(buffer.text, key...)
		endKey()
	}
	err = walk(func(id []byte) {
		buffer.text = keys.AppendKey(buffer.text, id)
		endKey()
		ids++
		if !mayFold(id) {
			return
		}
		if other := keys.Fold(string(id)); other != string(id) {
			buffer.text = keys.AppendKey(buffer.text, []byte(other))
			endKey()
			folded++
		}
	})
	return ids, folded, err
}

// mayFold is quick to pass over whole numbers, of which a build may have a billion.
func mayFold(id []byte) bool {
	return len(id) > 0 && id[0] == '0' || slices.ContainsFunc(id, func(c byte) bool { return c < '0' || c > '9' })
}
