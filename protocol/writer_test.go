package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/firn/firn/protocol/record"
)

const patient = time.Minute

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tcpPair(t testing.TB) (server, client net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	client, err = net.Dial("tcp", l.Addr().String())
	must(t, err)
	server, err = l.Accept()
	must(t, err)
	t.Cleanup(func() { server.Close(); client.Close() })
	return server, client
}

// wrapped hides a connection's type, as TLS does.
type wrapped struct{ net.Conn }

func randomFile(t testing.TB, size int) (*os.File, []byte) {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	path := filepath.Join(t.TempDir(), "segment")
	must(t, os.WriteFile(path, content, 0o600))
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f, content
}

// framed is how kmsg's encoding of resp should appear on the wire.
func framed(correlationID int32, tagged bool, resp kmsg.Response) []byte {
	body := binary.BigEndian.AppendUint32(nil, uint32(correlationID))
	if tagged {
		body = append(body, 0)
	}
	body = resp.AppendTo(body)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

// exchange runs write while it reads n bytes from client.
func exchange(client net.Conn, n int, write func() error) ([]byte, error) {
	var g errgroup.Group
	g.Go(write)
	got := make([]byte, n)
	_ = client.SetReadDeadline(time.Now().Add(patient))
	_, err := io.ReadFull(client, got)
	return got, errors.Join(err, g.Wait())
}

func fetchOf(spans ...record.Span) *FetchResponse {
	topic := FetchTopic{Name: "orders"}
	for _, s := range spans {
		topic.Partitions = append(topic.Partitions, FetchPartition{Records: s})
	}
	return &FetchResponse{Topics: []FetchTopic{topic}}
}

// source draws responses in both forms, with records from one file or from memory.
type source struct {
	file    *os.File
	content []byte
	held    int
}

func (s *source) drawRecords(t *rapid.T) (record.Span, []byte) {
	n := rapid.SampledFrom([]int{0, 1, 127, minSendfile - 1, minSendfile, scratchBytes + 1}).Draw(t, "length")
	pos := rapid.IntRange(0, len(s.content)-n).Draw(t, "position")
	data := s.content[pos : pos+n]
	s.held++
	release := func() { s.held-- }
	return []record.Span{
		record.FileSpan(s.file, int64(pos), n, release),
		record.FileSpan(bytes.NewReader(s.content), int64(pos), n, release),
		record.MemorySpan([][]byte{data[:n/2], nil, data[n/2:]}, release),
	}[rapid.IntRange(0, 2).Draw(t, "kind")], data
}

func (s *source) drawPartition(t *rapid.T) (FetchPartition, kmsg.FetchResponseTopicPartition) {
	p := FetchPartition{
		Index: rapid.Int32().Draw(t, "index"), ErrorCode: rapid.Int16().Draw(t, "code"),
		HighWatermark: rapid.Int64().Draw(t, "high watermark"), Stable: rapid.Int64().Draw(t, "stable"), LogStart: rapid.Int64().Draw(t, "start"),
	}
	k := kmsg.NewFetchResponseTopicPartition()
	if n := rapid.IntRange(-1, 2).Draw(t, "aborted"); n >= 0 {
		p.Aborted = slices.Repeat([]kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 5, FirstOffset: 6}}, n)
	}
	if rapid.Bool().Draw(t, "diverging") {
		p.Diverging = &EpochEnd{Epoch: 3, Offset: 4}
		k.DivergingEpoch.Epoch, k.DivergingEpoch.EndOffset = 3, 4
	}
	if rapid.Bool().Draw(t, "leader") {
		p.Leader = &Leader{ID: 0, Epoch: 8}
		k.CurrentLeader.LeaderID, k.CurrentLeader.LeaderEpoch = 0, 8
	}
	if p.ReadReplica = rapid.Ptr(rapid.Int32Min(0), true).Draw(t, "read replica"); p.ReadReplica != nil {
		k.PreferredReadReplica = *p.ReadReplica
	}
	p.Records, k.RecordBatches = s.drawRecords(t)
	k.Partition, k.ErrorCode, k.AbortedTransactions = p.Index, p.ErrorCode, p.Aborted
	k.HighWatermark, k.LastStableOffset, k.LogStartOffset = p.HighWatermark, p.Stable, p.LogStart
	return p, k
}

