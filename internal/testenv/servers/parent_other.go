//go:build !linux

package servers

import "syscall"

// DieWithParent does nothing: only Linux can tie a child's life to its parent's. Elsewhere a server
// outlives a parent that crashes before calling Stop.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
