package protocol

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
)

func TestAStalledFlushGoesOnWhereItStopped(t *testing.T) {
	file, content := randomFile(t, 1<<20)
	for name, span := range map[string]record.Span{
		"sendfile": record.FileSpan(file, 0, len(content), nil),
		"copy":     record.FileSpan(bytes.NewReader(content), 0, len(content), nil),
		"memory":   record.MemorySpan([][]byte{content[:100], content[100:]}, nil),
	} {
		server, client := tcpPair(t)
		must(t, server.(*net.TCPConn).SetWriteBuffer(64<<10))
		w, stalls := NewWriter(server, patient, new(Traffic)), make(chan Stall, 100)
		w.Watch(func(s Stall) error { stalls <- s; return nil })
		written := make(chan error, 1)
		go func() {
			defer server.Close()
			written <- w.WriteFetch(Header{Version: 12}, fetchOf(span, span))
		}()
		if s := <-stalls; s.Pins != (name == "memory") || s.Behind {
			t.Errorf("%s: the first stall is %+v", name, s)
		}
		got, err := io.ReadAll(client)
		must(t, errors.Join(err, <-written))
		if bytes.Count(got, content) != 2 || len(got) > 2*len(content)+200 {
			t.Errorf("%s: %d bytes came, which are not the records twice", name, len(got))
		}
	}
}

func TestAStalledFlushHoldsNothingOfEarlierOnes(t *testing.T) {
	file, content := randomFile(t, 1<<20)
	server, client := tcpPair(t)
	must(t, server.(*net.TCPConn).SetWriteBuffer(64<<10))
	wide := fetchOf(record.FileSpan(file, 0, 100, nil))
	wide.Topics = append(wide.Topics, FetchTopic{Partitions: make([]FetchPartition, 5000)})
	other, sink := net.Pipe()
	defer other.Close()
	go func() { _, _ = io.Copy(io.Discard, sink) }()
	must(t, NewWriter(other, patient, new(Traffic)).WriteFetch(Header{Version: 12}, wide))

	w, held := NewWriter(server, patient, new(Traffic)), 0
	w.Watch(func(s Stall) error { held = s.Bytes; return client.Close() })
	short, long := record.FileSpan(file, 0, 100, nil), record.FileSpan(file, 0, len(content), nil)
	if err := w.WriteFetch(Header{Version: 12}, fetchOf(short, long, long)); err == nil || held == 0 || held > 2*maxPooledBytes {
		t.Errorf("it held %d bytes during sendfile, and ended with %v", held, err)
	}
}

func TestAFlushIsBehindIfItsPaceWouldMissTheTimeout(t *testing.T) {
	const size, timeout = 100 << 10, 10 * time.Second
	errBehind := errors.New("behind")
	for perSecond, want := range map[int64]error{0: errBehind, size / 12: errBehind, size / 8: nil} {
		synctest.Test(t, func(t *testing.T) {
			server, client := net.Pipe()
			go func() {
				for err := error(nil); err == nil; {
					time.Sleep(time.Second / 2)
					if _, err = io.CopyN(io.Discard, client, perSecond/2); perSecond == 0 {
						return
					}
				}
			}()
			w := NewWriter(server, timeout, new(Traffic))
			w.Watch(func(s Stall) error {
				if s.Behind {
					return errBehind
				}
				return nil
			})
			if err := w.WriteFetch(Header{Version: 12}, fetchOf(record.MemorySpan([][]byte{make([]byte, size)}, nil))); !errors.Is(err, want) {
				t.Errorf("at %d bytes a second: got %v, want %v", perSecond, err, want)
			}
			server.Close()
			time.Sleep(time.Second) // until the reader has noticed
		})
	}
}

func TestAWatchedFlushEndsAtItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, _ := net.Pipe()
		w, began := NewWriter(server, patient, new(Traffic)), time.Now()
		w.Watch(func(Stall) error { return nil })
		if err := w.WriteFetch(Header{Version: 12}, fetchOf()); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != patient {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
