//go:build !linux

package harness

import "syscall"

// Only Linux can tie a child's life to its parent's. Elsewhere the tests'
// cleanups are all there is.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
