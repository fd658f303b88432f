// Package memfs is a file system in memory, for tests that cut the power, fill
// the disk or fail an operation. It starts no goroutine and waits for nothing,
// so it works under testing/synctest.
package memfs

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/firn/firn/tier/vfs"
)

// FS is one disk. It is safe for concurrent use. Relative paths begin at its root.
type FS struct {
	mu       sync.Mutex
	root     *node
	capacity int64
	used     int64 // by the files that have a name or are open
	open     int

	intercept func(Op) error
	changes   int
	cutAt     int // the value of changes at which the power fails; 0 for never
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty disk of 1 TiB.
func New() *FS { return &FS{root: newDir(), capacity: 1 << 40} }

// SetCapacity sets the disk's size. Only the bytes of files count against it. A
// write that does not fit stores what does, and fails with ENOSPC.
func (m *FS) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// OpenFiles returns the number of files that were opened and not closed.
func (m *FS) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.open
}

func split(path string) []string {
	return strings.FieldsFunc(filepath.Clean("/"+path), func(r rune) bool { return r == '/' })
}

func (m *FS) find(path string) (*node, error) {
	n := m.root
	for _, name := range split(path) {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.entries[name]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (m *FS) findDir(path string) (*node, error) {
	n, err := m.find(path)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

// OpenFile implements [vfs.FS].
func (m *FS) OpenFile(path string, flag int) (vfs.File, error) {
	op := Op{Kind: Open, Path: path}
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		op.Kind = Create
	}
	var opened vfs.File
	err := m.do(op, func() error {
		dir, err := m.findDir(filepath.Dir(path))
		if err != nil {
			return err
		}
		name := filepath.Base(path)
		n := dir.entries[name]
		switch {
		case n == nil && flag&os.O_CREATE == 0:
			return syscall.ENOENT
		case n == nil:
			n = &node{holders: 1, modified: time.Now()}
			relink(link{dir, name, n})
		case n.isDir():
			return syscall.EISDIR
		case flag&os.O_EXCL != 0:
			return syscall.EEXIST
		case flag&os.O_TRUNC != 0:
			m.edit(n, edit{truncate: true})
		}
		n.holders++
		m.open++
		opened = &file{disk: m, node: n, path: path, writable: flag&(os.O_WRONLY|os.O_RDWR) != 0}
		return nil
	})
	return opened, err
}

// ReadFile implements [vfs.FS].
func (m *FS) ReadFile(path string) (data []byte, err error) {
	err = m.do(Op{Kind: Read, Path: path}, func() error {
		n, err := m.find(path)
		if err != nil {
			return err
		}
		if n.isDir() {
			return syscall.EISDIR
		}
		data = append([]byte{}, n.data...)
		return nil
	})
	return data, err
}

// ReadDir implements [vfs.FS].
func (m *FS) ReadDir(path string) (entries []fs.DirEntry, err error) {
	err = m.do(Op{Kind: Stat, Path: path}, func() error {
		dir, err := m.findDir(path)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
			n := dir.entries[name]
			entries = append(entries, fs.FileInfoToDirEntry(info{name, int64(len(n.data)), n.isDir(), n.modified}))
		}
		return nil
	})
	return entries, err
}

// MkdirAll implements [vfs.FS].
func (m *FS) MkdirAll(path string) error {
	return m.do(Op{Kind: Mkdir, Path: path}, func() error {
		dir := m.root
		for _, name := range split(path) {
			if dir.entries[name] == nil {
				relink(link{dir, name, newDir()})
			}
			if dir = dir.entries[name]; !dir.isDir() {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

// Rename implements [vfs.FS].
func (m *FS) Rename(from, to string) error {
	return m.do(Op{Kind: Rename, Path: to}, func() error {
		n, err := m.find(from)
		if err != nil {
			return err
		}
		source, _ := m.findDir(filepath.Dir(from))
		target, err := m.findDir(filepath.Dir(to))
		if err != nil {
			return err
		}
		switch replaced := target.entries[filepath.Base(to)]; {
		case replaced == nil:
		case replaced.isDir():
			return syscall.EEXIST
		case n.isDir():
			return syscall.ENOTDIR
		case replaced == n:
			return nil
		default:
			m.release(replaced)
		}
		relink(link{source, filepath.Base(from), nil}, link{target, filepath.Base(to), n})
		return nil
	})
}

// RemoveAll implements [vfs.FS]. It takes a tree apart entry by entry, so a
// power cut can leave any part of it.
func (m *FS) RemoveAll(path string) error {
	return m.do(Op{Kind: Remove, Path: path}, func() error {
		if dir, err := m.findDir(filepath.Dir(path)); err == nil {
			m.remove(dir, filepath.Base(path))
		}
		return nil
	})
}

func (m *FS) remove(dir *node, name string) {
	n := dir.entries[name]
	if n == nil {
		return
	}
	for _, child := range slices.Sorted(maps.Keys(n.entries)) {
		m.remove(n, child)
	}
	relink(link{dir, name, nil})
	m.release(n)
}

// SyncDir implements [vfs.FS].
func (m *FS) SyncDir(path string) error {
	return m.do(Op{Kind: SyncDir, Path: path}, func() error {
		dir, err := m.findDir(path)
		if err == nil {
			dir.syncEntries()
		}
		return err
	})
}

// Lock implements [vfs.FS].
func (m *FS) Lock(path string) (io.Closer, error) {
	var held io.Closer
	err := m.do(Op{Kind: Stat, Path: path}, func() error {
		dir, err := m.findDir(path)
		if err != nil {
			return err
		}
		if dir.lock != nil {
			return vfs.ErrLocked
		}
		dir.lock = &lock{disk: m, dir: dir}
		held = dir.lock
		return nil
	})
	return held, err
}

type lock struct {
	disk *FS
	dir  *node
}

func (l *lock) Close() error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	if l.dir.lock != l {
		return fs.ErrClosed
	}
	l.dir.lock = nil
	return nil
}

// Usage implements [vfs.FS].
func (m *FS) Usage(path string) (usage vfs.Usage, err error) {
	err = m.do(Op{Kind: Stat, Path: path}, func() error {
		_, err := m.find(path)
		usage = vfs.Usage{Device: 1, Total: m.capacity, Free: m.free()}
		return err
	})
	return usage, err
}

func (m *FS) free() int64 { return max(0, m.capacity-m.used) }

type info struct {
	name     string
	size     int64
	dir      bool
	modified time.Time
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) IsDir() bool        { return i.dir }
func (i info) ModTime() time.Time { return i.modified }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.dir {
		return fs.ModeDir | 0o755
	}
	return 0o644
}
