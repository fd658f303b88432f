package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	crowdIdleTarget = 5   // percent of a core
	crowdRateTarget = 0.9 // of the rate beside the usual number

	crowdDialers = 32
	// crowdWindow holds any answer that a member of a crowd gets.
	crowdWindow = 4 << 10
)

// A posture is what the connections of a crowd are doing.
type posture struct{ cpu, memory, each, rate gauge }

func newPosture(name string) posture {
	each := figure{"resident", "KB a connection", func(s sample) float64 { return float64(s.bytes) / 1000 }}
	return posture{
		cpu: gauge{name, coreShare}, memory: gauge{name, memory}, each: gauge{name, each},
		rate: gauge{name + ", beside a producer", rate},
	}
}

var (
	crowdConnect = gauge{"Connect all", millis}
	crowdWake    = gauge{"One record reaches all long polls", millis}
	crowdIdle    = newPosture("Idle")
	crowdPolling = newPosture("In long polls")
)

// connections gives each turn a new broker, whose memory no earlier crowd has stretched.
func (b *bench) connections(t *scope) {
	g, s := b.growthOf(b.connectionScale, "connections"), b.startStore(t)
	for range b.faultRounds {
		for _, size := range g.scale {
			t.within(func(t *scope) {
				f := tiered{store: store{s.bucket.Server.NewBucket(t, b.driver), s.proxy}, Broker: harness.NewBroker(t)}
				f.attach(f.Broker)
				f.Start()
				b.crowdTurn(t, g, f.contestant(), size)
			})
		}
	}
	gauges := []gauge{crowdConnect, crowdWake}
	g.wantRatio(g.timeForWork(), crowdConnect, crowdWake)
	for _, p := range []posture{crowdIdle, crowdPolling} {
		gauges = append(gauges, p.memory, p.each, p.cpu, p.rate)
		g.want(p.cpu, atMost(crowdIdleTarget))
		g.wantRatio(atMost(g.work()), p.memory)
		g.wantRatio(atLeast(crowdRateTarget), p.rate)
	}
	g.table("Many connections", gauges...)
}

func (b *bench) crowdTurn(t *scope, g *growth, c *contestant, size int) {
	quiet := newLoad("quiet", 1)
	c.endpoint.CreateTopic(quiet.topic, 1)
	produce := func() (s sample) {
		t.within(func(t *scope) { s = b.produceTurn(t, c, b.turn, newLoad(c.newTopic(t), storedKilobytes)) })
		return s
	}
	produce() // so that its buffers do not count as the connections'
	alone := resident(t, c.pids[0], residentNow)
	observe := func(p posture) {
		time.Sleep(b.rest / 5) // for the broker to read what has been sent
		s := watchIdle(t, b.rest, c.pids...)
		s.bytes = max(0, s.resident-alone) / int64(size)
		g.add(t, p.cpu.measure, size, s)
		g.add(t, p.rate.measure, size, produce())
	}

	began := time.Now()
	crowd := gather(t, c.addr, size)
	g.add(t, crowdConnect.measure, size, since(began))
	observe(crowdIdle)

	readers := make([]*reader, size)
	for i, w := range crowd {
		readers[i] = quiet.reader(w, 1)
		readers[i].req.MaxWaitMillis = int32(harness.Patience.Milliseconds())
		t.must("begin a long poll", readers[i].ask(0))
	}
	observe(crowdPolling)

	producer := dial(t, c.addr)
	began = time.Now()
	_, err := quiet.fill(producer, 1)
	t.must("produce to the long polls", err)
	for _, r := range readers {
		_, err := r.take(0) // which fails if the poll had ended before the record came
		t.must("end a long poll", err)
	}
	g.add(t, crowdWake.measure, size, since(began))
}

// gather returns connections that have each had an answer, and that end with the scope.
func gather(t *scope, addr string, size int) []*wire {
	crowd := make([]*wire, size)
	var dialing errgroup.Group
	dialing.SetLimit(crowdDialers)
	for i := range crowd {
		dialing.Go(func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			context.AfterFunc(t.Context(), func() { conn.Close() })
			crowd[i] = &wire{Conn: conn, in: bufio.NewReaderSize(conn, crowdWindow)}
			return greet(crowd[i])
		})
	}
	t.must(fmt.Sprintf("open %d connections, which takes a ulimit -n of %d", size, 3*size), dialing.Wait())
	return crowd
}

func greet(w *wire) error {
	if err := w.SetDeadline(time.Now().Add(2 * harness.Patience)); err != nil {
		return err
	}
	resp := &kmsg.MetadataResponse{Version: metadataVersion}
	if err := w.exchange(&kmsg.MetadataRequest{Version: metadataVersion, Topics: []kmsg.MetadataRequestTopic{}}, resp); err != nil {
		return err
	}
	if len(resp.Brokers) == 0 {
		return kerr.BrokerNotAvailable
	}
	return nil
}
