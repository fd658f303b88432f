package segment

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/vfs"
)

// Draft is a segment that is written under temporary names, to take the place of
// one or more others.
type Draft struct {
	*Segment
	indexInterval int64
	// admit is asked before each write.
	admit func(bytes int) error
	run   []byte // added, and not yet written
	held  []*file
}

// NewDraft begins a segment that is to stand where first does.
func NewDraft(pool *Pool, dir string, first *Segment, indexInterval int64, admit func(bytes int) error) (*Draft, error) {
	d := &Draft{Segment: newSegment(pool, dir, first.Base, vfs.TempSuffix), indexInterval: indexInterval, admit: admit}
	d.Begun = first.Begun
	return d, d.Create()
}

// Add appends a copy of batch.
func (d *Draft) Add(batch record.Batch) error {
	if d.run = append(d.run, batch...); len(d.run) < scanBytes {
		return nil
	}
	return d.Drain()
}

// Drain writes what has been added, so that the fields describe all of it.
func (d *Draft) Drain() error {
	if len(d.run) == 0 {
		return nil
	}
	if d.Bytes+int64(len(d.run)) > math.MaxInt32 {
		return fmt.Errorf("%s would outgrow what its index can address", d.Path())
	}
	if err := d.admit(len(d.run)); err != nil {
		return err
	}
	run := d.run
	d.run = run[:0]
	return d.Append(run, d.indexInterval, d.Begun)
}

// Takes reports whether all of next could follow within the limits.
func (s *Segment) Takes(next *Segment, maxBytes, maxIndexBytes int64) bool {
	return s.Bytes+next.Bytes <= min(maxBytes, math.MaxInt32) && next.End-s.Base <= math.MaxInt32 &&
		int64(s.offsets.len()+next.offsets.len())*offsetWidth <= maxIndexBytes &&
		int64(s.times.len()+next.times.len())*timeWidth <= maxIndexBytes
}

// Finish makes the files durable. It leaves them open, so that the segment can be
// read whatever they are called, until Release.
func (d *Draft) Finish() error {
	if err := d.Drain(); err != nil {
		return err
	}
	d.Seal()
	if err := d.Sync(); err != nil {
		return err
	}
	d.Synced()
	for _, f := range d.files() {
		if _, err := f.acquire(0); err != nil {
			return err
		}
		d.held = append(d.held, f)
	}
	for _, f := range d.files() {
		f.path = strings.TrimSuffix(f.path, vfs.TempSuffix)
	}
	return nil
}

// Release ends Finish's hold on the files. Unless the segment is closed, they must
// have their final names by then.
func (d *Draft) Release() {
	for _, f := range d.held {
		f.release()
	}
	d.held = nil
}

// Discard closes and removes a draft that has not taken its place.
func (d *Draft) Discard() (err error) {
	d.Close()
	d.Release()
	for _, f := range d.files() {
		err = errors.Join(err, f.pool.FS.RemoveAll(strings.TrimSuffix(f.path, vfs.TempSuffix)+vfs.TempSuffix))
	}
	return err
}

func (d *Draft) files() []*file { return []*file{d.log, d.offsets.file, d.times.file} }
