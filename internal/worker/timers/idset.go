package timers

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
)

// idSet holds ids in a few bytes each, and with no pointers for the garbage collector to follow. An id that is
// added again is held twice until the set next runs out of room.
//
// Each id is a varint: twice its value if it is a natural number, and otherwise one more than twice its
// length, followed by its bytes.
type idSet struct {
	packed []byte
	count  int
	firing bool // the wheel has begun to take ids
}

func (s *idSet) add(id string) {
	var scratch [64]byte
	record := appendID(scratch[:0], id)
	if len(s.packed)+len(record) > cap(s.packed) {
		s.compact()
	}
	s.packed = append(s.packed, record...)
	s.count++
}

func appendID(dst []byte, id string) []byte {
	if id != "" && '1' <= id[0] && id[0] <= '9' { // so that 007 keeps its zeros
		if n, err := strconv.ParseUint(id, 10, 63); err == nil {
			return binary.AppendUvarint(dst, 2*n)
		}
	}
	return append(binary.AppendUvarint(dst, 2*uint64(len(id))+1), id...)
}

// first returns the first record of some.
func first(packed []byte) []byte {
	head, size := binary.Uvarint(packed)
	if head%2 == 1 {
		size += int(head / 2)
	}
	return packed[:size]
}

// compact removes repeats, and leaves room for a quarter more.
func (s *idSet) compact() {
	var texts [][]byte
	numbers := make([]uint64, 0, s.count) // which sort several times faster
	for rest := s.packed; len(rest) > 0; {
		record := first(rest)
		if head, _ := binary.Uvarint(record); head%2 == 0 {
			numbers = append(numbers, head)
		} else {
			texts = append(texts, record)
		}
		rest = rest[len(record):]
	}
	slices.Sort(numbers)
	slices.SortFunc(texts, bytes.Compare)
	numbers, texts = slices.Compact(numbers), slices.CompactFunc(texts, bytes.Equal)
	kept := make([]byte, 0, len(s.packed))
	for _, head := range numbers {
		kept = binary.AppendUvarint(kept, head)
	}
	for _, record := range texts {
		kept = append(kept, record...)
	}
	s.packed, s.count = append(slices.Grow([]byte(nil), len(kept)+len(kept)/4+16), kept...), len(numbers)+len(texts)
}

// take removes up to n ids.
func (s *idSet) take(n int, yield func(id string)) {
	for ; n > 0 && s.count > 0; n-- {
		record := first(s.packed)
		s.packed, s.count = s.packed[len(record):], s.count-1
		head, size := binary.Uvarint(record)
		if head%2 == 0 {
			yield(strconv.FormatUint(head/2, 10))
		} else {
			yield(string(record[size:]))
		}
	}
}
