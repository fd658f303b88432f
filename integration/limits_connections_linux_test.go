package integration

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/integration/internal/harness"
)

// dialFrom connects from another loopback address, all of which Linux has.
func (r limitRig) dialFrom(ip string) *wire {
	r.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	conn, err := dialer.Dial("tcp", r.Addr)
	r.w.must(err)
	r.t.Cleanup(func() { conn.Close() })
	return &wire{wireServer: r.w.wireServer, t: r.t, conn: conn}
}

func TestConnectionsAreLimitedByAddress(t *testing.T) {
	r := startLimitRig(t, harness.Settings{"max.connections.per.ip": "1", "max.connections.per.ip.overrides": "localhost:3,127.0.0.3:2,127.0.0.4:0"})
	for ip, left := range map[string]int{"127.0.0.1": 2, "127.0.0.2": 1, "127.0.0.3": 2, "127.0.0.4": 0} {
		for range left {
			r.w.expect("within the limit of "+ip, r.dialFrom(ip).ping(), "answered")
		}
		r.w.expect("past the limit of "+ip, r.dialFrom(ip).ping(), "closed")
	}
	r.expectRefusals("max.connections.per.ip", 4)

	leaver := r.dialFrom("127.0.0.5")
	r.w.expect("a new address", leaver.ping(), "answered")
	leaver.conn.Close()
	r.w.await("a place that was given up", func() string { return r.dialFrom("127.0.0.5").ping() }, "answered")

	r.w.expect("a change that would lock all out",
		r.w.editSettings(1, false, brokerResource, "max.connections.per.ip=0", "max.connections.per.ip.overrides="), "INVALID_REQUEST")
	r.w.expect("a live change", r.w.editSettings(1, false, brokerResource, "max.connections.per.ip.overrides=127.0.0.4:1"), "ok")
	r.w.await("the address that was barred", func() string { return r.dialFrom("127.0.0.4").ping() }, "answered")
}

func TestConnectionsAreLimitedExceptOnTheInterBrokerListener(t *testing.T) {
	t.Parallel()
	b, inner := harness.NewBroker(t), harness.FreeAddr(t)
	b.Settings = b.Settings.With(harness.Settings{
		"listeners": "PLAINTEXT://" + b.Addr + ",INNER://" + inner, "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,INNER:PLAINTEXT",
		"inter.broker.listener.name": "INNER", "max.connections": "3",
	})
	b.Start()
	r := limitRig{b, dialWire(t, b.Addr), t}
	clients := []*wire{r.w.dial(t), r.w.dial(t), r.w}
	pings := func() string { return inWords(clients, (*wire).ping) }
	r.w.expect("at the limit", pings(), "answered; answered; answered")
	r.w.expect("past the limit", r.w.dial(t).ping(), "closed")
	r.expectRefusals("max.connections", 1)

	r.w.expect("on the inter-broker listener", dialWire(t, inner).ping(), "answered")
	r.w.expect("after one has made way", pings(), "closed; answered; answered")

	r.w.expect("a lower limit", r.w.editSettings(1, false, brokerResource, "max.connections=2"), "ok")
	r.awaitMetric("firn_connections", 2)
	r.w.expect("under the lower limit", pings(), "closed; closed; answered")
	r.w.expect("a higher limit", r.w.editSettings(1, false, brokerResource, "max.connections=3"), "ok")
	r.w.await("the place that it adds", func() string { return r.w.dial(t).ping() }, "answered")
	r.w.expect("connections dropped", fmt.Sprint(b.Metric("firn_connections_dropped_total", `reason="crowded"`)), fmt.Sprint(r.refusals("max.connections")))
}

func TestConnectionsCannotTakeTheDescriptorsThatLogsNeed(t *testing.T) {
	const files = 256
	r := startLimitRig(t, nil, "sh", "-c", fmt.Sprint("ulimit -n ", files, ` && exec "$@"`), "sh")
	v := r.beginVigil()
	r.crowd(2*files, nil)
	for range files {
		conn, err := net.Dial("tcp", r.HTTPAddr)
		r.w.must(err)
		defer conn.Close()
	}
	r.awaitRefusals("file.descriptors", files)

	ledger := r.NewTopic("rolling", 4, harness.SegmentPerBatch(), harness.EvictAtOnce())
	ledger.Produce(t, r.Client(), smallSegments(3))
	r.AwaitUploaded(ledger.Topic)
	r.Verify(ledger)
	v.finish(64 << 20)
	if log := r.Log(); strings.Contains(log, "too many open files") || strings.Count(log, "over a limit") > 20 {
		t.Error("the broker ran out of descriptors, or logged every refusal")
	}
}

func TestABrokerThatRunsOutOfDescriptorsLosesNothing(t *testing.T) {
	harness.OnlyFull(t)
	r := startLimitRig(t, nil)
	v := r.beginVigil()
	ledger := r.NewTopic("rolling", 4, harness.SegmentPerBatch(), harness.EvictAtOnce())
	producer := r.Client()
	ledger.Produce(t, producer, smallSegments(2))

	// With a limit of 0, it keeps the files that it has and can open no other.
	var usual unix.Rlimit
	r.w.must(unix.Prlimit(r.Process().PID(), unix.RLIMIT_NOFILE, nil, &usual))
	r.w.must(unix.Prlimit(r.Process().PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}, nil))
	newcomer := r.w.dial(t)
	finish := harness.InBackground(t, "write through it", func(ctx context.Context) error {
		return ledger.Send(ctx, producer, ledger.Next(0, 1000), ledger.Next(1, 1000))
	})
	r.w.await("the broker says so", func() string { return fmt.Sprint(strings.Contains(r.Log(), "cannot accept connections")) }, "true")
	r.w.expect("a write that needs a new segment", r.w.write(wirePartition{topic: ledger.Topic, index: 3}, draftOf(1)), "KAFKA_STORAGE_ERROR")
	v.load.AwaitWrites()

	r.w.must(unix.Prlimit(r.Process().PID(), unix.RLIMIT_NOFILE, &usual, nil))
	finish()
	r.w.expect("the connection that waited", newcomer.ping(), "answered")
	ledger.Produce(t, producer, smallSegments(2))
	r.AwaitUploaded(ledger.Topic)
	r.Verify(ledger)
	v.finish(64 << 20)
}

func TestIdleConnectionsCostLittleAndHurtNobody(t *testing.T) {
	const mostEach = 24 << 10
	n := harness.Size(200, 10_000)
	r := startLimitRig(t, nil)
	v := r.beginVigil()
	r.crowd(n, nil)
	harness.Eventually(t, "all are accepted", func() error {
		if accepted := int(r.Metric("firn_connections_total")); accepted < n {
			return fmt.Errorf("%d are", accepted)
		}
		return nil
	})
	// Fewer stay if they would take the descriptors that the logs need.
	open := int(r.Metric("firn_connections"))
	t.Logf("%d connections are open, at %d bytes each", open, (r.resident()-v.before)/open)
	v.finish(16<<20 + n*mostEach)
}
