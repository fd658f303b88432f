package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// encoder is a compressor that can be used again for another destination.
type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

// encoders keeps idle encoders by codec and effort, until the garbage collector wants them back.
var encoders [Zstd + 1][maxEffort + 1]sync.Pool

const maxEffort = 9

// effort maps a level as Kafka counts it to one of the fewer that our libraries tell apart.
// Level 0 stands for the default, and so does gzip's -1.
func (c Codec) effort(level int) int {
	switch {
	case c == Gzip && level <= 0:
		return 6
	case c == Gzip:
		return min(level, maxEffort)
	case c == LZ4 && level > 9:
		// Kafka's default of 9 selects the fast compressor; higher levels search ever deeper.
		return min(level-8, maxEffort)
	case c == Zstd && level == 0:
		return int(zstd.SpeedDefault)
	case c == Zstd:
		return int(zstd.EncoderLevelFromZstd(level))
	default:
		return 0
	}
}

// compress writes all of src to dst in codec c.
func (c Codec) compress(dst io.Writer, src io.WriterTo, level int) error {
	if c == None {
		_, err := src.WriteTo(dst)
		return err
	}
	effort := c.effort(level)
	pool := &encoders[c][effort]
	e, ok := pool.Get().(encoder)
	if !ok {
		var err error
		if e, err = c.newEncoder(effort); err != nil {
			return err
		}
	}
	e.Reset(dst)
	if _, err := src.WriteTo(e); err != nil {
		return err
	}
	if err := e.Close(); err != nil {
		return err
	}
	e.Reset(nil)
	pool.Put(e)
	return nil
}

func (c Codec) appendCompressed(dst, src []byte) []byte {
	out := bytes.NewBuffer(dst)
	if err := c.compress(out, bytes.NewReader(src), 0); err != nil {
		panic(fmt.Sprintf("record: %v failed on %d bytes in memory: %v", c, len(src), err))
	}
	return out.Bytes()
}

func (c Codec) newEncoder(effort int) (encoder, error) {
	switch c {
	case Gzip:
		return gzip.NewWriterLevel(nil, effort)
	case Snappy:
		return new(xerialWriter), nil
	case LZ4:
		level := lz4.Fast
		if effort > 0 {
			level = lz4.Level1 << (effort - 1)
		}
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(level))
	case Zstd:
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevel(effort)), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	default:
		return nil, fmt.Errorf("no encoder for %v", c)
	}
}

// xerialHeader opens snappy in Java's framing: a magic string, a version, and the oldest version
// that can read it. Blocks of bare snappy follow, each after its length.
const xerialHeader = "\x82SNAPPY\x00" + "\x00\x00\x00\x01" + "\x00\x00\x00\x01"

const xerialBlockSize = 32 << 10

// xerialWriter writes snappy in Java's framing, which every client reads.
type xerialWriter struct {
	dst   io.Writer
	plain []byte // the block being filled
	coded []byte // output not yet written to dst
}

func (w *xerialWriter) Reset(dst io.Writer) {
	w.dst, w.plain, w.coded = dst, w.plain[:0], append(w.coded[:0], xerialHeader...)
}

func (w *xerialWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if len(w.plain) == xerialBlockSize {
			if err := w.flush(); err != nil {
				return len(p) - len(rest), err
			}
		}
		n := min(len(rest), xerialBlockSize-len(w.plain))
		w.plain, rest = append(w.plain, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (w *xerialWriter) Close() error { return w.flush() }

func (w *xerialWriter) flush() error {
	start, room := len(w.coded)+4, s2.MaxEncodedLen(len(w.plain))
	w.coded = slices.Grow(w.coded, 4+room)
	block := s2.EncodeSnappy(w.coded[start:start+room], w.plain)
	w.coded = append(binary.BigEndian.AppendUint32(w.coded, uint32(len(block))), block...)
	_, err := w.dst.Write(w.coded)
	w.plain, w.coded = w.plain[:0], w.coded[:0]
	return err
}
