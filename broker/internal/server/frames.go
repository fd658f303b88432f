package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

const (
	sizeLen = 4 // a frame starts with its size,
	keyLen  = 2 // then the key that says how large it may be

	// A frame up to maxSmall is handled where it was read, in the head or the
	// window. It needs no budget, so nothing that others send can delay it.
	headSize   = 1 << 10
	windowSize = 128 << 10
	maxSmall   = windowSize / 2

	// windowLinger is how long a quiet connection keeps its window.
	windowLinger = time.Second

	// While others wait for the budget, a large frame must be on course to
	// arrive within paceSpan, after a start of paceGrace.
	paceGrace = time.Second
	paceSpan  = 4 * time.Second
	paceCheck = 100 * time.Millisecond
)

var (
	errIdle     = errors.New("the connection was idle for too long")
	errHalfSent = limit.ReadTimeout.Exceeded(errors.New("the rest of a request did not arrive within socket.request.read.timeout.ms"))
	errTooSlow  = limit.RequestMemory.Exceeded(errors.New("a large request arrived slowly while others waited for queued.max.request.bytes"))
)

// A frameReader cuts a connection's bytes into frames.
//
// A connection that is idle, or sends only tiny requests, reads into the head.
// One that sends small frames borrows a window, so that one read brings in
// all that it has pipelined. A large frame is read into a buffer of its own.
type frameReader struct {
	conn    net.Conn
	network *config.Network
	table   *protocol.Table
	budget  *budget
	held    *holder
	// trusted is set for another broker.
	trusted bool
	// beforeWait runs before anything that may block.
	beforeWait func()

	buf        []byte // the head or the window; buf[start:end] is unread
	start, end int
	window     *[]byte
	windowed   atomic.Bool // there is a window; for other goroutines
	lingering  bool        // the window is charged to the holder, until release
	keepWindow bool        // the last frame needed the window
	large      *[]byte     // the last frame's own buffer, reserved in the budget
	due        time.Time   // of the frame being read; zero until it is waited for
	armed      time.Time   // the connection's read deadline
	head       [headSize]byte
}

// next returns the next frame without its size. The frame is valid until
// release, which must be called before next is called again.
func (r *frameReader) next(ctx context.Context) ([]byte, error) {
	size, err := r.admit(ctx)
	if err != nil {
		return nil, err
	}
	total := sizeLen + size
	r.keepWindow = headSize < total && total <= maxSmall
	if total > max(maxSmall, r.end-r.start) {
		return r.readLarge(ctx, size)
	}
	if err := r.fill(ctx, total); err != nil {
		return nil, err
	}
	r.start += total
	return r.buf[r.start-size : r.start : r.start], nil
}

// nextOfLogin is next for a login, whose frames need not be requests. It borrows no window
// and asks no budget: the frame is the caller's own, and grows only as its bytes arrive.
func (r *frameReader) nextOfLogin(ctx context.Context, most int) (frame []byte, err error) {
	size, err := r.claim(ctx)
	if err != nil {
		return nil, err
	}
	if size < 0 || size > most {
		return nil, limit.LoginSize.Exceeded(fmt.Errorf("%w: a frame of a login claims %d bytes, and sasl.server.max.receive.size is %d%s",
			protocol.ErrMalformed, size, most, tlsHint(size)))
	}
	for r.start += sizeLen; len(frame) < size; {
		if err := r.fill(ctx, 1); err != nil {
			return nil, err
		}
		n := min(size-len(frame), r.end-r.start)
		frame = append(frame, r.buf[r.start:][:n]...)
		r.start += n
	}
	return frame, nil
}

// tlsHint explains a size that is really the start of a TLS handshake.
func tlsHint(size int) string {
	if size>>16 == 0x1603 {
		return "; the client speaks TLS, and this listener does not"
	}
	return ""
}

// peek returns up to n bytes of the next frame, and leaves them unread.
func (r *frameReader) peek(ctx context.Context, n int) ([]byte, error) {
	size, err := r.size(ctx)
	if err != nil {
		return nil, err
	}
	n = min(n, size)
	if err := r.fill(ctx, sizeLen+n); err != nil {
		return nil, err
	}
	return r.buf[r.start+sizeLen:][:n], nil
}

