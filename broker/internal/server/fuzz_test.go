package server

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"testing"
)

// However a stream is cut, its frames come out as they went in, up to the first that is
// unfinished or refused. Padding follows it, to reach the larger buffers.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(metadataFrame(1), fetchFrame(2), []byte("\xff\xff\xff\xff")), uint16(3), uint32(0))
	for _, size := range []uint32{headSize, maxSmall, windowSize} {
		f.Add(slices.Concat(fetchFrame(1), produceFrame(2, "ready", make([]byte, size))[:60]), uint16(size/2-1), 2*size)
	}
	server := newFixture(f)
	f.Fuzz(func(t *testing.T, stream []byte, piece uint16, padding uint32) {
		stream = slices.Concat(stream, bytes.Repeat([]byte{1}, int(padding%(4*windowSize))))
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			defer far.Close()
			for chunk := range slices.Chunk(stream, 1+int(piece)+len(stream)/100) {
				_, _ = far.Write(chunk)
			}
		}()
		in := &newConnection(server.Server, near, listener{name: "TEST"}, server.script).in
		defer in.dropWindow()
		for rest := stream; ; {
			size := -1
			if len(rest) >= sizeLen+keyLen {
				size = int(int32(binary.BigEndian.Uint32(rest)))
			}
			whole := size > 0 && sizeLen+size <= len(rest) && server.table.Admit(keyOf(rest[sizeLen:]), size) == nil
			frame, err := in.next(t.Context())
			same := err == nil && whole && bytes.Equal(frame, rest[sizeLen:][:size])
			if in.release(); whole != same || err == nil && !whole || server.Stats().FrameBytes != 0 {
				t.Fatalf("a frame of %d bytes among %d gives %d, with %d left reserved: %v", size, len(rest), len(frame), server.Stats().FrameBytes, err)
			}
			if err != nil {
				return
			}
			rest = rest[sizeLen+size:]
		}
	})
}
