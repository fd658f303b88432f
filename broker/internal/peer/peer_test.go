package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/protocol"
)

func describe(req *kmsg.FetchRequest) string {
	text := fmt.Sprintf("%d/%d", req.SessionID, req.SessionEpoch)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			text += fmt.Sprintf(" %d@%d", p.Partition, p.FetchOffset)
		}
	}
	for _, t := range req.ForgottenTopics {
		text += fmt.Sprintf(" -%d", t.Partitions[0])
	}
	return text
}

func TestASessionNamesOnlyWhatHasChanged(t *testing.T) {
	var s Session
	set := func(index int32, end int64) { s.Set(meta.PartitionID{Index: index}, Position{End: end}) }
	exchange := func(want string, resp kmsg.FetchResponse) {
		t.Helper()
		if got, err := describe(s.Next()), s.Answered(&resp); got != want || err != nil {
			t.Fatalf("asked for %q, want %q: %v", got, want, err)
		}
	}
	for index := range int32(3) {
		set(index, 0)
	}
	exchange("0/0 1@0 2@0 0@0", kmsg.FetchResponse{SessionID: 7})
	set(0, 0)
	set(1, 4)
	set(1, 5)
	s.Remove(meta.PartitionID{Index: 2})
	exchange("7/1 1@5 -2", kmsg.FetchResponse{SessionID: 7})

	s.Next()
	s.Reset()
	exchange("7/0 1@5 0@0", kmsg.FetchResponse{SessionID: 8})
	exchange("8/1", kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code})

	// Without a session, whoever was served goes last.
	exchange("0/0 1@5 0@0", kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
		Partitions: []kmsg.FetchResponseTopicPartition{{Partition: 1, RecordBatches: []byte{1}}},
	}}})
	exchange("0/0 0@0 1@5", kmsg.FetchResponse{})
}

// answering returns a broker that sends reply once, whatever it is asked.
func answering(t *testing.T, reply string) *meta.Broker {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, reply)
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	return &meta.Broker{ID: 2, Start: 5, Endpoints: map[string]meta.Endpoint{"IN": {Host: "127.0.0.1", Port: int32(l.Addr().(*net.TCPAddr).Port)}}}
}

func TestAProbeTrustsOnlyTheProcessThatItAsked(t *testing.T) {
	framed := func(body string) string {
		return string([]byte{0, 0, 0, byte(4 + len(body)), 0, 0, 0, 1}) + body
	}
	for reply, want := range map[string]string{
		framed(`{"cluster":"c","broker":2,"start":5}`): "<nil>",
		framed(`{"cluster":"c","broker":2,"start":6}`): "another process",
		framed(`{"cluster":"d","broker":2,"start":5}`): "another process",
		"HTTP/1.1 400 Bad Request\r\n":                 "does not answer as a broker",
	} {
		_, err := Dialer{Listener: "IN", Timeout: time.Minute}.Probe(t.Context(), "c", answering(t, reply), nil)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %s", reply, err, want)
		}
	}
}

func TestAResponseLargerThanItsCreditArrivesWhole(t *testing.T) {
	cluster := strings.Repeat("0123456", credit/3)
	body := (&ProbeResponse{Sight: Sight{Cluster: cluster, Broker: 2, Start: 5}}).AppendTo([]byte{0, 0, 0, 1})
	b := answering(t, string(binary.BigEndian.AppendUint32(nil, uint32(len(body))))+string(body))
	if _, err := (Dialer{Listener: "IN", Timeout: time.Minute}).Probe(t.Context(), cluster, b, nil); err != nil {
		t.Fatalf("%.200v", err)
	}
}

func TestAWaitForAnAnswerCanBeGivenUp(t *testing.T) {
	conn, err := Dialer{Listener: "IN", Timeout: time.Minute}.Dial(t.Context(), answering(t, ""))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := conn.Do(ctx, new(ProbeRequest), new(ProbeResponse)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestManyCompactedPartitionsAreReportedOverSeveralRequests(t *testing.T) {
	var s Session
	for index := range int32(protocol.MaxCompacted + 5) {
		s.Set(meta.PartitionID{Index: index}, Position{Compacted: 9})
	}
	for _, want := range []int{protocol.MaxCompacted, 5, 0} {
		var told int
		for _, topic := range s.Next().Topics {
			for _, p := range topic.Partitions {
				told += int(protocol.CompactedOf(&p) / 9)
			}
		}
		if err := s.Answered(&kmsg.FetchResponse{SessionID: 7}); told != want || err != nil {
			t.Fatalf("a request tells of %d partitions, want %d: %v", told, want, err)
		}
	}
}
