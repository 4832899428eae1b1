//go:build !linux

package servers

import "syscall"

// Only Linux can tie a child's life to its parent's. Elsewhere a server
// outlives a parent that crashes before calling Stop.
func dieWithParent() *syscall.SysProcAttr { return nil }
