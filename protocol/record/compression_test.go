package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAnotherClientsCompressionIsAccepted(t *testing.T) {
	body := sample(None, 300, 1000)[HeaderSize:]
	for _, option := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(option)
		if err != nil {
			t.Fatal(err)
		}
		coded, codec := compressor.Compress(new(bytes.Buffer), body)
		t.Run(Codec(codec).String(), func(t *testing.T) {
			expectCode(t, withBody(Codec(codec), 300, coded), lenient, nil)
			expectCode(t, withBody(Codec(codec), 300, coded[:len(coded)-1]), lenient, kerr.InvalidRecord)
			expectCode(t, withBody(Codec(codec), 300, append(coded, 1)), lenient, kerr.InvalidRecord)
		})
	}
}

func TestEveryLevelOfKafkaWorksAndTheHighestPacksTighter(t *testing.T) {
	for codec, levels := range map[Codec][]int{Gzip: {1, -1, 5, 9}, LZ4: {1, 9, 10, 13, 17}, Zstd: {-131072, 0, 3, 9, 22}} {
		var sizes []int
		for _, level := range levels {
			rules := lenient
			rules.Recompress, rules.Codec, rules.Level = true, codec, level
			b, err := Validate(sample(None, 100, 1000), rules, now)
			if err != nil {
				t.Fatalf("%v at %d: %v", codec, level, err)
			}
			if got, err := consume(b); err != nil || len(got) != 100 {
				t.Fatalf("%v at %d: a client reads %d records: %v", codec, level, len(got), err)
			}
			sizes = append(sizes, len(b))
		}
		if sizes[len(sizes)-1] >= sizes[0] {
			t.Errorf("%v at %v gives %v bytes", codec, levels, sizes)
		}
	}
}

func TestDialectsThatConsumersCannotReadAreRefused(t *testing.T) {
	body := sample(None, 1, 50_000)[HeaderSize:]
	for name, b := range map[string]Batch{
		"S2":             withBody(Snappy, 1, s2.EncodeBest(nil, body)), //nolint:staticcheck // S2 is the very dialect to refuse
		"two lz4 frames": withBody(LZ4, 1, LZ4.appendCompressed(LZ4.appendCompressed(nil, body[:9]), body[9:])),
		"1 GiB window":   withBody(Zstd, 1, zstdFrame(30, body)),
	} {
		t.Run(name, func(t *testing.T) { expectCode(t, b, lenient, kerr.InvalidRecord) })
	}
}

// zstdFrame stores body as one raw block in a frame that declares a window and no size.
func zstdFrame(windowLog byte, body []byte) []byte {
	block := uint32(len(body))<<3 | 1
	return slices.Concat([]byte(zstdMagic), []byte{0, (windowLog - 10) << 3, byte(block), byte(block >> 8), byte(block >> 16)}, body)
}

func TestDeclaredSizesAreNotAllocated(t *testing.T) {
	body := sample(None, 1, 100)[HeaderSize:]
	for name, c := range map[string]struct {
		batch Batch
		want  *kerr.Error
	}{
		"Java's zstd at level 22": {withBody(Zstd, 1, zstdFrame(27, body)), nil},
		"zstd segment of 1 GiB":   {withBody(Zstd, 1, []byte(zstdMagic+"\xa0\x00\x00\x00\x40\x09\x00\x00x")), kerr.InvalidRecord},
		"snappy block of 60 MiB":  {withBody(Snappy, 1, binary.AppendUvarint(nil, 60<<20)), kerr.InvalidRecord},
		"snappy block of 2 GiB":   {withBody(Snappy, 1, binary.AppendUvarint(nil, 2<<30)), kerr.InvalidRecord},
	} {
		t.Run(name, func(t *testing.T) {
			if n := allocatedBy(func() { expectCode(t, c.batch, lenient, c.want) }); n > 10<<20 {
				t.Errorf("allocated %d bytes", n)
			}
		})
	}
}

func TestDecompressionStopsAtTheLimitInLittleMemory(t *testing.T) {
	records := slices.Repeat([]Record{{Value: make([]byte, 100_000)}}, 80)
	size := len(Build(None, nil, records...)) - HeaderSize
	for _, codec := range codecs[1:] {
		b := Build(codec, nil, records...)
		for limit, want := range map[int]*kerr.Error{size: nil, size - 1: kerr.InvalidRecord} {
			t.Run(fmt.Sprint(codec, "/", limit), func(t *testing.T) {
				rules := lenient
				rules.MaxDecompressedBytes = limit
				if n := allocatedBy(func() { expectCode(t, b, rules, want) }); n > uint64(size/3) {
					t.Errorf("allocated %d bytes for %d of records", n, size)
				}
			})
		}
	}
}

func TestDefaultLimitRefusesABomb(t *testing.T) {
	for size, want := range map[int]*kerr.Error{60 << 20: nil, 1 << 30: kerr.InvalidRecord} {
		// One record of zeros, as frames of a mebibyte each. Its last zero counts the headers.
		fields := binary.AppendVarint([]byte{0, 0, 0, 1}, int64(size-1))
		head := append(binary.AppendVarint(nil, int64(len(fields)+size)), fields...)
		body := append(Zstd.appendCompressed(nil, head), bytes.Repeat(Zstd.appendCompressed(nil, make([]byte, 1<<20)), size>>20)...)
		expectCode(t, withBody(Zstd, 1, body), lenient, want)
	}
}

func TestRecordLimitAppliesToCompressedBatchesOnly(t *testing.T) {
	rules := lenient
	rules.MaxRecordBytes = 500
	expectCode(t, sample(Gzip, 9, 400), rules, nil)
	expectCode(t, sample(Gzip, 1, 600), rules, kerr.InvalidRecord)
	expectCode(t, sample(None, 1, 600), rules, nil)
}
