package server

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/limit"
)

// wideFetch is a long poll that holds about that many bytes.
func wideFetch(bytes int) []byte {
	return frame(1, &kmsg.FetchRequest{Version: 11, Topics: []kmsg.FetchRequestTopic{
		{Partitions: make([]kmsg.FetchRequestTopicPartition, bytes/itemBytes)},
	}})
}

func (f *fixture) expectWithinLedger() {
	f.t.Helper()
	synctest.Wait()
	if held := f.Stats().HeldBytes; held == 0 || held > testNetwork.ResponseBytes {
		f.t.Errorf("connections hold %d bytes of %d", held, testNetwork.ResponseBytes)
	}
}

func TestWhatClientsMakeTheBrokerHoldIsBounded(t *testing.T) {
	small := produceFrame(1, "ready", make([]byte, 32<<10))
	for name, sent := range map[string][]byte{
		"wide polls":           wideFetch(1 << 20),
		"half of small frames": small[:2*headSize],
		"unread answers":       small,
		"frames behind a poll": slices.Concat(produceFrame(0, "silent", make([]byte, 2*headSize)), fetchFrame(2), small[:100]),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				idle := f.connect().ping()
				clients := make([]*client, 60)
				for i := range clients {
					clients[i] = f.connect()
					clients[i].send(sent)
					time.Sleep(10 * time.Millisecond)
				}
				time.Sleep(2 * hangUpDelay)
				f.expectWithinLedger()
				if f.refusals.Counts()[limit.ResponseMemory] == 0 {
					t.Error("no connection was evicted")
				}
				idle.ping()
				for _, c := range clients {
					c.Close()
				}
				synctest.Wait()
				if s := f.Stats(); s.HeldBytes != 0 || s.Connections != 1 {
					t.Errorf("%d connections hold %d bytes once the clients have left", s.Connections, s.HeldBytes)
				}
			})
		})
	}
}

func TestAnOrdinaryPollOutlastsAStreamOfHugeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		ordinary := f.connect()
		ordinary.send(wideFetch(2 * allowance))
		for range 20 {
			time.Sleep(25 * time.Millisecond)
			f.connect().send(wideFetch(1 << 20))
			f.expectWithinLedger()
		}
		if ordinary.served.working.Err() != nil {
			t.Error("it was evicted")
		}
	})
}

func TestALargeRequestDisplacesSmallHoards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for range 30 {
			f.connect().send(wideFetch(128 << 10))
		}
		time.Sleep(time.Second)
		c := f.connect()
		c.send(frame(1, &kmsg.MetadataRequest{Version: 4, Topics: make([]kmsg.MetadataRequestTopic, 3<<20/itemBytes)}))
		c.expect(1)
		f.expectWithinLedger()
	})
}

func TestAProducerIsHeldBackBeforeItIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		var frames [][]byte
		for id := range int32(20) {
			frames = append(frames, frame(id, &kmsg.ProduceRequest{Version: produceVersion, Topics: []kmsg.ProduceRequestTopic{
				{Topic: "pending", Partitions: make([]kmsg.ProduceRequestTopicPartition, 1<<20/itemBytes)},
			}}))
		}
		c.send(frames...)
		f.expectWithinLedger()
		close(f.replicated)
		for id := range int32(20) {
			c.expect(id)
		}
	})
}
