package protocol

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"sync"

	"github.com/firn/firn/protocol/record"
)

// maxPooledBytes keeps a small response from inheriting a large buffer, which it would hold
// for as long as its client takes to read the records.
const maxPooledBytes = 16 << 10

// outbox holds responses between encoding and sending. A connection has one only while it has
// something to send, so that an idle one costs no buffers.
type outbox struct {
	buf     []byte   // the responses without their records
	splices []splice // the records, in order; borrowed from a FetchResponse
	spliced int      // bytes in splices
	// partitions counts those of that FetchResponse.
	partitions int

	vector  net.Buffers // pieces for the next writev
	scratch []byte      // what vector holds of files; nil unless there is some
}

// splice is a span that belongs before buf[at].
type splice struct {
	at   int
	span record.Span
}

var (
	outboxes  = sync.Pool{New: func() any { return new(outbox) }}
	scratches = sync.Pool{New: func() any { return new([scratchBytes]byte) }}
)

func (o *outbox) recycle() {
	o.returnScratch()
	if cap(o.buf) > maxPooledBytes {
		return
	}
	clear(o.splices)
	clear(o.vector)
	*o = outbox{buf: o.buf[:0], splices: o.splices[:0], vector: o.vector[:0]}
	outboxes.Put(o)
}

func (o *outbox) borrowScratch() {
	if o.scratch == nil {
		o.scratch = scratches.Get().(*[scratchBytes]byte)[:0]
	}
}

func (o *outbox) returnScratch() {
	if o.scratch != nil {
		scratches.Put((*[scratchBytes]byte)(o.scratch[:scratchBytes]))
		o.scratch = nil
	}
}

// begin starts a response's frame and returns its position, for end.
func (o *outbox) begin(correlationID int32, tagged bool) int {
	start := len(o.buf)
	o.buf = binary.BigEndian.AppendUint32(o.buf, 0)
	o.buf = binary.BigEndian.AppendUint32(o.buf, uint32(correlationID))
	if tagged {
		o.buf = append(o.buf, 0)
	}
	return start
}

// end fills in the length of the frame at start. Only an outbox's last frame may have splices.
func (o *outbox) end(start int) error {
	size := len(o.buf) - start - sizeBytes + o.spliced
	if size > math.MaxInt32 {
		return fmt.Errorf("a response of %d bytes does not fit in a frame", size)
	}
	binary.BigEndian.PutUint32(o.buf[start:], uint32(size))
	return nil
}

func (o *outbox) splice(span record.Span) {
	if span.Len() > 0 {
		o.splices = append(o.splices, splice{at: len(o.buf), span: span})
		o.spliced += span.Len()
	}
}