func (s *source) drawResponse(t *rapid.T, version int16) (*FetchResponse, *kmsg.FetchResponse) {
	ours := &FetchResponse{ErrorCode: rapid.Int16().Draw(t, "code"), SessionID: rapid.Int32().Draw(t, "session")}
	theirs := &kmsg.FetchResponse{Version: version, ErrorCode: ours.ErrorCode, SessionID: ours.SessionID}
	for i := range rapid.IntRange(0, 3).Draw(t, "topics") {
		topic := FetchTopic{Name: rapid.String().Draw(t, "name"), ID: [16]byte{15: byte(i + 1)}}
		k := kmsg.FetchResponseTopic{Topic: topic.Name, TopicID: topic.ID}
		for range rapid.IntRange(0, 3).Draw(t, "partitions") {
			p, kp := s.drawPartition(t)
			topic.Partitions, k.Partitions = append(topic.Partitions, p), append(k.Partitions, kp)
		}
		ours.Topics, theirs.Topics = append(ours.Topics, topic), append(theirs.Topics, k)
	}
	for i := range rapid.Int32Range(0, 3).Draw(t, "brokers") {
		ours.Brokers = append(ours.Brokers, kmsg.FetchResponseBroker{
			NodeID: i, Port: 9092 + i, Rack: rapid.Ptr(rapid.String(), true).Draw(t, "rack"),
			Host: strings.Repeat("h", rapid.IntRange(0, 200).Draw(t, "host")), // the tag's size takes one byte or two
		})
	}
	theirs.Brokers = ours.Brokers
	return ours, theirs
}

func TestFetchResponseEqualsKmsgAtEveryVersion(t *testing.T) {
	server, client := tcpPair(t)
	file, content := randomFile(t, 2*scratchBytes)
	writers := []*Writer{NewWriter(server, patient, new(Traffic)), NewWriter(wrapped{server}, patient, new(Traffic))}
	api, _ := NewTable().lookup(kmsg.Fetch.Int16())
	for version := api.Min; version <= api.Max; version++ {
		rapid.Check(t, func(t *rapid.T) {
			s := source{file: file, content: content}
			ours, theirs := s.drawResponse(t, version)
			w := writers[rapid.IntRange(0, 1).Draw(t, "writer")]
			want := framed(7, theirs.IsFlexible(), theirs)
			got, err := exchange(client, len(want), func() error { return w.WriteFetch(Header{Version: version, CorrelationID: 7}, ours) })
			if err != nil || !bytes.Equal(got, want) || s.held != 0 {
				t.Fatalf("version %d: equal %v, %d spans held, %v", version, bytes.Equal(got, want), s.held, err)
			}
		})
	}
}

// recorder keeps each write apart.
type recorder struct {
	net.Conn
	writes [][]byte
}

func (r *recorder) SetWriteDeadline(time.Time) error { return nil }

func (r *recorder) Write(p []byte) (int, error) {
	r.writes = append(r.writes, slices.Clone(p))
	return len(p), nil
}

func TestResponsesShareOneWriteAndOnlyApiVersionsLacksTags(t *testing.T) {
	var conn recorder
	w := NewWriter(&conn, patient, new(Traffic))
	var want []byte
	for i, c := range []struct {
		resp   kmsg.Response
		tagged bool
	}{
		{&kmsg.ProduceResponse{Version: 8}, false},
		{&kmsg.ProduceResponse{Version: 9}, true},
		{&kmsg.ApiVersionsResponse{Version: 3}, false},
	} {
		must(t, w.Write(Header{Key: c.resp.Key(), CorrelationID: int32(i)}, c.resp))
		want = append(want, framed(int32(i), c.tagged, c.resp)...)
	}
	must(t, w.WriteFetch(Header{Version: 4, CorrelationID: 9}, new(FetchResponse)))
	must(t, w.Flush())
	want = append(want, framed(9, false, &kmsg.FetchResponse{Version: 4})...)
	if len(conn.writes) != 1 || !bytes.Equal(conn.writes[0], want) {
		t.Errorf("got %x, want %x", conn.writes, want)
	}
}

