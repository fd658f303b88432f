package memfs

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/firn/firn/tier/vfs"
)

var (
	// ErrPowerCut is the error of every operation once CutAt has struck.
	ErrPowerCut = errors.New("the power is off")
	// ErrSkip, from an interceptor, has the operation do nothing and succeed.
	// Skipping an fsync shows whether a test would notice that it is missing.
	ErrSkip = errors.New("skip the operation")
)

// Kind is a kind of operation.
type Kind string

// The kinds of operation. The first three change nothing.
const (
	Open Kind = "open"
	Read Kind = "read"
	Stat Kind = "stat" // ReadDir, Lock and Usage

	Create   Kind = "create" // OpenFile with O_CREATE or O_TRUNC
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	Mkdir    Kind = "mkdir"
	Rename   Kind = "rename"
	Remove   Kind = "remove"
	SyncDir  Kind = "syncdir"
)

// Op is an operation that is about to run.
type Op struct {
	Kind Kind
	// Path is the new name for a Rename.
	Path string
	// At and Bytes are the range of a ReadAt or WriteAt; At is a Truncate's size.
	At    int64
	Bytes int

	node *node
}

// Mutates reports whether op changes the disk, or what of it is durable.
func (op Op) Mutates() bool { return op.Kind != Open && op.Kind != Read && op.Kind != Stat }

// Intercept has before called ahead of each operation, or none if it is nil. An
// error from it fails the operation, which then does nothing, except that a
// failed Sync loses the file's unsynced writes for good, as Linux does: they can
// still be read, but no later Sync stores them.
//
// No lock is held during the call, so before may block, or copy the disk.
func (m *FS) Intercept(before func(Op) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intercept = before
}

// Mutations returns the number of mutating operations that were tried.
func (m *FS) Mutations() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changes
}

// CutAt stops the disk at the n-th mutating operation from now, counting from
// 1: that one and all later operations fail with ErrPowerCut. Carry on with
// AfterPowerCut or AfterKill.
func (m *FS) CutAt(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.off() {
		m.cutAt = m.changes + n
	}
}

// Off reports whether CutAt has struck.
func (m *FS) Off() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.off()
}

func (m *FS) off() bool { return m.cutAt > 0 && m.changes >= m.cutAt }

// do runs an operation under the lock, unless a fault takes its place.
func (m *FS) do(op Op, run func() error) error {
	m.mu.Lock()
	before := m.intercept
	m.mu.Unlock()
	var err error
	if before != nil {
		err = before(op)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if op.Mutates() {
		m.changes++
	}
	switch {
	case m.off():
		err = ErrPowerCut
	case err == nil:
		err = run()
	case errors.Is(err, ErrSkip):
		return nil
	case op.Kind == Sync:
		op.node.edits = nil
	case op.Kind == SyncDir:
		err = fmt.Errorf("%w: %w", vfs.ErrSync, err)
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
	return nil
}
