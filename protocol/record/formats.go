package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Our libraries read more dialects than Kafka's clients do. The formats here refuse those, because
// one stored batch that a consumer cannot read stops it for good.

type gzipFormat struct {
	stream
	reader gzip.Reader
}

func (f *gzipFormat) reset(data []byte) error {
	f.start(data)
	return f.reader.Reset(&f.src)
}

func (f *gzipFormat) next(int64) ([]byte, error) { return f.read(&f.reader) }
func (f *gzipFormat) release()                   { f.start(nil) }

const (
	// maxSnappyExpansion follows from the format: at best, three bytes stand for 64.
	maxSnappyExpansion = 22
	maxIdleSnappyBytes = 1 << 20
	xerialMagicBytes   = 8
)

// snappyFormat reads one bare block, or several in Java's framing. A block must be decompressed whole.
type snappyFormat struct {
	rest   []byte
	framed bool
	block  []byte
}

func (f *snappyFormat) reset(data []byte) error {
	f.rest = data
	f.framed = len(data) >= len(xerialHeader) && string(data[:xerialMagicBytes]) == xerialHeader[:xerialMagicBytes]
	if f.framed {
		f.rest = data[len(xerialHeader):]
	}
	return nil
}

func (f *snappyFormat) next(room int64) ([]byte, error) {
	coded, err := f.cutBlock()
	if err != nil {
		return nil, err
	}
	n, err := snappy.DecodedLen(coded)
	switch {
	case err != nil:
		return nil, err
	case int64(n) > room:
		return nil, errNoRoom
	case n > maxSnappyExpansion*len(coded):
		return nil, fmt.Errorf("a block of %d bytes claims to hold %d", len(coded), n)
	case n > len(f.block):
		f.block = make([]byte, n)
	}
	return snappy.DecodeStrict(f.block, coded) // Decode would take S2's extensions too
}

func (f *snappyFormat) cutBlock() (coded []byte, err error) {
	switch {
	case len(f.rest) == 0:
		return nil, io.EOF
	case !f.framed:
		coded, f.rest = f.rest, nil
	case len(f.rest) < 4 || int64(binary.BigEndian.Uint32(f.rest)) > int64(len(f.rest)-4):
		return nil, io.ErrUnexpectedEOF
	default:
		end := 4 + int(binary.BigEndian.Uint32(f.rest))
		coded, f.rest = f.rest[4:end], f.rest[end:]
	}
	return coded, nil
}

func (f *snappyFormat) release() {
	f.rest = nil
	if len(f.block) > maxIdleSnappyBytes {
		f.block = nil
	}
}

type lz4Format struct {
	stream
	reader *lz4.Reader
}

func (f *lz4Format) reset(data []byte) error {
	if f.reader == nil {
		f.reader = lz4.NewReader(nil)
	}
	f.start(data)
	f.reader.Reset(&f.src)
	return checkLZ4Frame(data)
}

func (f *lz4Format) next(int64) ([]byte, error) { return f.read(f.reader) }

func (f *lz4Format) release() {
	f.start(nil)
	f.reader.Reset(nil)
}

// checkLZ4Frame demands what Java's client does: a single frame of independent blocks.
func checkLZ4Frame(data []byte) error {
	const (
		frameMagic = "\x04\x22\x4d\x18"
		headerSize = 7

		independentBlocks = 1 << 5
		blockChecksums    = 1 << 4
		contentSize       = 1 << 3
		contentChecksum   = 1 << 2
		storedBit         = 1 << 31 // of a block's length
	)
	if len(data) < headerSize || string(data[:4]) != frameMagic || data[4]&independentBlocks == 0 {
		return errors.New("not a frame of independent blocks")
	}
	optional := func(flag byte, size int64) int64 {
		if data[4]&flag == 0 {
			return 0
		}
		return size
	}
	for at, end := headerSize+optional(contentSize, 8), int64(len(data)); at+4 <= end; {
		length := binary.LittleEndian.Uint32(data[at:])
		if length == 0 {
			if at+4+optional(contentChecksum, 4) == end {
				return nil
			}
			break
		}
		at += 4 + int64(length&^storedBit) + optional(blockChecksums, 4)
	}
	return errors.New("the frame does not end where the batch does")
}

// A zstd decoder allocates the window that a frame declares, and Java's producer declares up to
// 128 MiB however little it sends. So we read such a frame as if it declared 8 MiB, the most that
// the format asks every decoder to support. That fails only if it does reach further back.
const (
	maxZstdWindowLog = 23

	zstdMagic         = "\x28\xb5\x2f\xfd"
	zstdFlagsAt       = 4
	zstdSingleSegment = 1 << 5 // no window is declared
	zstdWindowAt      = 5
	maxZstdWindowByte = (maxZstdWindowLog - 10) << 3
)

type zstdFormat struct {
	stream
	reader *zstd.Decoder
	header [zstdWindowAt + 1]byte
}

func (f *zstdFormat) reset(data []byte) (err error) {
	if f.reader == nil {
		// With a concurrency of one, the decoder starts no goroutines and needs no Close.
		f.reader, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(1<<maxZstdWindowLog), zstd.WithDecoderMaxMemory(1<<maxZstdWindowLog))
		if err != nil {
			panic(fmt.Sprintf("record: zstd refuses its options: %v", err))
		}
	}
	if !declaresLargeWindow(data) {
		f.start(data)
		return f.reader.Reset(&f.src)
	}
	f.start(data[copy(f.header[:], data):])
	f.header[zstdWindowAt] = maxZstdWindowByte
	return f.reader.Reset(io.MultiReader(bytes.NewReader(f.header[:]), &f.src))
}

// declaresLargeWindow is false above 128 MiB too, which consumers would refuse to read.
func declaresLargeWindow(data []byte) bool {
	const consumersWindowByte = (27 - 10) << 3
	return len(data) > zstdWindowAt && string(data[:len(zstdMagic)]) == zstdMagic && data[zstdFlagsAt]&zstdSingleSegment == 0 &&
		data[zstdWindowAt] > maxZstdWindowByte && data[zstdWindowAt] <= consumersWindowByte
}

func (f *zstdFormat) next(int64) ([]byte, error) { return f.read(f.reader) }

func (f *zstdFormat) release() {
	f.start(nil)
	_ = f.reader.Reset(nil) // fails only after Close
}