// admit returns the size of the next frame, if its kind of request may be that
// large. Nothing has been allocated for it yet.
func (r *frameReader) admit(ctx context.Context) (int, error) {
	size, err := r.size(ctx)
	if err != nil {
		return 0, err
	}
	if err := r.fill(ctx, sizeLen+keyLen); err != nil {
		return 0, err
	}
	key := keyOf(r.buf[r.start+sizeLen:])
	if err = r.table.Admit(key, size); r.uncapped(key) && errors.Is(err, protocol.ErrOversize) {
		err = nil
	}
	return size, err
}

// uncapped reports whether a request may be larger than its kind, and list more. Those that
// brokers send each other grow with their partitions. A private request is not weighed, so
// its cap is all that bounds what it decodes to.
func (r *frameReader) uncapped(key int16) bool {
	switch kmsg.Key(key) {
	case kmsg.Fetch, kmsg.ListOffsets, kmsg.AddPartitionsToTxn, kmsg.WriteTxnMarkers:
		return r.trusted
	default:
		return false
	}
}

// claim waits for the next frame to begin, and returns the size that it claims.
func (r *frameReader) claim(ctx context.Context) (int, error) {
	if r.start == r.end {
		if err := r.awaitFrame(ctx); err != nil {
			return 0, err
		}
	}
	if err := r.fill(ctx, sizeLen); err != nil {
		return 0, err
	}
	return int(int32(binary.BigEndian.Uint32(r.buf[r.start:]))), nil
}

// size is claim, if any request may be that large.
func (r *frameReader) size(ctx context.Context) (int, error) {
	size, err := r.claim(ctx)
	switch {
	case err != nil:
		return 0, err
	case size < keyLen:
		return 0, fmt.Errorf("%w: a frame claims %d bytes", protocol.ErrMalformed, size)
	case size > r.network.MaxRequestBytes:
		return 0, limit.Frame.Exceeded(fmt.Errorf("%w: a frame claims %d bytes, and socket.request.max.bytes is %d%s",
			protocol.ErrMalformed, size, r.network.MaxRequestBytes, tlsHint(size)))
	}
	return size, nil
}

func keyOf(frame []byte) int16 { return int16(binary.BigEndian.Uint16(frame)) }

// awaitFrame reads the first bytes of a frame into the empty buffer.
func (r *frameReader) awaitFrame(ctx context.Context) (err error) {
	r.beforeWait()
	now := time.Now()
	r.start = 0
	if r.keepWindow {
		r.end, err = r.read(ctx, r.buf, now.Add(windowLinger))
		if !timedOut(err) {
			return err
		}
	}
	r.dropWindow()
	r.end, err = r.read(ctx, r.buf, now.Add(r.network.IdleTimeout))
	if timedOut(err) {
		return errIdle
	}
	return err
}

// fill reads until n bytes are unread. n is at most windowSize.
func (r *frameReader) fill(ctx context.Context, n int) error {
	if r.end-r.start >= n {
		return nil
	}
	if n > len(r.buf) { // A size alone does not earn a window.
		if err := r.fill(ctx, len(r.buf)); err != nil {
			return err
		}
	}
	r.beforeWait()
	r.makeRoom(n)
	now := r.startClock()
	err := r.fillBy(ctx, n, now.Add(min(paceCheck, r.due.Sub(now))))
	if timedOut(err) {
		r.linger()
		err = r.fillBy(ctx, n, now.Add(min(stallGrace, r.due.Sub(now))))
	}
	if timedOut(err) {
		r.held.stick()
		err = r.fillBy(ctx, n, r.due)
		r.held.unstick()
	}
	if timedOut(err) {
		return errHalfSent
	}
	return err
}

// startClock sets the frame's deadline, unless it has one, and returns the time.
func (r *frameReader) startClock() time.Time {
	now := time.Now()
	if r.due.IsZero() {
		r.due = now.Add(r.network.ReadTimeout)
	}
	return now
}

func (r *frameReader) fillBy(ctx context.Context, n int, deadline time.Time) error {
	for r.end-r.start < n {
		got, err := r.read(ctx, r.buf[r.end:], deadline)
		if err != nil {
			return err
		}
		r.end += got
	}
	return nil
}

// linger accounts for the window, if there is one, before a wait that may be long.
func (r *frameReader) linger() {
	if r.window != nil && !r.lingering {
		r.lingering = true
		r.held.charge(windowSize)
	}
}

// rest gives up the window, or else accounts for it, while a request waits.
func (r *frameReader) rest() {
	if r.start == r.end {
		r.dropWindow()
	}
	r.linger()
}

