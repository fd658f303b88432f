package main

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/protocol/record"
)

// connect returns a connection to a minimal server of the topics in dir.
func connect(t *testing.T, dir string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var server sync.WaitGroup
	t.Cleanup(server.Wait)
	w := dial(t, listener.Addr().String())
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	server.Go(func() { _ = serveMinimal(conn, dir) }) // it ends as the connection does
	return w
}

// stored fills a topic with several fetches' worth of batches.
func stored(t *testing.T, kilobytes int) (l load, batches int64, dir string) {
	l, dir = newLoad("topic", kilobytes), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, l.topic), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	batches, err := l.fill(connect(t, dir), 3*fetchBytes)
	if err != nil {
		t.Fatal(err)
	}
	return l, batches, dir
}

func TestALoadCountsTheBytesThatWereStored(t *testing.T) {
	for _, kilobytes := range []int{1, 16, 500} {
		l, batches, dir := stored(t, kilobytes)
		if log, err := os.ReadFile(filepath.Join(dir, l.topic)); err != nil || int64(len(log)) != l.bytes(batches) {
			t.Errorf("%d KB: counted %d bytes and stored %d: %v", kilobytes, l.bytes(batches), len(log), err)
		}
		for _, depth := range []int{1, inFlight} {
			if err := l.consume(connect(t, dir), batches, depth); err != nil {
				t.Errorf("%d KB, %d in flight: %v", kilobytes, depth, err)
			}
		}
	}
}

func TestTheZstdLoadShrinksAsEventsDo(t *testing.T) {
	for _, kilobytes := range []int{16, 500} {
		l := newZstdLoad("topic", kilobytes)
		if ratio := float64(l.plain) / float64(len(l.batch)); l.batch.Codec() != record.Zstd || ratio < 3 || ratio > 6 {
			t.Errorf("%d KB shrink %.1f times with %v", kilobytes, ratio, l.batch.Codec())
		}
	}
}

func TestProducingNoticesAWrongOffset(t *testing.T) {
	l, _, dir := stored(t, storedKilobytes)
	if _, err := l.fill(connect(t, dir), 1); err == nil || !strings.Contains(err.Error(), "was acknowledged at") {
		t.Errorf("a second fill gave %v", err)
	}
}

func TestConsumingNoticesDamage(t *testing.T) {
	l, batches, dir := stored(t, storedKilobytes)
	path, size := filepath.Join(dir, l.topic), len(l.batch)
	sound, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	last := len(sound) - size
	other := record.Build(record.None, nil, slices.Repeat([]record.Record{{Value: make([]byte, valueBytes)}}, storedKilobytes)...)
	other.Assign(l.offset(batches-1), 0)

	for want, log := range map[string][]byte{
		"checksum":                     slices.Concat(sound[:len(sound)-1], []byte{^sound[len(sound)-1]}),
		"came in place of":             slices.Concat(sound[:last], sound[last-size:last]),
		"is not the one that was sent": slices.Concat(sound[:last], other),
		"the log ends at":              sound[:last],
	} {
		if err := os.WriteFile(path, log, 0o644); err != nil {
			t.Fatal(err)
		}
		for _, depth := range []int{1, inFlight} {
			if err := l.consume(connect(t, dir), batches, depth); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%d in flight: got %v, want %q", depth, err, want)
			}
		}
	}
}

func TestAStreamNoticesAMisplacedRecord(t *testing.T) {
	key, value := []byte{7: 5}, make([]byte, valueBytes)
	if err := checkPlace(&kgo.Record{Offset: 5, Key: key, Value: value}, 5); err != nil {
		t.Error(err)
	}
	for name, r := range map[string]*kgo.Record{
		"after a gap": {Offset: 6, Key: key, Value: value},
		"repeated":    {Offset: 5, Key: []byte{7: 4}, Value: value},
		"keyless":     {Offset: 5, Value: value},
		"cut short":   {Offset: 5, Key: key, Value: value[1:]},
	} {
		if checkPlace(r, 5) == nil {
			t.Errorf("a record that is %s passed", name)
		}
	}
}
