package bloomsync

import "syscall"

// allocate returns zeroed memory, and what frees it. It lies outside Go's heap, where a large bitmap would
// let as much garbage pile up beside it or, past the soft memory limit, keep the collector running.
func allocate(size int64) (memory []byte, free func(), err error) {
	memory, err = syscall.Mmap(-1, 0, int(size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return nil, nil, err
	}
	// Bits are set all over it, so with small pages nearly each one would miss the TLB. It is only a hint.
	_ = syscall.Madvise(memory, syscall.MADV_HUGEPAGE)
	return memory, func() { _ = syscall.Munmap(memory) }, nil
}
