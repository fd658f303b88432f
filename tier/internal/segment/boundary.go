package segment

import "github.com/firn/firn/protocol/record"

// Boundary is where a batch begins, or its segment ends.
type Boundary struct {
	Offset, Position int64
	// Timestamp is the batch's largest, or -1.
	Timestamp int64
}

// Boundary returns that of the first batch that ends above offset.
func (s *Segment) Boundary(offset int64) (b Boundary, err error) {
	switch {
	case offset >= s.End:
		return Boundary{s.End, s.Bytes, -1}, nil
	case offset <= s.Base:
		return Boundary{s.Base, 0, s.First}, nil
	}
	err = s.walk(func(c *cursor) error {
		header, err := s.seek(c, offset)
		if err == nil {
			b = Boundary{header.BaseOffset(), c.position, header.MaxTimestamp()}
		}
		return err
	})
	return b, err
}

// Before returns a copy of s with the batches that end at or below offset. It is only
// to be read from, and its times remain those of the whole.
func (s *Segment) Before(offset int64) (Segment, error) {
	b, err := s.Boundary(offset)
	if err != nil {
		return Segment{}, err
	}
	part := *s
	if part.End, part.Bytes = b.Offset, b.Position; part.End >= s.Gaps || part.End == s.End {
		return part, nil
	}
	// Among gaps, where one batch begins does not say where the last one ended.
	part.End = s.Base
	err = part.walk(func(c *cursor) error {
		_, err := c.skipWhile(func(header record.Batch) bool {
			part.End = header.NextOffset()
			return true
		})
		return err
	})
	return part, err
}
