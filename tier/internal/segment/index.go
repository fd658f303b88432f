package segment

import (
	"encoding/binary"
	"os"
	"sort"
	"sync"

	"github.com/firn/firn/tier/vfs"
)

// The two sparse indexes are Kafka's. Offsets are a batch's last, less the
// segment's base.
const (
	offsetWidth = 8  // offset: 4 bytes; the batch's position: 4
	timeWidth   = 12 // largest timestamp so far: 8 bytes; offset of its batch: 4

	// indexPage is the number of entries written, and searched, at a time.
	indexPage = 256
	// maxHeads bounds the first entries of pages that an index remembers. A
	// reader needs only those on the way to its own page.
	maxHeads = 64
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
	heads  *pageHeads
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

// last returns the last entry that is early enough, or nil if none is. Once the
// index has been searched a few times, that takes one read.
func (x *index) last(early func(entry) bool) (found entry, err error) {
	if found = x.lastIn(x.tail, early); found != nil || x.stored == 0 {
		return found, nil
	}
	err = x.file.use(0, func(f vfs.File) error {
		low, high := 0, (x.stored+indexPage-1)/indexPage
		for high-low > 1 {
			middle := (low + high) / 2
			head, err := x.head(f, middle)
			if err != nil {
				return err
			}
			if early(head) {
				low = middle
			} else {
				high = middle
			}
		}
		page := make([]byte, min(indexPage, x.stored-low*indexPage)*x.width)
		_, err := f.ReadAt(page, int64(low*indexPage*x.width))
		found = x.lastIn(page, early)
		return err
	})
	return found, err
}

// head returns the first entry of a stored page, and remembers it.
func (x *index) head(f vfs.File, page int) (entry, error) {
	x.heads.Lock()
	defer x.heads.Unlock()
	if head := x.heads.byPage[page]; head != nil {
		return head, nil
	}
	head := make(entry, x.width)
	if _, err := f.ReadAt(head, int64(page*indexPage*x.width)); err != nil {
		return nil, err
	}
	if len(x.heads.byPage) == maxHeads || x.heads.byPage == nil {
		x.heads.byPage = map[int]entry{}
	}
	x.heads.byPage[page] = head
	return head, nil
}

// pageHeads is shared by the copies of an index.
type pageHeads struct {
	sync.Mutex
	byPage map[int]entry
}

func (x *index) lastIn(entries []byte, early func(entry) bool) entry {
	at := func(i int) entry { return entries[i*x.width:][:x.width] }
	n := sort.Search(len(entries)/x.width, func(i int) bool { return !early(at(i)) })
	if n == 0 {
		return nil
	}
	return at(n - 1)
}
