package cache

import "golang.org/x/sys/unix"

// preferHugePages spares a cache that is filling a page fault for every 4 KiB.
func preferHugePages(memory []byte) {
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // A kernel without them is only slower.
}
