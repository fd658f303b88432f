package integration

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// recently is a timestamp recent enough that no default retention expires it.
var recently = time.Now().UnixMilli()

// wireCodecs are in the order of their numbers.
var wireCodecs = []struct {
	name  string // in a topic's compression.type
	codec kgo.CompressionCodec
}{
	{"uncompressed", kgo.NoCompression()}, {"gzip", kgo.GzipCompression()}, {"snappy", kgo.SnappyCompression()},
	{"lz4", kgo.Lz4Compression()}, {"zstd", kgo.ZstdCompression()},
}

// A draftBatch is a record batch before it is encoded, by franz-go's codecs and
// none of Firn's code. Nothing keeps its fields consistent.
type draftBatch struct {
	kmsg.RecordBatch
	records []kmsg.Record
	codec   int
	// Either may be set to damage the records, before or after compression.
	plain, compressed func([]byte) []byte
}

// draftAt returns a sound batch with a record at each timestamp.
func draftAt(timestamps ...int64) *draftBatch {
	d := &draftBatch{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(timestamps)), LastOffsetDelta: int32(len(timestamps) - 1),
		FirstTimestamp: timestamps[0], MaxTimestamp: slices.Max(timestamps),
	}}
	for i, at := range timestamps {
		d.records = append(d.records, kmsg.Record{
			OffsetDelta: int32(i), TimestampDelta64: at - timestamps[0], Value: bytes.Repeat([]byte("firn"), 25),
		})
	}
	return d
}

// draftOf returns a sound batch of n records from just now.
func draftOf(n int) *draftBatch { return draftAt(slices.Repeat([]int64{recently}, n)...) }

func (d *draftBatch) in(codec int) *draftBatch { d.codec = codec; return d }

func (d *draftBatch) holding(value []byte) *draftBatch {
	for i := range d.records {
		d.records[i].Value = value
	}
	return d
}

func (d *draftBatch) from(producer int64, epoch int16, sequence int32) *draftBatch {
	d.ProducerID, d.ProducerEpoch, d.FirstSequence = producer, epoch, sequence
	return d
}

func (d *draftBatch) transactional() *draftBatch { d.Attributes |= 0x10; return d }

// encode works out the lengths and the checksum.
func (d *draftBatch) encode() []byte {
	var body []byte
	for _, r := range d.records {
		fields := r.AppendTo(nil)[1:] // after a length of 0
		body = append(binary.AppendVarint(body, int64(len(fields))), fields...)
	}
	if d.plain != nil {
		body = d.plain(body)
	}
	if d.codec != 0 {
		compressor, err := kgo.DefaultCompressor(wireCodecs[d.codec].codec)
		if err != nil {
			panic(err)
		}
		body, _ = compressor.Compress(new(bytes.Buffer), body)
	}
	if d.compressed != nil {
		body = d.compressed(body)
	}
	batch := d.RecordBatch
	batch.Attributes |= int16(d.codec)
	batch.Records, batch.Length = body, int32(49+len(body))
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], batchChecksum(encoded))
	return encoded
}

func batchChecksum(batch []byte) uint32 {
	return crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli))
}

// decodeBatches checks and returns the whole batches in data. Kafka may end a
// fetch with part of one.
func (w *wire) decodeBatches(data []byte) (batches []kmsg.RecordBatch) {
	w.t.Helper()
	for {
		var batch kmsg.RecordBatch
		if batch.ReadFrom(data) != nil {
			return batches
		}
		size := 12 + batch.Length
		if uint32(batch.CRC) != batchChecksum(data[:size]) {
			w.t.Errorf("the batch at %d has a bad checksum", batch.FirstOffset)
		}
		batches, data = append(batches, batch), data[size:]
	}
}

// plainRecords returns a batch's records, decompressed.
func (w *wire) plainRecords(batch kmsg.RecordBatch) []byte {
	w.t.Helper()
	plain, err := kgo.DefaultDecompressor().Decompress(batch.Records, kgo.CompressionCodecType(batch.Attributes&7))
	w.must(err)
	return plain
}
