package record

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// scanner steps through a batch's records, checking their framing, without keeping any of them.
// The first fault sticks: from then on every read yields zero.
type scanner struct {
	chunk     []byte   // the decompressed bytes at hand
	at        int      // the next byte of chunk
	passed    int64    // bytes in the chunks before it
	decoder   *decoder // supplies further chunks; nil if the batch is not compressed
	limit     int64    // on the decompressed bytes of all records
	maxRecord int64
	keyless   bool // of the last record
	err       error
}

// openScanner starts at b's first record. The caller must close the scanner.
func openScanner(b Batch, limit int64) (scanner, error) {
	if b.Codec() == None {
		return scanner{chunk: b[HeaderSize:], limit: math.MaxInt64, maxRecord: math.MaxInt32}, nil
	}
	d, err := openDecoder(b.Codec(), b[HeaderSize:], limit)
	return scanner{decoder: d, limit: limit, maxRecord: math.MaxInt32}, err
}

func (s *scanner) close() {
	if s.decoder != nil {
		s.decoder.close()
	}
}

// next steps over one record, and returns its distances from the batch's base offset and timestamp.
func (s *scanner) next() (offsetDelta int32, timestampDelta int64, err error) {
	size := int64(s.varint())
	end := s.position() + size
	switch {
	case size > s.maxRecord:
		s.fail(oversize{invalid("a record of %d bytes is over max.decompressed.message.bytes (%d)", size, s.maxRecord), ErrRecordExpands})
	case end > s.limit:
		s.fail(overLimit(s.limit))
	}
	s.skipByte() // attributes
	timestampDelta = s.varlong(binary.MaxVarintLen64)
	offsetDelta = s.varint()
	s.keyless = s.skipField(-1, end) < 0
	s.skipField(-1, end) // value
	headers := s.varint()
	for i := int32(0); i < headers && s.err == nil; i++ {
		s.skipField(0, end) // a header's key is never null
		s.skipField(-1, end)
	}
	if s.err == nil && (headers < 0 || s.position() != end) {
		s.fail(invalid("a record's fields do not add up to its length of %d", size))
	}
	return offsetDelta, timestampDelta, s.err
}

// finish checks that nothing follows the records. Reaching the end is also what makes a codec
// verify its own checksum.
func (s *scanner) finish() error {
	if s.at < len(s.chunk) || s.refill() {
		s.fail(invalid("batch holds more than the records that it counts"))
	}
	return s.err
}

// WriteTo passes on the rest of the decompressed bytes.
func (s *scanner) WriteTo(w io.Writer) (int64, error) {
	start := s.position()
	for s.at < len(s.chunk) || s.refill() {
		n, err := w.Write(s.chunk[s.at:])
		if s.at += n; err != nil {
			return s.position() - start, err
		}
	}
	return s.position() - start, s.err
}

// skipField steps over a length of at least shortest and that many bytes, which must stop by end.
// It returns the length.
func (s *scanner) skipField(shortest int, end int64) (length int) {
	length = int(s.varint())
	n := length
	if n < shortest || s.position()+int64(n) > end {
		s.fail(invalid("a field of length %d does not fit in its record", n))
		return 0
	}
	for n > len(s.chunk)-s.at {
		n -= len(s.chunk) - s.at
		if !s.demand() {
			return 0
		}
	}
	s.at += max(n, 0)
	return length
}

func (s *scanner) varint() int32 {
	v := s.varlong(binary.MaxVarintLen32)
	if v != int64(int32(v)) {
		s.fail(invalid("a record holds %d where 32 bits are expected", v))
		return 0
	}
	return int32(v)
}

func (s *scanner) varlong(maxBytes int) int64 {
	var u uint64
	for i := range maxBytes {
		if s.at == len(s.chunk) && !s.demand() {
			return 0
		}
		b := s.chunk[s.at]
		s.at++
		u |= uint64(b&0x7f) << (7 * i & 63)
		if b < 0x80 {
			if i == binary.MaxVarintLen64-1 && b > 1 {
				break
			}
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	s.fail(invalid("a record holds a varint that overflows"))
	return 0
}

func (s *scanner) skipByte() {
	if s.at < len(s.chunk) || s.demand() {
		s.at++
	}
}

// demand is refill in the middle of a record, where the end is a fault.
func (s *scanner) demand() bool {
	ok := s.refill()
	if !ok && s.err == nil {
		s.fail(invalid("batch ends before the records that it counts"))
	}
	return ok
}

// refill moves on to the next chunk, which is never empty, and reports whether there is one.
func (s *scanner) refill() bool {
	if s.err != nil || s.decoder == nil {
		return false
	}
	chunk, err := s.decoder.next()
	if err != nil {
		if !errors.Is(err, io.EOF) {
			s.fail(err)
		}
		return false
	}
	s.passed += int64(len(s.chunk))
	s.chunk, s.at = chunk, 0
	return true
}

func (s *scanner) position() int64 { return s.passed + int64(s.at) }

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.at = len(s.chunk)
}
