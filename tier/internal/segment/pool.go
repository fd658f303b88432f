package segment

import (
	"container/list"
	"errors"
	"os"
	"sync"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/vfs"
)

// ErrGone means that a segment was closed or removed after it was looked up.
var ErrGone = errors.New("the segment is gone")

// Pool opens segment files when they are used and closes them when they are
// not, so that open files follow the load and not the number of partitions.
type Pool struct {
	FS vfs.FS
	// Limit is the most files kept open. Only files in use can exceed it.
	Limit int

	mu     sync.Mutex
	recent list.List // of the open *file, least recently used first
	busy   int       // how many of them have users
}

// file is a path that can be opened through a pool. Pool.mu guards its state.
type file struct {
	pool *Pool
	path string

	open    vfs.File      // nil while closed
	place   *list.Element // in pool.recent while open
	users   int
	used    bool // since the last CloseIdle
	retired bool
}

// acquire returns the open file, which stays open until release. It passes flag
// on if it has to open it.
func (f *file) acquire(flag int) (vfs.File, error) {
	p := f.pool
	p.mu.Lock()
	var unwanted []vfs.File
	if f.open == nil && !f.retired {
		p.mu.Unlock()
		opened, err := p.FS.OpenFile(f.path, os.O_RDWR|flag)
		p.mu.Lock()
		switch {
		case err != nil && !f.retired:
			p.mu.Unlock()
			return nil, err
		case err != nil:
		case f.open != nil || f.retired:
			unwanted = append(unwanted, opened)
		default:
			unwanted = p.shed(p.recent.Len() + 1 - p.Limit)
			f.open, f.place = opened, p.recent.PushBack(f)
		}
	}
	defer closeAll(unwanted)
	defer p.mu.Unlock()
	if f.retired {
		return nil, ErrGone
	}
	if f.users++; f.users == 1 {
		p.busy++
	}
	f.used = true
	p.recent.MoveToBack(f.place)
	return f.open, nil
}

func (f *file) release() { f.settle(-1, false) }

// retire refuses new users, and closes the file after its last.
func (f *file) retire() { f.settle(0, true) }

// revoke closes a retired file under its users, who get [os.ErrClosed].
func (f *file) revoke() {
	f.pool.mu.Lock()
	var unwanted []vfs.File
	if f.open != nil {
		unwanted = append(unwanted, f.take())
	}
	f.pool.mu.Unlock()
	closeAll(unwanted)
}

func (f *file) settle(users int, retire bool) {
	f.pool.mu.Lock()
	if f.users += users; users < 0 && f.users == 0 {
		f.pool.busy--
	}
	f.retired = f.retired || retire
	var unwanted []vfs.File
	if f.retired && f.users == 0 && f.open != nil {
		unwanted = append(unwanted, f.take())
	}
	unwanted = append(unwanted, f.pool.shed(f.pool.recent.Len()-f.pool.Limit)...)
	f.pool.mu.Unlock()
	closeAll(unwanted)
}

// use calls do with the file open.
func (f *file) use(flag int, do func(vfs.File) error) error {
	open, err := f.acquire(flag)
	if err != nil {
		return err
	}
	defer f.release()
	return do(open)
}

// span returns a range of the file. It holds the file open, for sendfile and in
// case it is removed, unless half the pool is held already: one fetch may name
// thousands of files. Then each read of the span opens the file for itself.
func (f *file) span(position int64, n int) (record.Span, error) {
	f.pool.mu.Lock()
	crowded := f.users == 0 && f.pool.busy > f.pool.Limit/2
	f.pool.mu.Unlock()
	if crowded {
		return record.FileSpan(f, position, n, nil), nil
	}
	open, err := f.acquire(0)
	if err != nil {
		return record.Span{}, err
	}
	return record.FileSpan(open, position, n, f.release), nil
}

// ReadAt implements [io.ReaderAt].
func (f *file) ReadAt(p []byte, position int64) (n int, err error) {
	err = f.use(0, func(open vfs.File) error {
		n, err = open.ReadAt(p, position)
		return err
	})
	return n, err
}

func (f *file) take() vfs.File {
	open := f.open
	f.pool.recent.Remove(f.place)
	f.open, f.place = nil, nil
	return open
}

// shed takes up to n of the files that have been idle longest.
func (p *Pool) shed(n int) (idle []vfs.File) {
	for e := p.recent.Front(); e != nil && len(idle) < n; {
		f := e.Value.(*file)
		e = e.Next()
		if f.users == 0 {
			idle = append(idle, f.take())
		}
	}
	return idle
}

// CloseIdle closes the files that were not used since its last call.
func (p *Pool) CloseIdle() {
	p.mu.Lock()
	var idle []vfs.File
	for e := p.recent.Front(); e != nil; {
		f := e.Value.(*file)
		e = e.Next()
		if f.users == 0 && !f.used {
			idle = append(idle, f.take())
		}
		f.used = false
	}
	p.mu.Unlock()
	closeAll(idle)
}

// Open returns the number of open files.
func (p *Pool) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.recent.Len()
}

// closeAll runs outside the pool's lock: the last close of a removed file is
// what frees its blocks, which is slow. Errors are dropped, since it is fsync
// that vouches for the data.
func closeAll(files []vfs.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
