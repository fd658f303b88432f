// Package vfs is the few file operations that the hot tier uses, behind an
// interface so that tests can fill the disk or cut the power.
package vfs

import (
	"errors"
	"io"
	"io/fs"
)

// ErrLocked means that another process holds a directory's lock.
var ErrLocked = errors.New("locked by another process")

// FS is a file system. Nothing written is durable until its file is synced,
// and no creation, removal or renaming until its directory is.
type FS interface {
	// OpenFile takes the flags of [os.OpenFile].
	OpenFile(path string, flag int) (File, error)
	ReadFile(path string) ([]byte, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	MkdirAll(path string) error
	Rename(from, to string) error
	// RemoveAll removes a file or a tree. One that is absent is no error.
	RemoveAll(path string) error
	SyncDir(path string) error
	// Lock takes a directory for this process, without writing to it.
	Lock(path string) (io.Closer, error)
	Usage(path string) (Usage, error)
}

// File is an open file. It has no position, so goroutines can share it.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// Usage is the space on the disk that holds a path.
type Usage struct {
	// Device is the same for paths that share their space.
	Device uint64
	Total  int64
	// Free counts the bytes that an unprivileged process can still write.
	Free int64
}
