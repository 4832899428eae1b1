package bloomsync

import "github.com/cache-stoker/stoker/internal/keyspace"

// handOverBytes is how many bytes of keys the reader gathers before the hasher gets them.
const handOverBytes = 256 << 10

// keyBatch is some keys, back to back.
type keyBatch struct {
	text []byte
	ends []int
}

// add sets the bits of each key, and returns its scratch space. Every bit is a cache miss, and the
// processor overlaps those only if no hashing lies between them.
func (b *bitmaps) add(keys keyBatch, positions []uint64) []uint64 {
	start, partBits := 0, 8*uint64(b.PartBytes())
	for _, end := range keys.ends {
		part, offsets := b.Locate(keys.text[start:end])
		for _, offset := range offsets {
			positions = append(positions, uint64(part)*partBits+offset)
		}
		start = end
	}
	memory := b.memory
	for _, p := range positions {
		memory[p/8] |= 0x80 >> (p % 8)
	}
	return positions
}

// addAll adds members, and the key of every id that walk yields. It counts the ids. A second goroutine sets the bits.
func (b *bitmaps) addAll(members []string, keys keyspace.Template, walk func(yield func(id []byte)) error) (ids int64, err error) {
	full, empty, done := make(chan keyBatch), make(chan keyBatch, 2), make(chan struct{})
	empty <- keyBatch{}
	go func() {
		defer close(done)
		var positions []uint64
		for batch := range full {
			positions = b.add(batch, positions[:0])
			empty <- keyBatch{batch.text[:0], batch.ends[:0]}
		}
	}()
	var batch keyBatch
	defer func() {
		full <- batch
		close(full)
		<-done
	}()
	endKey := func() {
		batch.ends = append(batch.ends, len(batch.text))
		if len(batch.text) >= handOverBytes {
			full <- batch
			batch = <-empty
		}
	}

	for _, key := range members {
		batch.text = append(batch.text, key...)
		endKey()
	}
	err = walk(func(id []byte) {
		batch.text = keys.AppendKey(batch.text, id)
		endKey()
		ids++
	})
	return ids, err
}
