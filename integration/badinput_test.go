package integration

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
)

func withLength(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func withoutLength(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)[4:]
}

// sendRaw sends bytes on a connection of their own, and tells what came of them.
func (w *wire) sendRaw(data []byte, thenEnd bool) string {
	w.t.Helper()
	defer w.redial()
	_, _ = w.conn.Write(data) // the server may hang up before the last byte
	if thenEnd {
		_ = w.conn.(*net.TCPConn).CloseWrite()
	}
	if w.readFrame() == nil {
		return "closed"
	}
	return "answered"
}

func (w *wire) sendBadFrames(p wirePartition) {
	produce := withoutLength(produceTo(7, 1, p, draftOf(1).encode()))
	metadata := withoutLength(metadataOf(1))
	for what, data := range map[string][]byte{
		"a negative length":             {0xff, 0xff, 0xff, 0xff},
		"a length of 0":                 {0, 0, 0, 0},
		"over socket.request.max.bytes": binary.BigEndian.AppendUint32(nil, 100<<20+1),
		"HTTP":                          []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		"TLS":                           {0x16, 3, 1, 2, 0, 1, 0, 1, 0xfc, 3, 3},
		"half a header":                 withLength(produce[:5]),
		"an unknown request":            withLength(slices.Concat([]byte{0x12, 0x34}, metadata[2:])),
		"a negative request":            withLength(slices.Concat([]byte{0xff, 0xff}, metadata[2:])),
		"a version too new":             withLength(withoutLength(metadataOf(99))),
		"a version too old":             withLength(withoutLength(fetchFrom(3, p, 0))),
		"a client id past the end":      withLength(slices.Concat(metadata[:8], []byte{0x7f, 0xff}, metadata[10:])),
		"two billion topics":            withLength(slices.Concat(metadata[:10], []byte{0x7f, 0xff, 0xff, 0xff})),
		"two billion tags":              withLength(slices.Concat([]byte{0, 3, 0, 12}, metadata[4:10], []byte{0xff, 0xff, 0xff, 0xff, 7})),
		"records past the end":          withLength(produce[:len(produce)-1]),
	} {
		w.expect(what, w.sendRaw(data, false), "closed")
	}
	w.expect("a client that leaves in mid frame", w.sendRaw(withLength(produce)[:len(produce)], true), "closed")

	w.differs("100,001 topics", w.sendRaw(withLength(withoutLength(metadataOf(12, make([]string, 100_001)...))), false), "closed", "answered")
	long := slices.Repeat([]string{strings.Repeat("x", 30_000)}, 40)
	w.differs("Metadata of over 1 MiB", w.sendRaw(withLength(withoutLength(metadataOf(12, long...))), false), "closed", "answered")
}

func (w *wire) checkBadFrames() {
	p := w.newTopic(1)
	w.sendBadFrames(p)
	w.expect("the first good batch", w.write(p, draftOf(1)), "0")
}

func (w *wire) checkIllegalNames() {
	const illegal, unknown = "INVALID_TOPIC_EXCEPTION", "UNKNOWN_TOPIC_OR_PARTITION"
	for _, name := range []string{"", ".", "..", "../escaped", "a/b", `a\b`, "a b", "a\x00b", "a\nb", "größe", strings.Repeat("x", 250), strings.Repeat("x", 9000)} {
		p, what := wirePartition{topic: name}, fmt.Sprintf(" %.20q", name)
		creating := metadataOf(12, name)
		creating.AllowAutoTopicCreation = true
		w.expect("CreateTopics"+what, w.create(topicToCreate(name, 1, 1)), illegal)
		w.expect("Metadata that creates"+what, w.metadata(creating), illegal)
		w.expect("Metadata"+what, w.partitionsOf(name)(), illegal)
		w.expect("DescribeConfigs"+what, w.setting(p.resource(), "retention.ms"), illegal)
		w.expect("Produce"+what, w.write(p, draftOf(1)), unknown)
		w.expect("Fetch"+what, w.fetch(fetchFrom(12, p, 0)), unknown)
		w.expect("ListOffsets"+what, w.offsetAt(p, harness.Latest), unknown)
		w.expect("DeleteRecords"+what, w.deleteRecords(2, p, 0), unknown)
		w.expect("DeleteTopics"+what, w.deleteTopics(deletionOf(5, p)), unknown)
	}
}

