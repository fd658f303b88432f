package peer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// A follower takes a whole answer or none, and sets aside memory only for what it is sent.
func FuzzFetchResponse(f *testing.F) {
	sound := kmsg.FetchResponse{Version: fetchVersion, SessionID: 7, Topics: []kmsg.FetchResponseTopic{{
		Partitions: []kmsg.FetchResponseTopicPartition{{Partition: 1, RecordBatches: bytes.Repeat([]byte("batches"), 20)}},
	}}}
	body := sound.AppendTo([]byte{0, 0, 0, 1, 0})
	f.Add(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	f.Add([]byte("\x7f\xff\xff\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		c := Conn{
			socket: near, conn: near, in: bufio.NewReaderSize(bytes.NewReader(reply), 100), timeout: time.Minute,
			unbind: func() bool { return true }, formatter: kmsg.NewRequestFormatter(),
		}
		defer c.Close()
		var resp, again kmsg.FetchResponse
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := c.Do(t.Context(), new(Session).Next(), &resp)
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 16<<20+1000*uint64(len(reply)) {
			t.Fatalf("%d bytes took %d", len(reply), after.TotalAlloc-before.TotalAlloc)
		}
		if err != nil {
			return
		}
		again.Version = fetchVersion
		if err := again.ReadFrom(resp.AppendTo(nil)); err != nil || int(binary.BigEndian.Uint32(reply))+4 > len(reply) || len(again.Topics) != len(resp.Topics) {
			t.Fatalf("%x is taken for %+v: %v", reply, resp, err)
		}
	})
}

func FuzzProbe(f *testing.F) {
	f.Add((&ProbeRequest{Topics: []meta.TopicID{{1}, {2}}}).AppendTo(nil))
	f.Add((&ProbeResponse{Sight: Sight{Cluster: "c", Present: []int32{1}, Logs: []Log{{Topic: meta.TopicID{1}, End: 9}}}}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		var req ProbeRequest
		if req.ReadFrom(body) == nil && len(req.Topics) > 0 && !bytes.HasPrefix(body, req.AppendTo(nil)) {
			t.Fatalf("%x is taken for %v", body, req.Topics)
		}
		var resp, again ProbeResponse
		if resp.ReadFrom(body) == nil && (again.ReadFrom(resp.AppendTo(nil)) != nil || !reflect.DeepEqual(again, resp)) {
			t.Fatalf("%+v comes back as %+v", resp, again)
		}
	})
}
