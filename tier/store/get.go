package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"
	"time"
)

// Get implements [Store]. The reader serves one goroutine, and ctx governs it
// until it is closed. If a response breaks off, it asks for the rest.
func (b *Bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	if offset < 0 || length > math.MaxInt64-offset {
		return nil, fmt.Errorf("no object has %d bytes at offset %d", length, offset)
	}
	d, err := b.driver()
	if err != nil {
		return nil, err
	}
	r := &download{ctx: ctx, bucket: b, driver: d, key: key, next: offset, end: offset + length}
	if length < 0 {
		r.end = -1
	}
	if err := r.connect(); err != nil {
		return nil, b.resolveDenial(ctx, key, err)
	}
	return r, nil
}

// resolveDenial tells a missing key from a forbidden one. S3 answers 403 for
// both to those who may not list the whole bucket.
func (b *Bucket) resolveDenial(ctx context.Context, key string, fault error) error {
	if denied(fault) {
		if found, err := b.exists(ctx, key); err == nil && !found {
			return fmt.Errorf("get %s/%s: %w", b, key, ErrNotFound)
		}
	}
	return fault
}

// download reads one range of an object, over as many requests as it takes.
type download struct {
	ctx    context.Context
	bucket *Bucket
	driver driver
	key    string
	next   int64 // the first byte that the caller has yet to get
	end    int64 // exclusive; negative until the object's size is known

	attempt  *attempt      // nil between requests; paused while the caller is away
	body     io.ReadCloser // the attempt's, positioned at next
	failures int           // attempts that have failed since next last rose
	err      error         // ends all reading; io.EOF after the last byte
}

func (r *download) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && r.err == nil {
		if r.attempt == nil {
			r.err = r.connect()
		} else {
			n, r.err = r.receive(p)
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}

func (r *download) Close() error {
	r.err = fs.ErrClosed
	if r.attempt == nil {
		return nil
	}
	return r.finish(nil)
}

// connect leaves a response open at next, unless there is nothing to read.
func (r *download) connect() error {
	for {
		if err := r.ctx.Err(); err != nil {
			return err
		}
		r.attempt = r.bucket.start(r.ctx, opGet, r.key)
		began := time.Now()
		fault := r.attempt.run(r.open)
		r.bucket.latencies.observe(opGet, began)
		switch {
		case fault != nil:
			if err := r.retry(fault); err != nil {
				return err
			}
		case r.next == r.end:
			r.err = io.EOF
			return r.finish(nil)
		default:
			r.attempt.pause()
			return nil
		}
	}
}

func (r *download) open() error {
	start, end := r.next, r.end
	if end <= start {
		// HTTP has no empty range, and the rest of an object may be empty.
		start, end = max(start-1, 0), -1
	}
	got, err := r.driver.get(r.attempt.ctx, r.bucket.loc.prefix+r.key, start, end)
	if err != nil {
		return err
	}
	r.body = got.ReadCloser
	if wanted := max(r.next, r.end); got.total >= 0 && got.total < wanted {
		return permanent{fmt.Errorf("%w: it has %d bytes, not the %d expected", ErrShort, got.total, wanted)}
	}
	if got.start > r.next {
		return fmt.Errorf("the store sent bytes from %d on, not from %d", got.start, r.next)
	}
	if r.end < 0 {
		r.end = got.total
	}
	skipped, err := io.CopyN(io.Discard, r.body, r.next-got.start)
	r.bucket.counters.getBytes.Add(skipped)
	return unexpected(err)
}

// receive reads once from the open response. After a fault that it may retry
// it returns no error, and leaves no attempt.
func (r *download) receive(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, r.finish(err)
	}
	if r.end >= 0 {
		p = p[:min(int64(len(p)), r.end-r.next)]
	}
	r.attempt.moved()
	n, err := r.body.Read(p)
	r.attempt.pause()
	if n > 0 {
		r.next += int64(n)
		r.failures = 0
		r.bucket.counters.getBytes.Add(int64(n))
	}
	switch {
	case r.next == r.end, r.end < 0 && errors.Is(err, io.EOF):
		_ = r.finish(nil)
		return n, io.EOF
	case err != nil:
		return n, r.retry(unexpected(err))
	default:
		return n, nil
	}
}

// retry ends the attempt and backs off. It returns an error to give up with.
func (r *download) retry(fault error) error {
	r.failures++
	return r.bucket.awaitRetry(r.ctx, r.finish(fault), r.failures)
}

func (r *download) finish(fault error) error {
	err := r.attempt.end(fault)
	if r.body != nil {
		_ = r.body.Close() // What was read is good whatever this says.
	}
	r.attempt, r.body = nil, nil
	return err
}

// unexpected keeps an early end from passing for the end of the data.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// rangeHeader asks for the bytes of a driver's get. It is empty for a whole
// object, as an empty object satisfies no range.
func rangeHeader(start, end int64) string {
	switch {
	case end >= 0:
		return fmt.Sprintf("bytes=%d-%d", start, end-1)
	case start > 0:
		return fmt.Sprintf("bytes=%d-", start)
	default:
		return ""
	}
}

// placeBody works out from a response's headers which bytes it holds.
func placeBody(body io.ReadCloser, contentRange string, contentLength int64) (extent, error) {
	if contentRange == "" {
		return extent{body, 0, contentLength}, nil
	}
	var start, last int64
	var size string
	if _, err := fmt.Sscanf(contentRange, "bytes %d-%d/%s", &start, &last, &size); err != nil || start < 0 {
		_ = body.Close()
		return extent{}, fmt.Errorf("the store sent the malformed Content-Range %q", contentRange)
	}
	total, err := strconv.ParseInt(size, 10, 64)
	if err != nil {
		total = -1 // A store may write "*".
	}
	return extent{body, start, total}, nil
}