// makeRoom moves the unread bytes, if it must, to where n bytes fit.
func (r *frameReader) makeRoom(n int) {
	if r.start+n <= len(r.buf) {
		return
	}
	unread := r.buf[r.start:r.end]
	if n > len(r.buf) {
		r.window = borrowBuffer(windowSize)
		r.buf = *r.window
		r.windowed.Store(true)
	}
	r.start, r.end = 0, copy(r.buf, unread)
}

// reserve takes a large frame's share of the budget. To wait for it, a client must
// first send as much as a small frame: those that only announce never stand in line.
func (r *frameReader) reserve(ctx context.Context, size int) error {
	share := int64(bufferSize(size))
	if r.budget.tryAcquire(share) {
		return nil
	}
	if err := r.fill(ctx, maxSmall); err != nil {
		return err
	}
	began := r.startClock()
	err := r.budget.acquire(ctx, share)
	r.due = r.due.Add(time.Since(began)) // That wait was not the client's doing.
	return err
}

// readLarge reads a frame that does not end in the buffer.
func (r *frameReader) readLarge(ctx context.Context, size int) ([]byte, error) {
	r.beforeWait()
	if err := r.reserve(ctx, size); err != nil {
		return nil, err
	}
	r.large = borrowBuffer(size)
	frame := (*r.large)[:size:size]
	got := copy(frame, r.buf[r.start+sizeLen:r.end])
	r.start += sizeLen + got

	for began := r.startClock(); got < size; {
		n, err := r.read(ctx, frame[got:], time.Now().Add(paceCheck))
		if err != nil && !timedOut(err) {
			return nil, err
		}
		if got += n; got < size {
			if err := r.checkPace(time.Since(began), got, size); err != nil {
				return nil, err
			}
		}
	}
	return frame, nil
}

// checkPace judges a large frame that is partly here. A slow sender is
// tolerated for as long as it harms no one.
func (r *frameReader) checkPace(elapsed time.Duration, got, size int) error {
	if !time.Now().Before(r.due) {
		return errHalfSent
	}
	if elapsed < paceGrace+paceSpan*time.Duration(got)/time.Duration(size) {
		return nil
	}
	if _, waiting := r.budget.load(); waiting > 0 {
		return errTooSlow
	}
	return nil
}

// awaitHangUp reads ahead until the client has gone, and reports whether it
// has. It gives up when ctx ends. With a full buffer it can see no further, and
// takes the client for gone once the connection would count as idle.
func (r *frameReader) awaitHangUp(ctx context.Context) bool {
	r.makeRoom(len(r.buf))
	for r.end < len(r.buf) && ctx.Err() == nil {
		n, err := r.read(ctx, r.buf[r.end:], time.Now().Add(r.network.IdleTimeout))
		if err != nil && !timedOut(err) {
			return ctx.Err() == nil
		}
		r.end += n
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(r.network.IdleTimeout):
		return true
	}
}

// read reads some bytes, or fails at the deadline. To end it sooner, cancel
// ctx and then call interrupt.
//
// A busy connection's deadlines only move later, and resetting a timer for
// every read is not free. So the timer stays as it is until it fires early.
func (r *frameReader) read(ctx context.Context, p []byte, deadline time.Time) (int, error) {
	for {
		if r.armed.IsZero() || deadline.Before(r.armed) {
			if err := r.conn.SetReadDeadline(deadline); err != nil {
				return 0, err
			}
			r.armed = deadline
		}
		// This comes after arming, which may have undone an interrupt.
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := r.conn.Read(p)
		if n > 0 {
			return n, nil
		}
		if !timedOut(err) {
			return 0, err
		}
		r.armed = time.Time{}
		if !time.Now().Before(deadline) {
			return 0, err
		}
	}
}

// interrupt makes a read look at its context. Any goroutine may call it.
func (r *frameReader) interrupt() {
	_ = r.conn.SetReadDeadline(time.Unix(1, 0)) // fails only once closed, which ends a read too
}

// release ends the life of the last frame.
func (r *frameReader) release() {
	r.due = time.Time{}
	if r.lingering {
		r.lingering = false
		r.held.give(windowSize)
	}
	if r.large != nil {
		size := len(*r.large)
		returnBuffer(r.large)
		r.large = nil
		r.budget.release(int64(size))
	}
}

// dropWindow goes back to the head, and forgets any unread bytes.
func (r *frameReader) dropWindow() {
	if r.window != nil {
		returnBuffer(r.window)
		r.windowed.Store(false)
	}
	r.buf, r.window, r.keepWindow = r.head[:], nil, false
	r.start, r.end = 0, 0
}

func timedOut(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