func TestGatheringIsBounded(t *testing.T) {
	var conn recorder
	w := NewWriter(&conn, patient, new(Traffic))
	must(t, w.Write(Header{}, &kmsg.ProduceResponse{Topics: make([]kmsg.ProduceResponseTopic, maxGathered)}))
	if len(conn.writes) != 1 {
		t.Errorf("%d writes", len(conn.writes))
	}
}

func TestUnencodableResponseFailsTheWriter(t *testing.T) {
	var conn recorder
	w := NewWriter(&conn, patient, new(Traffic))
	err := w.Write(Header{}, &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Topic: strings.Repeat("x", 1<<15)}}})
	if err == nil || w.Flush() == nil || len(conn.writes) != 0 {
		t.Errorf("%d writes and %v", len(conn.writes), err)
	}
}

func TestBytesAreCountedByPath(t *testing.T) {
	const large = 8 << 20 // more than a socket takes at once
	file, content := randomFile(t, large)
	server, client := tcpPair(t)
	for conn, want := range map[net.Conn][3]int64{server: {large, 100, 10}, wrapped{server}: {0, large + 100, 10}} {
		var traffic Traffic
		theirs := &kmsg.FetchResponse{Version: 4, Topics: []kmsg.FetchResponseTopic{{Topic: "orders", Partitions: []kmsg.FetchResponseTopicPartition{
			{RecordBatches: content[5:105]}, {RecordBatches: content}, {RecordBatches: content[:10]},
		}}}}
		ours := fetchOf(record.FileSpan(file, 5, 100, nil), record.FileSpan(file, 0, large, nil), record.MemorySpan([][]byte{content[:10]}, nil))
		frame := framed(0, false, theirs)
		w := NewWriter(conn, patient, &traffic)
		got, err := exchange(client, len(frame), func() error { return w.WriteFetch(Header{Version: 4}, ours) })
		must(t, err)
		if counts := [3]int64{traffic.Sendfile.Load(), traffic.Copy.Load(), traffic.Memory.Load()}; counts != want || !bytes.Equal(got, frame) {
			t.Errorf("%T: counted %v, want %v; equal %v", conn, counts, want, bytes.Equal(got, frame))
		}
	}
	if pos, err := file.Seek(0, io.SeekCurrent); pos != 0 || err != nil {
		t.Errorf("the file's shared position moved to %d: %v", pos, err)
	}
}

func TestFailedWriteReleasesEverySpanAndEndsTheWriter(t *testing.T) {
	const size = 1 << 20
	file, _ := randomFile(t, size)
	closed, _ := randomFile(t, size)
	closed.Close()
	for name, c := range map[string]struct {
		file    *os.File
		pos     int64
		n       int
		timeout time.Duration
		want    error
	}{
		"client stops reading":  {file, 0, size, 20 * time.Millisecond, os.ErrDeadlineExceeded},
		"file cut under a send": {file, size - 10, minSendfile, patient, io.ErrUnexpectedEOF},
		"file cut under a copy": {file, size - 10, 20, patient, io.EOF},
		"file closed":           {closed, 0, size, patient, nil},
	} {
		server, _ := tcpPair(t)
		held := 128
		spans := slices.Repeat([]record.Span{record.FileSpan(c.file, c.pos, c.n, func() { held-- })}, held/2)
		w := NewWriter(server, c.timeout, new(Traffic))
		for range 2 {
			if err := w.WriteFetch(Header{Version: 4}, fetchOf(spans...)); err == nil || c.want != nil && !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
		if held != 0 {
			t.Errorf("%s: %d spans held", name, held)
		}
	}
}

func BenchmarkWriteFetch(b *testing.B) {
	file, _ := randomFile(b, 1<<20)
	for name, n := range map[string]int{"1 KiB": 1 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20} {
		b.Run(name, func(b *testing.B) {
			server, client := tcpPair(b)
			var g errgroup.Group
			g.Go(func() error { _, err := io.Copy(io.Discard, client); return err })
			w, resp := NewWriter(server, patient, new(Traffic)), fetchOf(record.FileSpan(file, 0, n, nil))
			b.SetBytes(int64(n))
			b.ReportAllocs()
			for b.Loop() {
				must(b, w.WriteFetch(Header{Version: 13}, resp))
			}
			must(b, errors.Join(server.Close(), g.Wait()))
		})
	}
}
