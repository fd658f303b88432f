package integration

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// limitRig is a broker, and one bare connection that was open before any limit was reached.
type limitRig struct {
	*harness.Broker
	w *wire
	t *testing.T
}

func startLimitRig(t *testing.T, settings harness.Settings, wrapper ...string) limitRig {
	t.Helper()
	t.Parallel()
	b := harness.NewBroker(t, harness.Settings{"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0"}, settings)
	b.Wrapper = wrapper
	b.Start()
	r := limitRig{b, dialWire(t, b.Addr), t}
	r.w.expect("the first connection", r.w.ping(), "answered")
	return r
}

// ping tells whether the broker serves this connection. One that it closes stays closed.
func (w *wire) ping() string {
	w.t.Helper()
	_, _ = w.conn.Write(withLength(withoutLength(new(kmsg.ApiVersionsRequest)))) // it may have hung up already
	w.must(w.conn.SetReadDeadline(time.Now().Add(harness.Patience)))
	var size [4]byte
	_, err := io.ReadFull(w.conn, size[:])
	if err == nil {
		_, err = io.CopyN(io.Discard, w.conn, int64(size[2])<<8|int64(size[3]))
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		w.t.Fatal("the server neither answers nor hangs up")
	case err != nil:
		return "closed"
	}
	return "answered"
}

// crowd opens n connections that send the same bytes, and never read.
func (r limitRig) crowd(n int, sent []byte) []net.Conn {
	r.t.Helper()
	conns := make([]net.Conn, n)
	for i := range conns {
		conn, err := net.Dial("tcp", r.Addr)
		r.w.must(err)
		r.t.Cleanup(func() { conn.Close() })
		if conns[i] = conn; sent != nil {
			r.w.must(conn.(*net.TCPConn).SetReadBuffer(4 << 10))
			go func() { _, _ = conn.Write(sent) }() // which ends with the connection
		}
	}
	return conns
}

func (r limitRig) refusals(limit string) int {
	r.t.Helper()
	return int(r.Metric("firn_limit_refusals_total", `limit="`+limit+`"`))
}

// awaitRefusals waits until a limit has refused n times or more, and the log names it.
func (r limitRig) awaitRefusals(limit string, n int) {
	r.t.Helper()
	harness.Eventually(r.t, limit+" refuses", func() error {
		if got := r.refusals(limit); got < n || n > 0 && !strings.Contains(r.Log(), "limit="+limit+" ") {
			return fmt.Errorf("%d of %d refusals are counted, or none is logged", got, n)
		}
		return nil
	})
}

// expectRefusals is awaitRefusals for exactly n.
func (r limitRig) expectRefusals(limit string, n int) {
	r.t.Helper()
	r.awaitRefusals(limit, n)
	r.w.expect("the refusals by "+limit, fmt.Sprint(r.refusals(limit)), fmt.Sprint(n))
}

func (r limitRig) awaitMetric(name string, want int) {
	r.t.Helper()
	r.w.await(name, func() string { return fmt.Sprint(int(r.Metric(name))) }, fmt.Sprint(want))
}

func (r limitRig) expectNames(message *string, setting string) {
	r.t.Helper()
	if said := *cmp.Or(message, new("")); !strings.Contains(said, setting) {
		r.t.Errorf("the client is not told of %s: %q", setting, said)
	}
}

func (r limitRig) resident() int { return int(r.Metric("process_resident_memory_bytes")) }

// A vigil is a well-behaved producer and consumer, beside clients that are not.
type vigil struct {
	limitRig
	load *harness.Workload
	// before and peak are the broker's resident memory.
	before, peak int
}

func (r limitRig) beginVigil() *vigil {
	r.t.Helper()
	v := &vigil{limitRig: r, load: r.StartWorkload(r.NewTopic("bystander", 1), harness.Pace{})}
	v.expectService()
	v.before = v.peak
	return v
}

// expectService shows that the workload goes on, and that a new client can write a
// batch that needs a share of the request budget.
func (v *vigil) expectService() {
	v.t.Helper()
	v.load.AwaitWrites()
	v.load.AwaitReads()
	newcomer := v.Client()
	defer newcomer.Close()
	v.NewTopic(v.w.newName(), 1).Produce(v.t, newcomer, harness.Load{Batches: 1, Records: 4, Size: 100 << 10})
	v.peak = max(v.peak, v.resident())
}

// finish audits the workload, and holds the broker's growth to a bound.
func (v *vigil) finish(mostGrowth int) {
	v.t.Helper()
	v.expectService()
	v.load.Finish()
	v.t.Logf("the broker grew from %d to %d MiB", v.before>>20, v.peak>>20)
	if !harness.Race() && v.peak-v.before > mostGrowth {
		v.t.Errorf("that is more than %d MiB", mostGrowth>>20)
	}
}
