//go:build !linux

package bloomsync

// allocate returns zeroed memory, and what frees it.
func allocate(size int64) (memory []byte, free func(), err error) {
	return make([]byte, size), func() {}, nil
}
