package segment_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

func FuzzMeta(f *testing.F) {
	sound := sampleMeta().Encode()
	f.Add(sound[:len(sound)-crc32.Size])
	f.Fuzz(func(t *testing.T, body []byte) {
		data := binary.BigEndian.AppendUint32(slices.Clone(body), crc32.Checksum(body, segment.Castagnoli))
		m, err := segment.DecodeMeta("key", data)
		if _, damaged := errors.AsType[*segment.CorruptError](err); damaged || errors.Is(err, segment.ErrLaterFormat) {
			return
		}
		if must(t, err); !bytes.Equal(m.Encode(), data) {
			t.Fatalf("%+v is encoded otherwise", m)
		}
		var position int64
		for i, b := range m.Blocks {
			if m.Find(b.Base) != i || b.Position != position || b.Length < record.HeaderSize || b.Base < m.Base || b.Base >= m.End {
				t.Fatalf("block %d is out of place in %+v", i, m)
			}
			position += int64(b.Length)
		}
		if position == 0 || position != m.Bytes() {
			t.Fatalf("the blocks of %+v have %d bytes", m, position)
		}
	})
}

func FuzzAbortIndex(f *testing.F) {
	f.Add(segment.Aborts{{ProducerID: 7, First: 1, Marker: 5, Stable: 3}, {ProducerID: 8, First: 3, Marker: 6, Stable: 7}}.Index())
	f.Fuzz(func(t *testing.T, data []byte) {
		const width, versionBytes = 34, 2
		again := segment.ParseAbortIndex(data).Index()
		if len(again) != len(data)/width*width {
			t.Fatalf("%d bytes hold entries of %d", len(data), len(again))
		}
		for at := 0; at < len(again); at += width {
			if !bytes.Equal(again[at+versionBytes:at+width], data[at+versionBytes:at+width]) {
				t.Fatalf("the entry at byte %d has changed", at)
			}
		}
	})
}

func FuzzFileName(f *testing.F) {
	f.Add(segment.FileName(math.MaxInt64, segment.LogSuffix))
	f.Add("+0000000000000000001.index")
	f.Fuzz(func(t *testing.T, name string) {
		if offset, suffix, ok := segment.ParseFileName(name); ok && (offset < 0 || segment.FileName(offset, suffix) != name) {
			t.Fatalf("%q is taken for offset %d and %q", name, offset, suffix)
		}
	})
}

// The timestamps rise, as no check short of a scan could tell an index that leaves out
// a larger one.
func rising(t *testing.T) *fixture {
	f := newFixture(t, 100)
	for i := range int64(12) {
		f.add(5, 10*i, 10*i+1)
	}
	f.seal()
	return f
}

// Whatever the indexes hold, the answers are those of the batches.
func FuzzIndexes(f *testing.F) {
	entries := func(width int, fields ...uint32) (data []byte) {
		for i, field := range fields {
			if width == 12 && i%2 == 0 {
				data = append(data, 0, 0, 0, 0)
			}
			data = binary.BigEndian.AppendUint32(data, field)
		}
		return data
	}
	const batchBytes = 85
	f.Add(entries(8, 5, 2*batchBytes, 21, 10*batchBytes), entries(12, 21, 5, 111, 23))
	f.Add([]byte{}, []byte{})
	f.Fuzz(func(t *testing.T, offsets, times []byte) {
		s := rising(t)
		s.alter(segment.IndexSuffix, func([]byte) []byte { return offsets })
		s.alter(segment.TimeIndexSuffix, func([]byte) []byte { return times })
		_, err := s.load(s.listed())
		must(t, err)
		s.checkLookups()
	})
}

// resealed gives each batch that data seems to hold its checksum.
func resealed(data []byte) []byte {
	const checksumAt, sealedFrom = 17, 21
	data = slices.Clone(data)
	for rest := data; ; {
		header, err := record.ParseHeader(rest)
		if err != nil || header.Size() > len(rest) {
			return data
		}
		binary.BigEndian.PutUint32(rest[checksumAt:], crc32.Checksum(rest[sealedFrom:header.Size()], segment.Castagnoli))
		rest = rest[header.Size():]
	}
}

// Recovery keeps a run of whole batches in order, which then loads and reads back.
func FuzzRecover(f *testing.F) {
	content := newFixture(f, 0).fill(3).content
	f.Add(content)
	f.Add(content[:len(content)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		s, data := newFixture(t, 100), resealed(data)
		s.alter(segment.LogSuffix, func([]byte) []byte { return append([]byte{}, data...) })
		end := int64(base)
		torn, err := s.Recover(int64(len(data)), s.interval, func(b record.Batch) {
			if b.Verify() != nil || b.BaseOffset() != end || b.NextOffset() <= end {
				t.Fatalf("%x is taken after offset %d", b, end)
			}
			s.batches, s.positions = append(s.batches, slices.Clone(b)), append(s.positions, int64(len(s.content)))
			s.content, end = append(s.content, b...), b.NextOffset()
		})
		must(t, err)
		if !bytes.HasPrefix(data, s.content) || s.End != end || (torn == nil) != (len(s.content) == len(data)) {
			t.Fatalf("it keeps %d bytes of %d, up to offset %d, and reports %v", len(s.content), len(data), s.End, torn)
		}
		_, err = s.load(s.seal())
		must(t, err)
		for _, b := range s.batches {
			s.checkRead(b.NextOffset()-1, end, 200, true)
		}
	})
}