// sendBombs sends batches that fit max.message.bytes and expand to far more.
func (w *wire) sendBombs(p wirePartition) {
	zeros := make([]byte, 1<<20)
	for _, codec := range []int{1, 3, 4} {
		w.expect(wireCodecs[codec].name+" of 65 MiB", w.write(p, draftOf(65).holding(zeros).in(codec)), invalidRecord)
	}
	// Snappy cannot expand that far, but a block can claim to.
	claim := draftOf(1).in(2)
	claim.compressed = func(block []byte) []byte { return append(binary.AppendUvarint(nil, 1<<31-1), block[1:]...) }
	w.expect("snappy that claims 2 GiB", w.write(p, claim), invalidRecord)
}

// sendMutants sends requests that change nothing, each with a few bytes changed.
func (w *wire) sendMutants(p wirePartition) {
	random := rand.New(rand.NewPCG(3, 4))
	for range harness.Size(60, 1000) {
		for _, req := range []kmsg.Request{
			fetchFrom(4, p, 0), fetchFrom(18, p, 0, 0), offsetQuery(10, p, 0), metadataOf(12, p.topic),
			&kmsg.DescribeLogDirsRequest{Version: 4, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: p.topic, Partitions: []int32{0}}}},
			&kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: 2, ResourceName: p.topic}}},
		} {
			frame := withoutLength(req)
			from, to := 10, len(frame) // past the header
			switch req.(type) {
			case *kmsg.FetchRequest:
				from += 9 // and the wait
			case *kmsg.MetadataRequest:
				to = len(frame) - 3 // short of the leave to create
			}
			for range 1 + random.IntN(3) {
				frame[from+random.IntN(to-from)] = []byte{0, 1, 0x7f, 0x80, 0xff}[random.IntN(5)]
			}
			_, err := w.conn.Write(withLength(frame))
			w.must(err)
			w.readFrame() // fails unless the broker answers or hangs up
		}
	}
	w.redial()
}

func TestBadInputLeavesTheLogUnchangedAndOtherClientsGoOn(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	w := dialWire(t, b.Addr)
	p := w.newTopic(1)
	w.fill(p, draftOf(3))
	segment := b.LocalFiles(p.topic, 0, "*.log")[0]
	before, err := os.ReadFile(segment)
	w.must(err)

	ledger, producer, bystander := b.NewTopic("bystander", 1), b.Client(), dialWire(t, b.Addr)
	bystander.post(waitingLong(fetchFrom(12, p, 3)))
	for _, send := range []func(wirePartition){
		w.sendBadFrames, w.sendBadBatches, w.sendBombs, w.sendMutants, func(wirePartition) { w.checkIllegalNames() },
	} {
		var load errgroup.Group
		ctx, sent := context.WithCancel(t.Context())
		load.Go(func() error {
			for {
				if err := ledger.Send(t.Context(), producer, ledger.Next(0, 100)); err != nil || ctx.Err() != nil {
					return err
				}
			}
		})
		send(p)
		sent()
		w.must(load.Wait())
	}
	b.Verify(ledger)

	if after, err := os.ReadFile(segment); err != nil || !bytes.Equal(after, before) {
		t.Errorf("the segment went from %d bytes to %d: %v", len(before), len(after), err)
	}
	dirs, err := filepath.Glob(filepath.Join(b.LogDirs()[0], "*-0"))
	w.must(err)
	beside, err := os.ReadDir(b.Dir)
	if err != nil || len(dirs) != 2 || len(beside) != 1 {
		t.Errorf("the log dir holds %v, and lies among %v: %v", dirs, beside, err)
	}
	w.expect("the next good batch", w.write(p, draftOf(1)), "3")
	w.expect("the poll that waited throughout", bystander.fetched(12), "[3] of 0..4")
	if b.Metric("firn_connections_dropped_total") == 0 {
		t.Error("no dropped connection was counted")
	}
}
