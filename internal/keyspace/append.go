package keyspace

import "bytes"

// AppendPart is Join for one part at a time, without the allocations: it adds the part at an index, and the
// separator after it. It reports false if Split would not give the part back.
func (t Template) AppendPart(id []byte, index int, part []byte) ([]byte, bool) {
	start := len(id)
	id = append(id, part...)
	if index == len(t.separators) {
		return id, len(part) > 0
	}
	id = append(id, t.separators[index]...)
	separator := id[start+len(part):]
	return id, len(part) > 0 && bytes.Index(id[start:], separator) == len(part)
}
