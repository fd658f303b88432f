package groupsync

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

type system struct{}

// reportsFailures tells whether syncfs can be believed. Before Linux 5.17 it dropped
// the errors of the journal and of the device.
var reportsFailures = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor) // What it cannot read stays 0.
	}
	return major > 5 || major == 5 && minor >= 17
})

// device admits only ext4 and XFS. On FUSE, for one, syncfs may never reach the server.
func (system) device(f *os.File) (id uint64, ok bool) {
	var disk unix.Statfs_t
	var stat unix.Stat_t
	ok = reportsFailures() && unix.Fstatfs(int(f.Fd()), &disk) == nil && unix.Fstat(int(f.Fd()), &stat) == nil &&
		(disk.Type == unix.EXT4_SUPER_MAGIC || disk.Type == unix.XFS_SUPER_MAGIC)
	return uint64(stat.Dev), ok //nolint:unconvert // Its type differs between processors.
}

func (system) syncAll(f *os.File) error { return unix.Syncfs(int(f.Fd())) }

func (system) check(f *os.File) error {
	if err := unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE); err != nil {
		return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}
