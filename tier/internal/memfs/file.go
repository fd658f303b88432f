package memfs

import (
	"io"
	"io/fs"
	"slices"
	"syscall"
)

type file struct {
	disk     *FS
	node     *node
	path     string // as opened
	writable bool
	closed   bool
}

func (f *file) do(op Op, run func() error) error {
	op.Path, op.node = f.path, f.node
	return f.disk.do(op, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case !f.writable && (op.Kind == Write || op.Kind == Truncate):
			return syscall.EBADF
		case op.At < 0:
			return syscall.EINVAL
		}
		return run()
	})
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.do(Op{Kind: Read, At: at, Bytes: len(p)}, func() error {
		n = copy(p, f.node.data[min(at, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.do(Op{Kind: Write, At: at, Bytes: len(p)}, func() error {
		room := int64(len(f.node.data)) + f.disk.free() - at
		if n = int(max(0, min(int64(len(p)), room))); n > 0 {
			f.disk.edit(f.node, edit{at: at, data: slices.Clone(p[:n])})
		}
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.do(Op{Kind: Truncate, At: size}, func() error {
		f.disk.edit(f.node, edit{at: size, truncate: true})
		return nil
	})
}

func (f *file) Sync() error {
	return f.do(Op{Kind: Sync}, func() error {
		f.node.syncData()
		return nil
	})
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.disk.open--
	f.disk.release(f.node)
	return nil
}
