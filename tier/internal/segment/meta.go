package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sort"

	"github.com/firn/firn/protocol/record"
)

const (
	// BlockBytes is the most that a block holds, unless it is one larger batch.
	BlockBytes = 1 << 20

	// MetaVersion is the version of the .meta format that this code writes.
	MetaVersion = 1

	metaMagic = 0x464d4554 // "FMET"
)

// Castagnoli is the table for every checksum in the segment formats.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Meta is the .meta object that accompanies a segment in the bucket: its
// sparse index, and the state that a replica needs to carry on from its end.
type Meta struct {
	Base int64
	End  int64 // exclusive
	// Blocks cover the segment's object without a gap, in order.
	Blocks []Block
	// Aborts are all that overlap the segment, wherever their markers lie. Every
	// other transaction that does was committed.
	Aborts Aborts
	// Producers is the producer snapshot at End.
	Producers []byte
}

// Block is a run of whole batches: the unit of download, checking and caching.
type Block struct {
	Base     int64 // the first batch's base offset
	Position int64
	Length   int32  // as stored
	Codec    uint8  // of the block as a whole; 0, none, is the only one
	Newest   int64  // the largest timestamp, or -1
	Checksum uint32 // CRC-32C of the stored bytes
}

// Hit is the record that a lookup by time found.
type Hit struct {
	Offset    int64
	Timestamp int64
	Epoch     int32
}

type metaHeader struct {
	Magic                     uint32
	Version                   uint16
	Base, End                 int64
	Blocks, Aborts, Producers uint32
}

// Add extends m by the next whole batch of its segment.
func (m *Meta) Add(batch record.Batch) {
	if len(m.Blocks) == 0 {
		m.Base = batch.BaseOffset()
	}
	if n := len(m.Blocks); n == 0 || int(m.Blocks[n-1].Length)+len(batch) > BlockBytes {
		m.Blocks = append(m.Blocks, Block{Base: batch.BaseOffset(), Position: m.Bytes(), Newest: -1})
	}
	last := &m.Blocks[len(m.Blocks)-1]
	last.Length += int32(len(batch))
	last.Newest = max(last.Newest, batch.Newest())
	last.Checksum = crc32.Update(last.Checksum, Castagnoli, batch)
	m.End = batch.NextOffset()
}

// Bytes is the size of the segment's object.
func (m *Meta) Bytes() int64 {
	if len(m.Blocks) == 0 {
		return 0
	}
	last := m.Blocks[len(m.Blocks)-1]
	return last.Position + int64(last.Length)
}

// Newest is the segment's largest timestamp, or -1.
func (m *Meta) Newest() int64 {
	newest := int64(-1)
	for _, b := range m.Blocks {
		newest = max(newest, b.Newest)
	}
	return newest
}

// Find returns the index of the last block that begins at or below offset, or
// of the first block if none does.
func (m *Meta) Find(offset int64) int {
	return max(0, sort.Search(len(m.Blocks), func(i int) bool { return m.Blocks[i].Base > offset })-1)
}

// Encode returns the object's bytes.
func (m *Meta) Encode() []byte {
	data := appendFixed(nil, metaHeader{
		Magic: metaMagic, Version: MetaVersion, Base: m.Base, End: m.End,
		Blocks: uint32(len(m.Blocks)), Aborts: uint32(len(m.Aborts)), Producers: uint32(len(m.Producers)),
	})
	data = appendFixed(data, m.Blocks)
	data = appendFixed(data, m.Aborts)
	data = append(data, m.Producers...)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, Castagnoli))
}

// MetaChecksum returns the checksum that a sound .meta object ends in.
func MetaChecksum(data []byte) uint32 { return binary.BigEndian.Uint32(data[len(data)-crc32.Size:]) }

func appendFixed[T metaHeader | []Block | Aborts](data []byte, value T) []byte {
	data, err := binary.Append(data, binary.BigEndian, value)
	if err != nil {
		panic(err) // Only for a type with no fixed size.
	}
	return data
}

// DecodeMeta parses the object stored under key. Producers aliases data.
func DecodeMeta(key string, data []byte) (*Meta, error) {
	damaged := func(err error) (*Meta, error) { return nil, &CorruptError{Name: key, Err: err} }

	var h metaHeader
	n, err := binary.Decode(data, binary.BigEndian, &h)
	if err != nil || h.Magic != metaMagic || h.Version == 0 || len(data) < n+crc32.Size {
		return damaged(errors.New("not a segment index"))
	}
	body := data[:len(data)-crc32.Size]
	if crc32.Checksum(body, Castagnoli) != MetaChecksum(data) {
		return damaged(errors.New("wrong checksum"))
	}
	if err := CheckVersion(key, int(h.Version), MetaVersion); err != nil {
		return nil, err
	}

	body = body[n:]
	blocks := int64(h.Blocks) * int64(binary.Size(Block{}))
	aborts := int64(h.Aborts) * int64(binary.Size(Abort{}))
	if blocks+aborts+int64(h.Producers) != int64(len(body)) {
		return damaged(errors.New("its sections do not add up to its size"))
	}
	m := &Meta{
		Base: h.Base, End: h.End, Producers: body[blocks+aborts:],
		Blocks: make([]Block, h.Blocks), Aborts: make(Aborts, h.Aborts),
	}
	_, blocksErr := binary.Decode(body, binary.BigEndian, m.Blocks)
	_, abortsErr := binary.Decode(body[blocks:], binary.BigEndian, m.Aborts)
	if err := errors.Join(blocksErr, abortsErr, m.checkBlocks()); err != nil {
		return damaged(err)
	}
	return m, nil
}

func (m *Meta) checkBlocks() error {
	if len(m.Blocks) == 0 {
		return errors.New("it lists no block")
	}
	offset, position := m.Base, int64(0)
	for i, b := range m.Blocks {
		if b.Base < offset || b.Base >= m.End || b.Position != position || b.Length < record.HeaderSize || b.Codec != 0 {
			return fmt.Errorf("block %d, %+v, does not follow the one before", i, b)
		}
		offset, position = b.Base+1, position+int64(b.Length)
	}
	return nil
}
