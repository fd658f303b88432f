package record

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
)

// chunkBytes is how much a streaming codec decompresses at a time.
const chunkBytes = 64 << 10

// format undoes one codec, a chunk at a time.
type format interface {
	reset(data []byte) error

	// next returns bytes that are valid until the next call, or io.EOF. A format that would have
	// to allocate for more than room bytes returns errNoRoom instead.
	next(room int64) ([]byte, error)

	// release lets go of the data, and of buffers too large to keep while idle.
	release()
}

var errNoRoom = errors.New("no room")

// decoder yields the decompressed records of one batch, up to a limit.
type decoder struct {
	codec       Codec
	format      format
	limit, room int64
}

var (
	// decoders keeps idle decoders by codec, until the garbage collector wants them back.
	decoders [Zstd + 1]sync.Pool

	// decoderSlots bounds the decoders at work, and with them the memory that any number of
	// connections can tie up. Decoding waits for nothing but a processor, so more would be no faster.
	decoderSlots = make(chan struct{}, 4*runtime.GOMAXPROCS(0))
)

func openDecoder(codec Codec, data []byte, limit int64) (*decoder, error) {
	if !codec.known() {
		return nil, refuse(kerr.UnsupportedCompressionType, "batch is compressed with unknown %v", codec)
	}
	decoderSlots <- struct{}{}
	d, ok := decoders[codec].Get().(*decoder)
	if !ok {
		d = &decoder{codec: codec, format: newFormat(codec)}
	}
	d.limit, d.room = limit, limit
	if err := d.format.reset(data); err != nil {
		d.close()
		return nil, undecodable(codec, err)
	}
	return d, nil
}

func newFormat(codec Codec) format {
	switch codec {
	case Gzip:
		return new(gzipFormat)
	case Snappy:
		return new(snappyFormat)
	case LZ4:
		return new(lz4Format)
	default:
		return new(zstdFormat)
	}
}

// next returns at least one byte, or io.EOF, or the reason to refuse the batch.
func (d *decoder) next() ([]byte, error) {
	for {
		chunk, err := d.format.next(d.room)
		d.room -= int64(len(chunk))
		switch {
		case d.room < 0 || errors.Is(err, errNoRoom):
			return nil, overLimit(d.limit)
		case errors.Is(err, io.EOF):
			return nil, io.EOF
		case err != nil:
			return nil, undecodable(d.codec, err)
		case len(chunk) > 0:
			return chunk, nil
		}
	}
}

func (d *decoder) close() {
	d.format.release()
	decoders[d.codec].Put(d)
	<-decoderSlots
}

func overLimit(limit int64) error {
	return oversize{invalid("batch decompresses to more than %d bytes, the most that max.decompressed.batch.bytes and .ratio allow it", limit), ErrBatchExpands}
}

// undecodable is not a corrupt message, which clients would send again: the checksum held.
func undecodable(codec Codec, err error) error {
	return invalid("batch is not valid %v: %v", codec, err)
}

// stream is what the formats that are read through an io.Reader share.
type stream struct {
	src   bytes.Reader
	ended bool
	chunk [chunkBytes]byte
}

func (s *stream) start(data []byte) {
	s.src.Reset(data)
	s.ended = false
}

func (s *stream) read(r io.Reader) ([]byte, error) {
	if s.ended {
		return nil, io.EOF
	}
	n, err := r.Read(s.chunk[:])
	if s.ended = errors.Is(err, io.EOF); s.ended {
		err = nil
	}
	return s.chunk[:n], err
}
