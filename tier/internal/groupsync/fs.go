// Package groupsync lets the fsyncs of many files share one sync of their file system.
// A disk takes far longer over a hundred thousand small syncs than over the same
// writes and a hundred large ones.
package groupsync

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firn/firn/tier/vfs"
)

const (
	// minGroup is the fewest syncs that are worth writing out other programs' files too.
	minGroup = 32
	// lull is for how long nobody must have joined a group before it goes.
	lull = time.Millisecond
)

// FS is the operating system's file system. Once Share has been called, the syncs of
// directories and of newly opened files wait for each other, and promise what they did before.
type FS struct {
	vfs.OS
	kernel  kernel
	sharing atomic.Bool

	mu      sync.Mutex
	forming map[uint64]*group // by device
}

// kernel is the calls that differ between systems.
type kernel interface {
	// device reports false unless syncAll is as good as an fsync of every file there.
	device(*os.File) (id uint64, ok bool)
	syncAll(*os.File) error
	// check reports a failure to write the file that nobody has yet been told of.
	check(*os.File) error
}

type group struct {
	members int // guarded by FS.mu
	done    chan struct{}
	// synced is set before done closes, if the file system was synced after the last member joined.
	synced bool
}

// New returns an FS that does not share yet.
func New() *FS { return &FS{kernel: system{}, forming: map[uint64]*group{}} }

// Share is for when nothing is served any more: a file that is opened from then on is
// no [*os.File], and so is of no use to sendfile.
func (fs *FS) Share() { fs.sharing.Store(true) }

type file struct {
	*os.File
	fs *FS
}

func (f file) Sync() error { return f.fs.sync(f.File) }

// OpenFile implements [vfs.FS].
func (fs *FS) OpenFile(path string, flag int) (vfs.File, error) {
	opened, err := fs.OS.OpenFile(path, flag)
	if f, ok := opened.(*os.File); ok && fs.sharing.Load() {
		return file{f, fs}, nil
	}
	return opened, err
}

// SyncDir implements [vfs.FS].
func (fs *FS) SyncDir(path string) error {
	if !fs.sharing.Load() {
		return fs.OS.SyncDir(path)
	}
	dir, err := fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(vfs.Sync(dir), dir.Close())
}

// sync falls back on fsync wherever the group has proved nothing. The failure of a
// whole file system's sync may be that of a file that is not ours.
func (fs *FS) sync(f *os.File) error {
	device, ok := fs.kernel.device(f)
	if !ok {
		return f.Sync()
	}
	g, first := fs.join(device)
	if first {
		g.synced = fs.gather(device, g) >= minGroup && fs.kernel.syncAll(f) == nil
		close(g.done)
	}
	if <-g.done; !g.synced {
		return f.Sync()
	}
	return fs.kernel.check(f)
}

func (fs *FS) join(device uint64) (g *group, first bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if g = fs.forming[device]; g == nil {
		g = &group{done: make(chan struct{})}
		fs.forming[device] = g
	}
	g.members++
	return g, g.members == 1
}

// gather closes a group to newcomers at the first lull, and returns its size.
func (fs *FS) gather(device uint64, g *group) (members int) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for members != g.members {
		members = g.members
		fs.mu.Unlock()
		time.Sleep(lull)
		fs.mu.Lock()
	}
	delete(fs.forming, device)
	return members
}
