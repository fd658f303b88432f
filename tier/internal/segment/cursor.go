package segment

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/vfs"
)

const (
	// seekBytes is enough to get from an index entry to the batch wanted in one
	// read, at the default index interval.
	seekBytes = 4096 + 2*record.HeaderSize
	// scanBytes is the size of the reads of a cursor that wants whole batches.
	scanBytes = 256 << 10
)

var (
	seekBuffers = sync.Pool{New: func() any { return new([seekBytes]byte) }}
	scanBuffers = sync.Pool{New: func() any { return new([scanBytes]byte) }}
)

// cursor walks the batches of a log file. What it returns is valid until it is
// next used.
type cursor struct {
	file     vfs.File
	path     string
	position int64
	limit    int64 // exclusive; the bytes of the file that hold batches

	buffer   []byte // has the capacity to read with, and the length last read
	bufferAt int64
}

func (c *cursor) more() bool { return c.position < c.limit }

// header returns the header of the batch at the cursor.
func (c *cursor) header() (record.Batch, error) {
	data, err := c.peek(record.HeaderSize)
	if err != nil {
		return nil, err
	}
	header, err := record.ParseHeader(data)
	if err != nil {
		return nil, c.damaged(err)
	}
	if int64(header.Size()) > c.limit-c.position {
		return nil, c.damaged(fmt.Errorf("a batch of %d bytes runs past the end", header.Size()))
	}
	return header, nil
}

// batch returns the whole batch at the cursor, verified.
func (c *cursor) batch() (record.Batch, error) {
	header, err := c.header()
	if err != nil {
		return nil, err
	}
	data, err := c.peek(header.Size())
	if err != nil {
		return nil, err
	}
	if err := record.Batch(data).Verify(); err != nil {
		return nil, c.damaged(err)
	}
	return data, nil
}

// skipWhile passes the batches whose headers satisfy skip. It returns the
// header that it stops at, or nil at the end.
func (c *cursor) skipWhile(skip func(record.Batch) bool) (record.Batch, error) {
	for c.more() {
		header, err := c.header()
		if err != nil || !skip(header) {
			return header, err
		}
		c.position += int64(header.Size())
	}
	return nil, nil
}

// reach makes sure that the file is at least size bytes long. A span past its
// end would fail only in sendfile, where nothing can be done about it.
func (c *cursor) reach(size int64) error {
	c.position = size - 1
	_, err := c.peek(1)
	return err
}

func (c *cursor) peek(n int) ([]byte, error) {
	if from := c.position - c.bufferAt; from >= 0 && from+int64(n) <= int64(len(c.buffer)) {
		return c.buffer[from:][:n], nil
	}
	if n > cap(c.buffer) {
		c.buffer = make([]byte, n+n/4) // Its neighbours tend to be about as large.
	}
	want := min(int64(cap(c.buffer)), max(0, c.limit-c.position))
	read, err := c.file.ReadAt(c.buffer[:want], c.position)
	c.buffer, c.bufferAt = c.buffer[:read], c.position
	switch {
	case read >= n:
		return c.buffer[:n], nil
	case err == nil || errors.Is(err, io.EOF):
		return nil, c.damaged(io.ErrUnexpectedEOF)
	}
	return nil, err
}

// damaged flattens cause, so that a Kafka error code meant for the producer of
// a bad batch never reaches the consumer of a damaged file.
func (c *cursor) damaged(cause error) error {
	return &CorruptError{Name: c.path, Position: c.position, Err: errors.New(cause.Error())}
}
