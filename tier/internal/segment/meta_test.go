package segment_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/tier/internal/segment"
)

func sampleMeta() *segment.Meta {
	return &segment.Meta{
		Base: 0x10, End: 0x30,
		Blocks: []segment.Block{
			{Base: 0x10, Position: 0, Length: 0x100, Newest: -1, Checksum: 0xaabbccdd},
			{Base: 0x20, Position: 0x100, Length: 0x50, Newest: 0x77, Checksum: 0x11223344},
		},
		Aborts:    segment.Aborts{{ProducerID: 7, First: 0x0f, Marker: 0x31, Stable: 0x32}},
		Producers: []byte{0xee, 0xff},
	}
}

func TestMetaFormat(t *testing.T) {
	want := strings.Join(strings.Fields(`
		464d4554 0001 0000000000000010 0000000000000030 00000002 00000001 00000002
		0000000000000010 0000000000000000 00000100 00 ffffffffffffffff aabbccdd
		0000000000000020 0000000000000100 00000050 00 0000000000000077 11223344
		0000000000000007 000000000000000f 0000000000000031 0000000000000032
		eeff
		e7ddaf9e`), "")
	data := sampleMeta().Encode()
	if got := fmt.Sprintf("%x", data); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
	if got, err := segment.DecodeMeta("key", data); err != nil || !reflect.DeepEqual(got, sampleMeta()) {
		t.Fatalf("decoded %+v, error %v", got, err)
	}
}

func TestBlocksAreWholeBatchesOfAboutOneSize(t *testing.T) {
	f, m := newFixture(t, 4096), &segment.Meta{}
	for i, kib := range []int{400, 400, 400, 1, 1100, 1, 1} {
		f.add(kib<<10, int64(10-i), 2*int64(i%2)-1)
		m.Add(f.batches[i])
	}
	var want []segment.Block
	for _, run := range [][2]int{{0, 1}, {1, 2}, {2, 4}, {4, 5}, {5, 7}} {
		first, data := f.batches[run[0]], slices.Concat(f.batches[run[0]:run[1]]...)
		for offset := first.BaseOffset(); offset < f.batches[run[1]-1].NextOffset(); offset++ {
			if got := m.Find(offset); got != len(want) {
				t.Errorf("offset %d is found in block %d, want %d", offset, got, len(want))
			}
		}
		want = append(want, segment.Block{
			Base: first.BaseOffset(), Position: f.positions[run[0]], Length: int32(len(data)),
			Newest: first.MaxTimestamp(), Checksum: crc32.Checksum(data, segment.Castagnoli),
		})
	}
	got, err := segment.DecodeMeta("key", m.Encode())
	must(t, err)
	if !slices.Equal(got.Blocks, want) || got.Base != base || got.End != f.End || got.Bytes() != f.Bytes || got.Newest() != 10 || got.Find(0) != 0 {
		t.Fatalf("got %+v, want the blocks %+v", got, want)
	}
}

func TestAnyDamageToMetaIsNoticed(t *testing.T) {
	sound := sampleMeta().Encode()
	for at := range sound {
		for _, data := range [][]byte{sound[:at], flip(int64(at))(slices.Clone(sound))} {
			_, err := segment.DecodeMeta("key", data)
			wantDamage(t, err, "key", 0)
		}
	}
}

func TestMetaWithASoundChecksumIsStillChecked(t *testing.T) {
	for name, spoil := range map[string]func(*segment.Meta){
		"no block":       func(m *segment.Meta) { m.Blocks = nil },
		"gap":            func(m *segment.Meta) { m.Blocks[1].Position++ },
		"same offset":    func(m *segment.Meta) { m.Blocks[1].Base = m.Base },
		"past the end":   func(m *segment.Meta) { m.Blocks[1].Base = m.End },
		"negative size":  func(m *segment.Meta) { m.Blocks[1].Length = -1 },
		"unknown codec":  func(m *segment.Meta) { m.Blocks[0].Codec = 1 },
		"below the base": func(m *segment.Meta) { m.Base++ },
	} {
		t.Run(name, func(t *testing.T) {
			m := sampleMeta()
			spoil(m)
			_, err := segment.DecodeMeta("key", m.Encode())
			wantDamage(t, err, "key", 0)
		})
	}

	patched := func(at int, value byte) error {
		data := sampleMeta().Encode()
		data[at], data = value, data[:len(data)-crc32.Size]
		_, err := segment.DecodeMeta("key", binary.BigEndian.AppendUint32(data, crc32.Checksum(data, segment.Castagnoli)))
		return err
	}
	const versionAt, blockCountAt = 5, 22
	wantDamage(t, patched(blockCountAt, 0xff), "key", 0)
	err := patched(versionAt, segment.MetaVersion+1)
	if _, damaged := errors.AsType[*segment.CorruptError](err); err == nil || damaged || !strings.Contains(err.Error(), "upgrade") {
		t.Fatalf("a later version gives %v", err)
	}
}
