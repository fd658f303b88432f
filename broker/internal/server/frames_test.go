package server

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func TestFramesArriveWholeHoweverTheyAreCut(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	near := func(n int) *rapid.Generator[int] { return rapid.IntRange(n-100, n+100) }
	sizes := rapid.OneOf(rapid.IntRange(0, 200), near(headSize), near(16<<10), near(maxSmall), near(windowSize), near(500<<10))

	f := newFixture(t)
	close(f.replicated)
	rapid.Check(t, func(rt *rapid.T) {
		var stream []byte
		var sums []uint32
		for id, size := range rapid.SliceOfN(sizes, 1, 12).Draw(rt, "sizes") {
			records := noise[id:][:size]
			topic := rapid.SampledFrom([]string{"ready", "pending"}).Draw(rt, "topic")
			stream = append(stream, produceFrame(int32(id), topic, records)...)
			sums = append(sums, crc32.ChecksumIEEE(records))
		}
		var chunks [][]byte
		for _, size := range rapid.SliceOfN(sizes, 0, 30).Draw(rt, "cuts") {
			size = min(size+1, len(stream))
			chunks, stream = append(chunks, stream[:size]), stream[size:]
		}

		c := f.connect()
		defer c.Close()
		c.send(append(chunks, stream)...)
		for id, want := range sums {
			resp := kmsg.ProduceResponse{Version: produceVersion}
			if err := resp.ReadFrom(c.expect(int32(id))); err != nil {
				rt.Fatal(err)
			}
			if got := resp.Topics[0].Partitions[0].BaseOffset; got != int64(want) {
				rt.Fatalf("the records of request %d reached the handler changed", id)
			}
		}
		if held := f.Stats().FrameBytes; held != 0 {
			rt.Fatalf("%d bytes of the budget are held with every request answered", held)
		}
	})
}

func TestPipelinedFramesShareOneReadAndOneWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFixture(t).connect()
		records := make([]byte, 16<<10)
		c.send(produceFrame(0, "ready", records)) // earns the connection its window
		c.expect(0)
		reads, writes := c.calls.reads.Load(), c.calls.writes.Load()

		c.send(slices.Repeat(produceFrame(1, "ready", records), 5))
		for range 5 {
			c.expect(1)
		}
		if reads, writes = c.calls.reads.Load()-reads, c.calls.writes.Load()-writes; reads != 1 || writes != 1 {
			t.Errorf("five requests took %d reads and %d writes, want one of each", reads, writes)
		}

		time.Sleep(2 * windowLinger)
		synctest.Wait()
		if c.served.in.window != nil {
			t.Error("a quiet connection keeps its window")
		}
	})
}

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	prefix := func(size int32, key kmsg.Key) []byte {
		return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(size)), uint16(key))
	}
	cut := produceFrame(1, "ready", make([]byte, 100))[:80]
	binary.BigEndian.PutUint32(cut, uint32(len(cut)-sizeLen))
	frames := map[string][]byte{
		"negative size":          prefix(-1, kmsg.Produce)[:sizeLen],
		"empty":                  prefix(0, kmsg.Produce)[:sizeLen],
		"shorter than a header":  prefix(4, kmsg.Produce),
		"over the limit":         prefix(int32(testNetwork.MaxRequestBytes)+1, kmsg.Produce)[:sizeLen],
		"over the request's cap": prefix(2<<20, kmsg.ApiVersions),
		"unknown request":        prefix(1<<20, 998),
		"unknown version":        frame(1, &kmsg.FetchRequest{Version: 3}),
		"body cut short":         cut,
		"panic in the decoder":   append(prefix(10, brittleKey), make([]byte, 8)...),
	}
	for name, bad := range frames {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				c, other := f.connect(), f.connect()
				c.send(bad)
				c.expectClosed()
				if got := f.Stats().Dropped; got["malformed"] != 1 {
					t.Errorf("dropped %v, want one as malformed", got)
				}
				other.send(produceFrame(1, "ready", nil))
				other.expect(1)
			})
		})
	}
}
