package integration

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol"
)

// A wireServer is Firn or Kafka, with what its connections share.
type wireServer struct {
	addr     string
	kafka    bool
	topics   atomic.Int32 // named so far
	answered sync.Map     // of wireVersion
}

type wireVersion struct{ key, version int16 }

// A wire is one bare connection. Unlike a client library it sends just what it
// is told, in the version that it is told, and retries nothing. Its methods put
// each answer into a few words, for expect.
type wire struct {
	*wireServer
	t              *testing.T
	conn           net.Conn
	sent, received int32
}

func (s *wireServer) dial(t *testing.T) *wire {
	w := &wire{wireServer: s, t: t}
	w.redial()
	t.Cleanup(func() { w.conn.Close() })
	return w
}

func dialWire(t *testing.T, addr string) *wire { return (&wireServer{addr: addr}).dial(t) }

func (w *wire) redial() {
	w.t.Helper()
	if w.conn != nil {
		w.conn.Close()
	}
	conn, err := net.Dial("tcp", w.addr)
	w.must(err)
	w.conn, w.received = conn, w.sent
}

func (w *wire) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// post sends a request without waiting for its answer.
func (w *wire) post(req kmsg.Request) {
	w.t.Helper()
	id := int32(-1)
	if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		w.sent++
		id = w.sent
	}
	_, err := w.conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("wire")).AppendRequest(nil, req, id))
	w.must(err)
}

// readFrame returns the next frame, or nil if the server has hung up.
func (w *wire) readFrame() []byte {
	w.t.Helper()
	w.must(w.conn.SetReadDeadline(time.Now().Add(harness.Patience)))
	var size [4]byte
	if _, err := io.ReadFull(w.conn, size[:]); errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatal("the server neither answers nor hangs up")
	} else if err != nil {
		w.redial()
		return nil
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err := io.ReadFull(w.conn, frame)
	w.must(err)
	return frame
}

// receive reads the next answer into resp. It reports false if the server hangs
// up instead, and the wire is then connected anew.
func (w *wire) receive(resp kmsg.Response) bool {
	w.t.Helper()
	frame := w.readFrame()
	if frame == nil {
		return false
	}
	w.received++
	if id := int32(binary.BigEndian.Uint32(frame)); id != w.received {
		w.t.Fatalf("got the answer to request %d, want that to %d", id, w.received)
	}
	body := frame[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:] // no tags
	}
	w.must(resp.ReadFrom(body))
	w.answered.Store(wireVersion{resp.Key(), resp.GetVersion()}, true)
	return true
}

// answerTo sends a request that must be answered.
func answerTo[Resp kmsg.Response](w *wire, req kmsg.Request) Resp {
	w.t.Helper()
	w.post(req)
	resp := req.ResponseKind()
	if !w.receive(resp) {
		w.t.Fatalf("the server hung up on %s version %d", kmsg.NameForKey(req.Key()), req.GetVersion())
	}
	return resp.(Resp)
}

// versions lists the versions of a request that both Firn and this server advertise.
func (w *wire) versions(key kmsg.Key) (versions []int16) {
	w.t.Helper()
	for _, theirs := range answerTo[*kmsg.ApiVersionsResponse](w, new(kmsg.ApiVersionsRequest)).ApiKeys {
		for _, ours := range protocol.NewTable().Versions() {
			if theirs.ApiKey == key.Int16() && ours.ApiKey == key.Int16() {
				for v := max(theirs.MinVersion, ours.MinVersion); v <= min(theirs.MaxVersion, ours.MaxVersion); v++ {
					versions = append(versions, v)
				}
			}
		}
	}
	if len(versions) == 0 {
		w.t.Fatalf("%s is not advertised", key.Name())
	}
	return versions
}

// expect compares an answer with the one that both Firn and Kafka give.
func (w *wire) expect(what, got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// differs is expect for one of the differences in docs/compatibility.md.
func (w *wire) differs(what, got, firn, kafka string) {
	w.t.Helper()
	if w.kafka {
		firn = kafka
	}
	w.expect(what, got, firn)
}

// shows is expect for the effect of an admin request. Firn must show it as soon
// as it has answered; Kafka's broker hears of it from its controller later.
func (w *wire) shows(what string, got func() string, want string) {
	w.t.Helper()
	last := got()
	if w.kafka && last != want {
		w.await(what, got, want)
		return
	}
	w.expect(what, last, want)
}

// await is expect for what happens in the background.
func (w *wire) await(what string, got func() string, want string) {
	w.t.Helper()
	harness.Eventually(w.t, what, func() error {
		if last := got(); last != want {
			return fmt.Errorf("got %q, want %q", last, want)
		}
		return nil
	})
}

// outcome is the name of an error code, or else the words for success.
func outcome(code int16, success string) string {
	if code != 0 {
		return kerr.TypedErrorForCode(code).Message
	}
	return cmp.Or(success, "ok")
}

func inWords[T any](items []T, words func(T) string) string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = words(item)
	}
	return strings.Join(all, "; ")
}

func atVersion(version int16) string { return fmt.Sprintf("version %d", version) }

// A wirePartition is a partition, which need not exist.
type wirePartition struct {
	topic string
	id    [16]byte
	index int32
}

func (p wirePartition) sibling(index int32) wirePartition { p.index = index; return p }

var absentPartition = wirePartition{topic: "absent", id: [16]byte{1, 2, 3}}

func (w *wire) newName() string { return fmt.Sprintf("topic-%d", w.topics.Add(1)) }

// newTopic creates a topic with settings written as key=value, and returns its
// partition 0 once all of them serve.
func (w *wire) newTopic(partitions int32, settings ...string) wirePartition {
	w.t.Helper()
	topic := topicToCreate(w.newName(), partitions, 1, settings...)
	if got := w.create(topic); got != "ok" {
		w.t.Fatalf("create a topic with %v: %s", settings, got)
	}
	return w.served(topic.Topic, partitions)
}

func (w *wire) served(topic string, partitions int32) wirePartition {
	w.t.Helper()
	p := wirePartition{topic: topic}
	for i := range partitions {
		w.shows("the end of a new partition", func() string { return w.offsetAt(p.sibling(i), harness.Latest) }, "0")
	}
	p.id = answerTo[*kmsg.MetadataResponse](w, metadataOf(12, topic)).Topics[0].TopicID
	return p
}
