// Package segment is the formats of a segment: on disk, Kafka's .log, .index
// and .timeindex files; in the bucket, the same batches and a .meta object.
package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/vfs"
)

// The suffixes of a segment's files.
const (
	LogSuffix       = ".log"
	IndexSuffix     = ".index"
	TimeIndexSuffix = ".timeindex"
)

// FileName returns the name of a file that belongs to an offset.
func FileName(offset int64, suffix string) string { return fmt.Sprintf("%020d%s", offset, suffix) }

// ParseFileName is the inverse of FileName.
func ParseFileName(name string) (offset int64, suffix string, ok bool) {
	suffix = filepath.Ext(name)
	offset, err := strconv.ParseInt(name[:len(name)-len(suffix)], 10, 64)
	return offset, suffix, err == nil && offset >= 0 && name == FileName(offset, suffix)
}

// Segment is one segment on disk. It does no locking: its owner serializes
// changes, and hands readers a copy, which goes on describing a valid prefix.
type Segment struct {
	Base  int64
	End   int64 // exclusive
	Bytes int64
	// First is the first batch's largest timestamp, and Newest the segment's.
	// Either is -1 if there is none.
	First, Newest int64
	// Begun and Written are when the first and the last batch were appended.
	// After a restart they are estimates.
	Begun, Written time.Time
	// Gaps is the offset below which compaction may have removed batches. The last
	// batch always ends at End, so no gap spans two segments.
	Gaps int64

	log            *file
	offsets, times index
	newestAt       int64  // the last offset of the first batch that holds Newest
	indexedTime    int64  // the time index's last timestamp
	unindexed      int64  // bytes since the position of the offset index's last entry
	tails          *tails // nil unless it is being appended to
}

// New returns an empty segment, without touching the disk.
func New(pool *Pool, dir string, base int64) *Segment { return newSegment(pool, dir, base, "") }

func newSegment(pool *Pool, dir string, base int64, ending string) *Segment {
	named := func(suffix string) *file {
		return &file{pool: pool, path: filepath.Join(dir, FileName(base, suffix)+ending)}
	}
	s := &Segment{
		Base:    base,
		log:     named(LogSuffix),
		offsets: index{file: named(IndexSuffix), width: offsetWidth},
		times:   index{file: named(TimeIndexSuffix), width: timeWidth},
	}
	s.forget()
	return s
}

// forget makes s describe none of its file.
func (s *Segment) forget() {
	s.End, s.Bytes, s.unindexed = s.Base, 0, 0
	s.First, s.Newest, s.indexedTime = -1, -1, -1
	s.offsets.stored, s.offsets.tail, s.times.stored, s.times.tail = 0, nil, 0, nil
	s.offsets.heads, s.times.heads = new(pageHeads), new(pageHeads)
}

// Create makes the segment's empty log file. Its indexes follow with their
// first page.
func (s *Segment) Create() error {
	return s.log.use(os.O_CREATE|os.O_TRUNC, func(vfs.File) error { return nil })
}

// Path returns the log file's path.
func (s *Segment) Path() string { return s.log.path }

// Fits reports whether batch can be appended within the limits, and within what
// the indexes can address. An empty segment takes any batch.
func (s *Segment) Fits(batch record.Batch, maxBytes, maxIndexBytes int64) bool {
	if s.Bytes == 0 {
		return true
	}
	// The time index keeps room for the entry that Seal adds.
	indexFull := int64(s.offsets.len()) >= maxIndexBytes/offsetWidth || int64(s.times.len()) >= maxIndexBytes/timeWidth-1
	return !indexFull &&
		s.Bytes+int64(len(batch)) <= min(maxBytes, math.MaxInt32) &&
		batch.NextOffset()-s.Base <= math.MaxInt32
}

// Continues reports whether a batch can be the next after those that end at end,
// in a log that may have gaps below the offset gaps.
func Continues(batch record.Batch, end, gaps int64) bool {
	base := batch.BaseOffset()
	return base == end || end < base && base < gaps
}

// Batches yields the batches of a run that is known to hold whole ones.
func Batches(run []byte) iter.Seq[record.Batch] {
	return func(yield func(record.Batch) bool) {
		for rest := record.Batch(run); len(rest) > 0 && yield(rest[:rest.Size()]); {
			rest = rest[rest.Size():]
		}
	}
}

// Append writes a run of batches that begins at End. If it fails the segment is
// as it was, though its file may be longer until the next Append or Sync.
func (s *Segment) Append(run []byte, indexInterval int64, now time.Time) error {
	f, err := s.log.acquire(0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(run, s.Bytes)
	if err != nil {
		err = errors.Join(err, f.Truncate(s.Bytes))
	}
	s.log.release()
	if err != nil {
		return err
	}
	if s.Bytes == 0 {
		s.Begun = now
	}
	if s.Written = now; s.tails == nil {
		s.tails = new(tails)
	}
	for batch := range Batches(run) {
		s.observe(batch, indexInterval)
	}
	return nil
}

// observe takes in a batch that the file holds at Bytes.
func (s *Segment) observe(batch record.Batch, indexInterval int64) {
	last, size := batch.NextOffset()-1, int64(batch.Size())
	if s.Bytes == 0 {
		s.First = batch.MaxTimestamp()
	}
	if batch.Newest() > s.Newest {
		s.Newest, s.newestAt = batch.Newest(), last
	}
	if s.unindexed > indexInterval {
		var e [offsetWidth]byte
		binary.BigEndian.PutUint32(e[:], uint32(last-s.Base))
		binary.BigEndian.PutUint32(e[4:], uint32(s.Bytes))
		s.offsets.add(e[:])
		s.indexTime()
		s.unindexed = 0
	}
	s.End = last + 1
	s.Bytes += size
	s.unindexed += size
}

func (s *Segment) indexTime() {
	if s.Newest <= s.indexedTime {
		return
	}
	var e [timeWidth]byte
	binary.BigEndian.PutUint64(e[:], uint64(s.Newest))
	binary.BigEndian.PutUint32(e[8:], uint32(s.newestAt-s.Base))
	s.times.add(e[:])
	s.indexedTime = s.Newest
}

// Seal ends the time index with the largest timestamp, from where Load takes it.
func (s *Segment) Seal() {
	s.indexTime()
	s.tails = nil
}

// Flush makes the batches durable. Recovery can rebuild the indexes from them.
func (s *Segment) Flush() error { return s.log.use(0, vfs.Sync) }

// Sync makes all three files durable, and exactly what s describes. Nothing may
// be appended meanwhile.
func (s *Segment) Sync() error {
	err := s.Cut()
	if err == nil {
		err = s.offsets.sync()
	}
	if err == nil {
		err = s.times.sync()
	}
	return err
}

// Synced frees the memory of index entries that Sync has stored.
func (s *Segment) Synced() {
	s.offsets.dropTail()
	s.times.dropTail()
}

// Close closes the files once their readers are done. New reads get ErrGone.
func (s *Segment) Close() {
	s.log.retire()
	s.offsets.file.retire()
	s.times.file.retire()
}

// Revoke is Close, except that reads and spans that are under way fail too: the
// log file is about to change under them. No sync may be under way.
func (s *Segment) Revoke() {
	s.Close()
	s.log.revoke()
}

// Remove closes the segment and removes its files. Spans that are out stay good.
func (s *Segment) Remove() error {
	s.Close()
	fs := s.log.pool.FS
	return errors.Join(fs.RemoveAll(s.log.path), fs.RemoveAll(s.offsets.file.path), fs.RemoveAll(s.times.file.path))
}
