package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/vfs"
)

// walk calls do with a cursor at the start of the log file.
func (s *Segment) walk(do func(*cursor) error) error {
	buffer := seekBuffers.Get().(*[seekBytes]byte)
	defer seekBuffers.Put(buffer)
	return s.log.use(0, func(f vfs.File) error {
		return do(&cursor{file: f, path: s.log.path, limit: s.Bytes, buffer: buffer[:0]})
	})
}

// Indexes have no checksum, so an entry counts only once the batch that it
// names has proved to be there. If it is not, the error is errBadIndex.
var errBadIndex = errors.New("the indexes do not match the log")

// blameIndex tells an index that is missing or wrong from a passing fault.
func blameIndex(err error) error {
	if _, damaged := errors.AsType[*CorruptError](err); damaged || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return errBadIndex
	}
	return err
}

// follow moves c to the last indexed batch that is early enough, or else to the
// first batch.
func (s *Segment) follow(c *cursor, early func(entry) bool) error {
	e, err := s.offsets.last(early)
	if err != nil || e == nil {
		c.position = 0
		return blameIndex(err)
	}
	c.position = e.position()
	header, err := c.header()
	if err == nil && header.NextOffset()-1 != s.Base+e.offset() {
		return errBadIndex
	}
	return blameIndex(err)
}

// jump is follow, except that a bad index costs only time: the walk from the
// first batch gets there too, or meets the damage if it lies in the log.
func (s *Segment) jump(c *cursor, early func(entry) bool) error {
	err := s.follow(c, early)
	if errors.Is(err, errBadIndex) {
		c.position = 0
		return nil
	}
	return err
}

// seek moves c to the first batch that ends above offset, and returns its header.
func (s *Segment) seek(c *cursor, offset int64) (record.Batch, error) {
	if err := s.jump(c, func(e entry) bool { return s.Base+e.offset() <= offset }); err != nil {
		return nil, err
	}
	header, err := c.skipWhile(func(h record.Batch) bool { return h.NextOffset() <= offset })
	if header == nil && err == nil {
		err = c.damaged(fmt.Errorf("it ends before offset %d", offset))
	}
	return header, err
}

// Position returns where the batch that holds offset begins.
func (s *Segment) Position(offset int64) (position int64, err error) {
	switch {
	case offset <= s.Base:
		return 0, nil
	case offset >= s.End:
		return s.Bytes, nil
	}
	err = s.walk(func(c *cursor) error {
		_, err := s.seek(c, offset)
		position = c.position
		return err
	})
	return position, err
}

// Read returns whole batches, from the first that ends above offset, that end at or
// below limit and fit in maxBytes. With atLeastOne the first need not fit. It
// also returns the offset that follows them.
func (s *Segment) Read(offset, limit int64, maxBytes int, atLeastOne bool) (span record.Span, next int64, err error) {
	if max(offset, s.Base) >= s.End {
		return record.Span{}, offset, nil
	}
	from, to, next, known := s.recallRange(offset, limit, maxBytes)
	if !known {
		from, to, next, err = s.locate(offset, limit, maxBytes, atLeastOne)
	}
	if err != nil || from == to {
		return record.Span{}, offset, err
	}
	if span, err = s.log.span(from, int(to-from)); err != nil {
		return record.Span{}, offset, err
	}
	if next == s.End {
		s.rememberEnd()
	}
	return span, next, nil
}

// locate returns the positions between which the batches of a Read lie.
func (s *Segment) locate(offset, limit int64, maxBytes int, atLeastOne bool) (from, to, next int64, err error) {
	err = s.walk(func(c *cursor) error {
		first, err := s.seek(c, offset)
		if err != nil || first.NextOffset() > limit || (first.Size() > maxBytes && !atLeastOne) {
			return err
		}
		from = c.position
		ceiling := from + min(int64(max(maxBytes, first.Size())), s.Bytes)
		if ceiling >= s.Bytes && limit >= s.End {
			to, next = s.Bytes, s.End
			return c.reach(to)
		}
		err = s.jump(c, func(e entry) bool { return e.position() <= ceiling && s.Base+e.offset() < limit })
		if err != nil {
			return err
		}
		c.position = max(c.position, from)
		stop, err := c.skipWhile(func(h record.Batch) bool {
			return c.position+int64(h.Size()) <= ceiling && h.NextOffset() <= limit
		})
		to, next = c.position, s.End
		if stop != nil {
			next = stop.BaseOffset()
		} else if err == nil {
			err = c.reach(to)
		}
		return err
	})
	return from, to, next, err
}

// Section calls do with the bytes from position on.
func (s *Segment) Section(position int64, do func(*io.SectionReader) error) error {
	return s.log.use(0, func(f vfs.File) error { return do(io.NewSectionReader(f, position, s.Bytes-position)) })
}

// Scan calls visit with each batch from the one that holds offset, after
// checking its checksum and its place. A batch is valid only during the call.
func (s *Segment) Scan(offset int64, visit func(record.Batch)) error {
	return s.ScanUntil(offset, func(batch record.Batch) error {
		visit(batch)
		return nil
	})
}

// ScanUntil is Scan, and stops at the first error from visit.
func (s *Segment) ScanUntil(offset int64, visit func(record.Batch) error) error {
	return s.Verify(offset, nil, visit)
}

// Verify is ScanUntil, and also holds each batch's leader epoch, which no checksum
// covers, against what a history knows of it.
func (s *Segment) Verify(offset int64, epochs epoch.History, visit func(record.Batch) error) error {
	position, err := s.Position(offset)
	if err != nil {
		return err
	}
	next := s.Base
	if position > 0 {
		next = -1
	}
	damaged := func(format string, args ...any) error {
		return &CorruptError{Name: s.Path(), Position: position, Err: fmt.Errorf(format, args...)}
	}
	return s.scan(position, s.Bytes, next, func(batch record.Batch) error {
		base, end, last := batch.BaseOffset(), batch.NextOffset(), position+int64(len(batch)) == s.Bytes
		switch written := epochs.At(base); {
		case base > max(offset, s.Base) && base >= s.Gaps:
			return damaged("offset %d stands where %d should", base, offset)
		case end > s.End || last && end != s.End: // Among gaps, only this shows that the last batch's offset is right.
			return damaged("a batch ends at offset %d, and its segment at %d", end, s.End)
		case written != epoch.None && written != batch.LeaderEpoch():
			return damaged("a batch of leader epoch %d claims to be of %d", written, batch.LeaderEpoch())
		}
		offset, position = end, position+int64(len(batch))
		return visit(batch)
	})
}

// scan visits the batches between two positions. The first must follow offset
// next, unless that is -1: the checksum does not cover a batch's offset.
func (s *Segment) scan(from, to, next int64, visit func(record.Batch) error) error {
	buffer := scanBuffers.Get().(*[scanBytes]byte)
	defer scanBuffers.Put(buffer)
	return s.log.use(0, func(f vfs.File) error {
		c := cursor{file: f, path: s.log.path, position: from, limit: to, buffer: buffer[:0]}
		for c.more() {
			batch, err := c.batch()
			if err != nil {
				return err
			}
			if next >= 0 && !Continues(batch, next, s.Gaps) {
				return c.damaged(fmt.Errorf("offset %d stands where %d should", batch.BaseOffset(), next))
			}
			next = batch.NextOffset()
			c.position += int64(len(batch))
			if err := visit(batch); err != nil {
				return err
			}
		}
		return nil
	})
}
