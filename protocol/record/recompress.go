package record

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"
)

// recompress returns b's header before its records in the rules' codec. The records stream from
// one codec to the other, and stop once the result is too large. As in Kafka, those of a batch
// that its producer marked LogAppendTime keep the one time that they were read with: newest.
func (r *Rules) recompress(b Batch, newest int64) (Batch, error) {
	s, err := openScanner(b, r.decompressedLimit(b))
	if err != nil {
		return nil, err
	}
	defer s.close()
	out := &cappedBuffer{limit: r.MaxBytes}
	out.buf.Grow(len(b))
	out.buf.Write(b[:HeaderSize])
	var records io.WriterTo = &s
	if b.LogAppendTime() {
		Batch(out.buf.Bytes()).putInt64(baseTimestampAt, newest)
		records = simultaneous{&s, b.Count()}
	}
	err = r.Codec.compress(out, records, r.Level)
	if out.overflowed {
		return nil, refuse(kerr.MessageTooLarge, "batch is over max.message.bytes (%d) once its compression is %v", r.MaxBytes, r.Codec)
	}
	return out.buf.Bytes(), err
}

// simultaneous is a batch's checked records, each with a timestamp delta of zero.
type simultaneous struct {
	records *scanner
	count   int32
}

func (r simultaneous) WriteTo(w io.Writer) (written int64, err error) {
	s := r.records
	write := func(p []byte) {
		n, err := w.Write(p)
		if written += int64(n); err != nil {
			s.fail(err)
		}
	}
	for i := int32(0); i < r.count && s.err == nil; i++ {
		size := int64(s.varint())
		end := s.position() + size
		s.skipByte() // attributes
		s.varlong(binary.MaxVarintLen64)
		write(append(binary.AppendVarint(nil, 2+end-s.position()), 0, 0))
		for s.position() < end && (s.at < len(s.chunk) || s.demand()) {
			part := s.chunk[s.at:min(len(s.chunk), s.at+int(end-s.position()))]
			s.at += len(part)
			write(part)
		}
	}
	return written, s.err
}

type cappedBuffer struct {
	buf        bytes.Buffer
	limit      int
	overflowed bool
}

func (c *cappedBuffer) Write(p []byte) (int, error) {
	if c.buf.Len()+len(p) > c.limit {
		c.overflowed = true
		return 0, bytes.ErrTooLarge
	}
	return c.buf.Write(p)
}
