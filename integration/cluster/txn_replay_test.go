package cluster

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// A detour is a client's network. It can keep a request back and break its
// connection, so that the client sends it again, and deliver the original later.
type detour struct {
	mu     sync.Mutex
	wanted kmsg.Request // of the kind to keep back next, or nil
	frame  []byte
	addr   string
}

type detouredConn struct {
	net.Conn
	*detour
}

func (d *detour) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return detouredConn{conn, d}, nil
}

// Write is given one whole request at a time by franz-go.
func (c detouredConn) Write(frame []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wanted == nil || int16(binary.BigEndian.Uint16(frame[4:])) != c.wanted.Key() {
		return c.Conn.Write(frame)
	}
	c.wanted, c.frame, c.addr = nil, bytes.Clone(frame), c.RemoteAddr().String()
	return len(frame), c.Close()
}

// keep holds back the first request of a kind that send causes. Each call of
// deliver gives it to its broker, and returns the answer's error.
func (d *detour) keep(t *testing.T, key kmsg.Key, send func()) (deliver func() error) {
	t.Helper()
	d.mu.Lock()
	d.wanted, d.frame = key.Request(), nil
	d.mu.Unlock()
	send()
	d.mu.Lock()
	defer d.mu.Unlock()
	frame, addr := d.frame, d.addr
	if frame == nil {
		t.Fatalf("the client sent no %s", key.Name())
	}
	return func() error {
		t.Helper()
		resp := key.Response()
		resp.SetVersion(int16(binary.BigEndian.Uint16(frame[6:])))
		const correlationAndTags = 5
		harness.Check(t, resp.ReadFrom(exchangeFrame(t, addr, frame)[correlationAndTags:]))
		if produced, ok := resp.(*kmsg.ProduceResponse); ok {
			return kerr.ErrorForCode(produced.Topics[0].Partitions[0].ErrorCode)
		}
		return kerr.ErrorForCode(resp.(*kmsg.EndTxnResponse).ErrorCode)
	}
}

func exchangeFrame(t *testing.T, addr string, frame []byte) []byte {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	defer conn.Close()
	harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = conn.Write(frame)
	harness.Check(t, err)
	var size uint32
	harness.Check(t, binary.Read(conn, binary.BigEndian, &size))
	answer := make([]byte, size)
	_, err = io.ReadFull(conn, answer)
	harness.Check(t, err)
	return answer
}

// A detouredProducer is franz-go on a detour, writing to partition 0.
type detouredProducer struct {
	detour
	rig     *txnRig
	id      string
	client  *kgo.Client
	journal *harness.Journal
	txn     *harness.Transaction // nil between transactions
}

func (r *txnRig) detoured(j *harness.Journal, id string, flow harness.Flow) *detouredProducer {
	p := &detouredProducer{rig: r, id: id, journal: j}
	p.client = r.transactional(id, flow, kgo.Dialer(p.dial), kgo.TransactionTimeout(10*time.Minute))
	return p
}

func (p *detouredProducer) write() {
	p.rig.t.Helper()
	if p.txn == nil {
		p.txn = p.journal.Begin(p.id)
		p.rig.must(p.client.BeginTransaction())
	}
	p.rig.must(p.client.ProduceSync(harness.Context(p.rig.t), p.txn.Next(0, nil, 0)).FirstErr())
}

func (p *detouredProducer) end(outcome harness.Outcome) {
	p.rig.t.Helper()
	p.rig.must(p.client.EndTransaction(harness.Context(p.rig.t), outcome == harness.Committed))
	p.txn.Settle(outcome)
	p.txn = nil
	p.rig.AwaitStable(p.journal.Topic)
}

// KAFKA-17754.
func TestADelayedWriteOrEndTxnCannotLandInALaterTransaction(t *testing.T) {
	r := startTxnRig(t, harness.ClusterSpec{})
	j := r.journal("orders", allLedBy(3).replicas(1))
	expect := func(what string, deliver func() error, want *kerr.Error) {
		t.Helper()
		ends := r.Offsets(j.Topic, harness.Latest)
		if err := deliver(); !errors.Is(err, want) {
			t.Errorf("%s got %v, want %v", what, err, want)
		}
		r.expectOffsets("the ends after "+what, r.Offsets(j.Topic, harness.Latest), ends)
	}

	for first, second := range map[harness.Outcome]harness.Outcome{harness.Committed: harness.Aborted, harness.Aborted: harness.Committed} {
		p := r.detoured(j, fmt.Sprint("first-", first), harness.Version2)
		lateWrite := p.keep(t, kmsg.Produce, p.write)
		lateEnd := p.keep(t, kmsg.EndTxn, func() { p.end(first) })
		expect("a write between transactions", lateWrite, kerr.InvalidProducerEpoch)

		p.write()
		expect("a write in the next transaction", lateWrite, kerr.InvalidProducerEpoch)
		expect("an EndTxn in the next transaction", lateEnd, kerr.ProducerFenced)
		r.awaitState(p.id, "Ongoing")
		p.write()
		p.end(second)
		expect("an EndTxn after the next transaction", lateEnd, kerr.ProducerFenced)
	}

	// The older flow cannot tell its transactions apart, but a late write opens none.
	p := r.detoured(j, "older", harness.Older)
	lateWrite := p.keep(t, kmsg.Produce, p.write)
	p.end(harness.Aborted)
	expect("an older client's write between transactions", lateWrite, kerr.InvalidTxnState)
	p.write()
	p.end(harness.Committed)
	r.verifyHotAndCold(j)
}

// Nothing in an older client's marker tells its transaction from the next.
func TestADelayedMarkerCannotEndALaterTransaction(t *testing.T) {
	r := startTxnRig(t, harness.ClusterSpec{Cuttable: true})
	j := r.journal("orders", allLedBy(3).replicas(1))
	x, ctx, leader := r.Transactor(j, "older", harness.Older, 0), harness.Context(t), r.Broker(3)
	answered := func() float64 { return leader.Metric("firn_requests_total", `request="WriteTxnMarkers"`) }

	r.must(x.Write(ctx, 0))
	release := r.Hold(kmsg.WriteTxnMarkers, leader)
	r.must(x.End(ctx, harness.Committed))
	r.MoveLeader(j.Topic, 0, r.Broker(2))
	r.must(x.Write(ctx, 0))
	r.MoveLeader(j.Topic, 0, leader)

	release()
	r.until("the first leader has had the marker", func() bool { return answered() > 0 })
	r.must(x.End(ctx, harness.Aborted))
	r.VerifyTransactions(j)
}
