package protocol

import (
	"errors"
	"os"
	"slices"
	"time"
	"unsafe"
)

// A flush is first reported once it has lasted stallDelay, and then every stallCheck.
const (
	stallDelay = 100 * time.Millisecond
	stallCheck = time.Second
)

// A Stall is a flush that waits for its client to read.
type Stall struct {
	// Bytes is about the memory that it holds, without its records.
	Bytes int
	// Pins is set if some of its records are in memory, and not in files.
	Pins bool
	// Behind is set if, at the pace of the last second, the whole of it would not
	// go out within the timeout.
	Behind bool
}

// Watch has stalled called, from within a flush, for as long as that lasts. An error ends the
// flush. The connection must be able to go on after a write has timed out. TLS can only
// as a BufferedConn.
func (w *Writer) Watch(stalled func(Stall) error) { w.stalled = stalled }

// pace is how far a flush has come.
type pace struct {
	deadline time.Time
	checked  time.Time // zero before the first report
	sent     int       // bytes since then
}

// begin starts the clock of a flush.
func (w *Writer) begin() error {
	now := time.Now()
	w.pace = pace{deadline: now.Add(w.timeout)}
	if w.stalled == nil {
		return w.conn.SetWriteDeadline(w.pace.deadline)
	}
	return w.conn.SetWriteDeadline(now.Add(min(stallDelay, w.timeout)))
}

// resume takes the outcome of a write, and returns nil if the flush should go on.
func (w *Writer) resume(sent int, err error) error {
	w.pace.sent += sent
	if w.stalled == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	now := time.Now()
	left := w.pace.deadline.Sub(now)
	if left <= 0 {
		return err
	}
	if err := w.stalled(w.stall(now)); err != nil {
		return err
	}
	w.pace.checked, w.pace.sent = now, 0
	return w.conn.SetWriteDeadline(now.Add(min(stallCheck, left)))
}

func (w *Writer) stall(now time.Time) Stall {
	out := w.out
	s := Stall{
		Bytes: cap(out.buf) + cap(out.scratch) + out.partitions*int(unsafe.Sizeof(FetchPartition{})),
		Pins:  slices.ContainsFunc(out.splices, func(s splice) bool { return s.span.Chunks() != nil }),
	}
	if w.buffer != nil {
		s.Bytes += w.buffer.Buffered()
	}
	if !w.pace.checked.IsZero() {
		due := float64(len(out.buf)+out.spliced) * now.Sub(w.pace.checked).Seconds() / w.timeout.Seconds()
		s.Behind = float64(w.pace.sent) < due
	}
	return s
}
