package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/etcdserver"

	"github.com/firn/firn/tier/vfs"
)

const (
	reserveName  = "reserve"
	reserveBytes = 8 << 20
	// plentyBytes of free space let a write go ahead without the reserve.
	plentyBytes = 4 * reserveBytes
	// slackBytes stay free for the small snapshot that etcd may write just after
	// it has answered.
	slackBytes = 64 << 10
	// databaseAhead is the least that the database's file has beyond its data.
	databaseAhead = 1 << 20
)

// errNoRoom refuses a write that etcd has not seen.
var errNoRoom = errors.New("the disk is full and the reserve is used up: free some space on it")

// room keeps the embedded etcd from meeting a full disk, to which its only
// answer is to end the process. A file holds some space in reserve. On a disk
// that is nearly full each write borrows from it, and what the write did not
// use is taken back, before records can fill it.
type room struct {
	dir    string
	server *etcdserver.EtcdServer // nil until it is ready

	mu       sync.Mutex // held throughout a write that borrows
	reserve  *os.File
	held     int64 // the reserve's size
	database int64 // the bytes of the database's file that are known to have blocks
}

func openRoom(dir string) (*room, error) {
	f, err := os.OpenFile(filepath.Join(dir, reserveName), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &room{dir: dir, reserve: f, held: info.Size()}, nil
}

// spend runs write, which stores about size bytes, or returns errNoRoom.
func (r *room) spend(size int64, write func() error) error {
	// Any write may be the one at which etcd allocates its next log file. A value
	// goes to the log, and to half-filled pages that are copied when they change.
	need := walBytes + databaseAhead + 4*size
	database := databaseAhead + 2*size
	if r.server != nil {
		database += r.server.Backend().Size() * 3 / 2
	}

	r.mu.Lock()
	if disk, err := (vfs.OS{}).Usage(r.dir); err == nil && disk.Free >= plentyBytes {
		r.grow(reserveBytes)
		err := r.allocateDatabase(database)
		r.mu.Unlock()
		if err != nil {
			return err
		}
		return write()
	}
	defer r.mu.Unlock()
	// Space is taken, not read off the disk's figures, which leave out what
	// only root may use.
	if r.grow(reserveBytes + need); r.held < need {
		return errNoRoom
	}
	defer func() {
		r.awaitLogFile()
		r.grow(reserveBytes + slackBytes)
		_ = r.release(slackBytes) // the next write reports a failure
	}()
	if err := errors.Join(r.release(need), r.allocateDatabase(database)); err != nil {
		return err
	}
	return write()
}

// awaitLogFile lets etcd allocate the log file that it keeps ready, which it
// does in the background. It tries once, and a failure ends the process when
// that file is due, however much space there is by then.
func (r *room) awaitLogFile() {
	if r.server == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// A read queues behind the last record of the write, which may end a file.
	_, _ = r.server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte{0}, CountOnly: true})
	allocated := func(name string) bool {
		info, err := os.Stat(filepath.Join(r.dir, "member", "wal", name))
		return err == nil && info.Size() >= walBytes
	}
	for !allocated("0.tmp") && !allocated("1.tmp") && sleep(ctx, time.Millisecond) {
		continue
	}
}

// grow brings the reserve as near to size as the disk allows.
func (r *room) grow(size int64) {
	if r.held >= size {
		return
	}
	zeros := make([]byte, slackBytes)
	for r.held < size {
		n, err := r.reserve.WriteAt(zeros[:min(slackBytes, size-r.held)], r.held)
		if r.held += int64(n); err != nil {
			return
		}
	}
}

func (r *room) release(bytes int64) error {
	r.held = max(0, r.held-bytes)
	return r.reserve.Truncate(r.held)
}

// allocateDatabase gives the database's file its blocks in advance. etcd writes
// to it a while after it has answered, when the disk may have filled again.
func (r *room) allocateDatabase(size int64) error {
	if size <= r.database {
		return nil
	}
	f, err := os.OpenFile(filepath.Join(r.dir, "member", "snap", "db"), os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // etcd is about to start for the first time
	}
	if err != nil {
		return err
	}
	size += slackBytes
	switch err := errors.Join(fileutil.Preallocate(f, size, false), f.Close()); {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return errNoRoom
	case err != nil:
		return fmt.Errorf("allocate space for %s: %w", f.Name(), err)
	}
	r.database = size
	return nil
}
