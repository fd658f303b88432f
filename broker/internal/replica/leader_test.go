package replica

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica/isr"
)

// fetch is broker 2's, and returns how many bytes of records it brought.
func (n *node) fetch(p *Partition, epoch, lastEpoch int32, offset int64) (Fetched, int, error) {
	f, err := p.Read(Read{
		Reader: Reader{Follower: isr.Process{ID: 2, Start: n.Image().Broker(2).Start}},
		Offset: offset, CurrentEpoch: epoch, LastFetchedEpoch: lastEpoch, LocalStart: -1, MaxBytes: 1 << 20,
	})
	defer f.Records.Release()
	return f, f.Records.Len(), err
}

func TestOnlyAFetchThatAgreesWithTheLeaderMovesTheHighWatermark(t *testing.T) {
	n := newNode(t)
	p, both := n.create("orders", []int32{1, 2}), []meta.Member{n.self, n.Image().Broker(2).Member()}
	must(p.Append(oneRecord(), acksAll))
	n.elect(n.self, both...)
	a := must(p.Append(oneRecord(), acksAll))

	for epoch, want := range map[int32]error{anyEpoch: kerr.FencedLeaderEpoch, 0: kerr.FencedLeaderEpoch, 2: kerr.UnknownLeaderEpoch} {
		_, _, err := n.fetch(p, epoch, 1, 2)
		n.is(err, want)
	}
	for _, c := range []struct {
		lastEpoch int32
		offset    int64
		want      EpochEnd
	}{{0, 2, EpochEnd{0, 1}}, {1, 3, EpochEnd{1, 2}}, {anyEpoch, 3, EpochEnd{anyEpoch, 2}}} {
		if f, _, err := n.fetch(p, 1, c.lastEpoch, c.offset); err != nil || f.Diverging == nil || *f.Diverging != c.want || f.HighWatermark != 0 {
			t.Errorf("%+v got %+v, %v", c, f, err)
		}
	}
	if f, bytes, err := n.fetch(p, 1, 0, 1); err != nil || bytes == 0 || f.HighWatermark != 1 {
		t.Fatalf("a follower that is one behind got %+v, %v", f, err)
	}
	_, _, err := n.fetch(p, 1, 1, 2)
	n.is(err, nil)
	n.is(p.Await(t.Context(), a), nil)
}

func TestAHandoverRefusesAnAppendOnlyOnceThereIsANewLeader(t *testing.T) {
	n := newNode(t)
	p, other := n.create("orders", []int32{1, 2}), n.Image().Broker(2).Member()
	refused := make(chan error)
	moved, err := n.HandOver(t.Context(), func(context.Context) (int64, error) {
		go func() {
			_, err := p.Append(oneRecord(), 1)
			refused <- err
		}()
		select {
		case err := <-refused:
			t.Fatalf("an append did not wait: %v", err)
		case <-time.After(20 * time.Millisecond):
		}
		n.elect(other, other)
		return n.Image().Revision, nil
	})
	n.is(<-refused, kerr.NotLeaderForPartition)
	if end := must(p.log.Offsets()).End; !moved || err != nil || end != 0 {
		t.Errorf("moved is %v, the error %v, and the log ends at %d", moved, err, end)
	}
}

func TestAMissingLogEndsTheIncarnationOfABrokerThatStoppedCleanly(t *testing.T) {
	n := newNode(t)
	n.create("orders", []int32{1, 2})
	first := n.self
	n.stop()
	n.start()
	if n.self != first {
		t.Fatalf("a clean restart made %+v into %+v", first, n.self)
	}
	n.stop()
	n.is(os.RemoveAll(filepath.Join(n.dir, "orders-0")), nil)
	n.start()
	if n.self == first {
		t.Error("the ISR still counts on the lost log")
	}
}

func TestAReplicaThatIsMovedAwayLeavesTheDisk(t *testing.T) {
	n := newNode(t)
	p, other := n.create("orders", []int32{1, 2}, []int32{1, 2}), n.Image().Broker(2).Member()
	moveAway := func(index int32) {
		tr := n.Image().Topic("orders").Transition(index)
		tr.Replicas, tr.Leader, tr.ISR = []int32{2}, other, []meta.Member{other}
		n.etcd.Transit(tr)
	}
	moveAway(0)
	n.catchUp()
	n.holds("orders-1")
	_, err := p.Append(oneRecord(), 1)
	n.is(err, kerr.NotLeaderForPartition)

	n.stop()
	moveAway(1)
	n.start()
	n.holds("")
}

func TestAThrottleLendsABatchAndThenWaits(t *testing.T) {
	var th throttle
	now := time.Unix(1e9, 0)
	th.setRate(1000)
	th.spend(3000, now)
	if got := th.wait(now); got != 3*time.Second-throttleBurst {
		t.Errorf("three seconds' worth waits %v", got)
	}
	th.setRate(math.MaxInt64)
	th.spend(1<<30, now)
	if got := th.wait(now); got != 0 {
		t.Errorf("without a limit it waits %v", got)
	}
}

func TestAThrottleSparesAFollowerThatProducersWaitFor(t *testing.T) {
	n := newNode(t)
	p := n.create("orders", []int32{1, 2})
	n.etcd.Commit(must(n.Image().Topic("orders").Configure(map[string]string{
		"leader.replication.throttled.replicas": "*", "follower.replication.throttled.replicas": "*",
	})))
	n.elect(n.self, n.self)
	n.leaderThrottle.setRate(1)
	n.leaderThrottle.spend(1<<20, time.Now())

	must(p.Append(oneRecord(), acksAll))
	if f, bytes, err := n.fetch(p, 1, anyEpoch, 0); err != nil || bytes > 0 || !f.More {
		t.Fatalf("a follower that is behind got %+v, %v", f, err)
	}
	_, _, err := n.fetch(p, 1, 1, 1)
	n.is(err, nil)
	a := must(p.Append(oneRecord(), acksAll))
	if _, bytes, err := n.fetch(p, 1, 1, 1); err != nil || bytes == 0 || !a.Pending {
		t.Fatalf("a follower that is joining got %d bytes and %v, and the producer %+v", bytes, err, a)
	}

	other := n.Image().Broker(2).Member()
	n.elect(other, other)
	l, pull := newPuller(n.Manager), &pull{Partition: p, epoch: 2}
	for _, highWatermark := range []int64{3, 2} {
		answer := kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark = highWatermark
		if tail := must(l.replicate(pull, &answer)); pull.throttled() != (tail.End < highWatermark) {
			t.Errorf("at %d of %d, throttled is %v", tail.End, highWatermark, pull.throttled())
		}
	}
}

func TestALeaderDisregardsWhatAFollowerSaidOnAnEarlierConnection(t *testing.T) {
	n := newNode(t)
	p := n.create("orders", []int32{1, 2})
	report := func(connection, localStart, compacted int64) {
		f := must(p.Read(Read{
			Reader:       Reader{Follower: isr.Process{ID: 2, Start: n.Image().Broker(2).Start}, Connection: connection},
			CurrentEpoch: 0, LastFetchedEpoch: anyEpoch, LocalStart: localStart, Compacted: compacted,
		}))
		f.Records.Release()
	}
	report(1, -1, 0)
	report(2, 5, 3)
	report(1, -1, 0) // The long poll that it left is woken once more.
	if got := p.tracker.Replicas(); got.LocalStart != 5 || got.Compacted != 3 {
		t.Errorf("the leader takes the follower to hold %+v", got)
	}
}
