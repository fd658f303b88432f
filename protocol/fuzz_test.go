package protocol

import (
	"bytes"
	"errors"
	"runtime/metrics"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// allocated returns the bytes that the process has allocated so far.
func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func FuzzDecode(f *testing.F) {
	table := NewTable()
	for _, api := range table.Versions() {
		f.Add(frameOf(filledRequest(api.ApiKey), api.MinVersion)[sizeBytes:])
		f.Add(frameOf(filledRequest(api.ApiKey), api.MaxVersion)[sizeBytes:])
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		before := allocated()
		h, req, err := table.Decode(frame)
		if used := allocated() - before; used > 4<<20+1000*uint64(len(frame)) {
			t.Fatalf("a frame of %d bytes took %d to decode", len(frame), used)
		}
		if errors.Is(err, ErrMalformed) || errors.Is(err, ErrVersion) {
			return
		}
		if err != nil || req.Key() != h.Key || req.GetVersion() != h.Version {
			t.Fatalf("%+v decoded as %+v: %v", h, req, err)
		}
		if _, again, err := table.Decode(frameOf(req, h.Version)[sizeBytes:]); err != nil || !bytes.Equal(again.AppendTo(nil), req.AppendTo(nil)) {
			t.Fatalf("%+v comes back as %+v: %v", req, again, err)
		}
	})
}

// A field that is cut short reads as zeros from there on.
func FuzzCompactionTag(f *testing.F) {
	const tagBytes = 3 // its number and its length
	f.Add(Compaction{1, 2, 3}.appendTag(nil)[tagBytes:])
	f.Fuzz(func(t *testing.T, content []byte) {
		var p kmsg.FetchResponseTopicPartition
		p.UnknownTags.Set(compactionTag, content)
		want := make([]byte, 3*8)
		copy(want, content[:len(content)/8*8])
		if c := CompactionOf(&p); !bytes.Equal(c.appendTag(nil)[tagBytes:], want) {
			t.Fatalf("%x is read as %+v", content, c)
		}
	})
}
