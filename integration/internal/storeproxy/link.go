package storeproxy

import (
	"io"
	"time"
)

// Link is the network between a broker and its store. Zero costs nothing.
type Link struct {
	Latency        time.Duration // added to each request
	BytesPerSecond int64         // of a connection, either way
}

// S3Like is the link to a cloud's object store from the same region.
func S3Like() Link { return Link{Latency: 30 * time.Millisecond, BytesPerSecond: 80e6} }

// tick is how much of a connection's time is sent at once, and also the most
// that a connection can save up while it is kept waiting.
const tick = 5 * time.Millisecond

// pacer holds one body to a link's rate.
type pacer struct {
	rate int64
	due  time.Time // when the bytes so far may have arrived
}

// await waits until the next piece may go, and returns its size: at most limit.
func (p *pacer) await(limit int64) int64 {
	if p.rate == 0 {
		return limit
	}
	n := min(limit, max(1, p.rate/int64(time.Second/tick)))
	if now := time.Now(); p.due.IsZero() {
		p.due = now
	} else if earliest := now.Add(-tick); p.due.Before(earliest) {
		p.due = earliest
	}
	p.due = p.due.Add(time.Duration(n) * time.Second / time.Duration(p.rate))
	time.Sleep(time.Until(p.due))
	return n
}

// copy moves n bytes. Between two sockets the kernel splices them.
func (p *pacer) copy(dst io.Writer, src io.Reader, n int64) (moved int64, err error) {
	for moved < n && err == nil {
		var piece int64
		piece, err = io.CopyN(dst, src, p.await(n-moved))
		moved += piece
	}
	return moved, err
}
