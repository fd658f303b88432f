package segment

import (
	"encoding/binary"
	"os"
	"sort"

	"github.com/firn/firn/tier/vfs"
)

// The two sparse indexes are Kafka's. Offsets are a batch's last, less the
// segment's base.
const (
	offsetWidth = 8  // offset: 4 bytes; the batch's position: 4
	timeWidth   = 12 // largest timestamp so far: 8 bytes; offset of its batch: 4

	// indexPage is the number of entries written, and searched, at a time.
	indexPage = 256
)

type entry []byte

// The fields of an offset index entry, and of a time index entry.
func (e entry) offset() int64     { return int64(binary.BigEndian.Uint32(e)) }
func (e entry) position() int64   { return int64(binary.BigEndian.Uint32(e[4:])) }
func (e entry) timestamp() int64  { return int64(binary.BigEndian.Uint64(e)) }
func (e entry) timeOffset() int64 { return int64(binary.BigEndian.Uint32(e[8:])) }

// index is a sorted file of entries whose newest are still in memory. Appends
// rarely write, and readers near the log's end rarely read. A copy of an index
// stays valid, because neither the file's entries nor the tail's ever change.
type index struct {
	file   *file
	width  int
	stored int // entries in the file
	tail   []byte
	held   bool // keeps every entry in the tail, until replace
}

func (x *index) len() int { return x.stored + len(x.tail)/x.width }

func (x *index) add(e entry) {
	x.tail = append(x.tail, e...)
	// A failed write leaves the tail for the next page's, or for sync to report.
	if !x.held && len(x.tail)%(indexPage*x.width) == 0 && x.file.use(os.O_CREATE, x.writeTail) == nil {
		x.dropTail()
	}
}

func (x *index) writeTail(f vfs.File) error {
	_, err := f.WriteAt(x.tail, int64(x.stored*x.width))
	return err
}

func (x *index) dropTail() { x.stored, x.tail = x.len(), nil }

// sync makes the file durable, holding just this index's entries.
func (x *index) sync() error {
	return x.file.use(os.O_CREATE, func(f vfs.File) error {
		if err := x.writeTail(f); err != nil {
			return err
		}
		if err := f.Truncate(int64(x.len() * x.width)); err != nil {
			return err
		}
		return vfs.Sync(f)
	})
}

// replace swaps the file for one that holds the held entries. Written in place,
// a crash could leave an index that looks whole and is not.
func (x *index) replace() error {
	x.file.retire()
	x.file, x.held = &file{pool: x.file.pool, path: x.file.path}, false
	err := vfs.Replace(x.file.pool.FS, x.file.path, x.tail)
	if err == nil {
		x.dropTail()
	}
	return err
}

// last returns the last entry that is early enough, or nil if none is.
func (x *index) last(early func(entry) bool) (found entry, err error) {
	if found = x.lastIn(x.tail, early); found != nil || x.stored == 0 {
		return found, nil
	}
	err = x.file.use(0, func(f vfs.File) error {
		// Bisect by single entries until one read takes in all that are left.
		low, high := 0, x.stored
		probe := make(entry, x.width)
		for high-low > indexPage {
			middle := (low + high) / 2
			if _, err := f.ReadAt(probe, int64(middle*x.width)); err != nil {
				return err
			}
			if early(probe) {
				low = middle
			} else {
				high = middle
			}
		}
		page := make([]byte, (high-low)*x.width)
		_, err := f.ReadAt(page, int64(low*x.width))
		found = x.lastIn(page, early)
		return err
	})
	return found, err
}

func (x *index) lastIn(entries []byte, early func(entry) bool) entry {
	at := func(i int) entry { return entries[i*x.width:][:x.width] }
	n := sort.Search(len(entries)/x.width, func(i int) bool { return !early(at(i)) })
	if n == 0 {
		return nil
	}
	return at(n - 1)
}
