package server

import (
	"context"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/limit"
)

// wideFetch is a long poll that holds about that many bytes.
func wideFetch(bytes int) []byte {
	return frame(1, &kmsg.FetchRequest{Version: 11, Topics: []kmsg.FetchRequestTopic{
		{Partitions: make([]kmsg.FetchRequestTopicPartition, bytes/(itemBytes+pollBytes))},
	}})
}

func largeJoin(bytes int) []byte {
	return frame(1, &kmsg.JoinGroupRequest{Protocols: []kmsg.JoinGroupRequestProtocol{{Metadata: make([]byte, bytes)}}})
}

// askFor is a small request with an answer of that many bytes.
func askFor(bytes int32) []byte { return frame(1, &kmsg.HeartbeatRequest{Generation: bytes}) }

// expectWithinLedger allows for a guest of the given size.
func (f *fixture) expectWithinLedger(guest int64) {
	f.t.Helper()
	synctest.Wait()
	if held := f.Stats().HeldBytes; held == 0 || held > testNetwork.ResponseBytes+guest {
		f.t.Errorf("connections hold %d bytes of %d", held, testNetwork.ResponseBytes)
	}
}

func TestClientsThatAreStuckMakeRoom(t *testing.T) {
	small := produceFrame(1, "ready", make([]byte, 32<<10))
	for name, sent := range map[string][]byte{
		"half of small frames": small[:2*headSize],
		"unread answers":       small,
		"large unread answers": askFor(128 << 10),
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
				time.Sleep(stallGrace / 2)
				f.expectRefusals(limit.ResponseMemory, 0)
				time.Sleep(testNetwork.ReadTimeout * 3 / 4)
				f.expectWithinLedger(0)
				if f.refusals.Counts()[limit.ResponseMemory] == 0 {
					t.Error("no connection was evicted")
				}
				idle.send(askFor(1 << 20))
				idle.expect(1)
				for _, c := range clients {
					c.Close()
				}
				time.Sleep(hangUpDelay)
				if s := f.Stats(); s.HeldBytes != 0 || s.Connections != 1 {
					t.Errorf("%d connections hold %d bytes once the clients have left", s.Connections, s.HeldBytes)
				}
			})
		})
	}
}

func TestHealthyClientsTakeTurnsAndLeaveAJoinAlone(t *testing.T) {
	const each = 512 << 10
	for name, sent := range map[string][]byte{"polls": wideFetch(each), "answers that grow": askFor(each / 2)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				f.connect().send(largeJoin(each))
				time.Sleep(time.Minute)
				began := time.Now()
				var clients sync.WaitGroup
				for range 30 {
					c := f.connect()
					clients.Go(func() {
						for range 2 {
							c.send(sent)
							time.Sleep(stallGrace / 4)
							c.expect(1)
						}
					})
				}
				f.expectWithinLedger(each)
				// The last polls are in nobody's way, and would wait for ever.
				for f.requestStats(kmsg.Fetch).Count+f.requestStats(kmsg.Heartbeat).Count < 60 && time.Since(began) < time.Minute {
					c := f.connect()
					c.send(frame(1, &kmsg.MetadataRequest{Version: 4, Topics: make([]kmsg.MetadataRequestTopic, 4<<20/itemBytes)}))
					c.expect(1)
				}
				clients.Wait()
				f.expectRefusals(limit.ResponseMemory, 0)
				if f.polling.Load() != 1 {
					t.Errorf("%d requests wait, want only the join", f.polling.Load())
				}
			})
		})
	}
}

func TestJoinsAreAnsweredEarlyOnlyBeyondHalfOfAFullLedger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for range 6 {
			f.connect().send(largeJoin(512 << 10))
		}
		time.Sleep(time.Minute)
		if got := f.polling.Load(); got != 6 {
			t.Errorf("%d joins wait while there is room", got)
		}
		c := f.connect()
		c.send(askFor(1 << 20))
		c.expect(1)
		f.expectRefusals(limit.ResponseMemory, 0)
		if got := f.polling.Load(); got != 4 {
			t.Errorf("%d joins wait, want 4", got)
		}
	})
}

func TestASlowReaderHoldsOnlyTheEncodingAndIsNeverEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, steps = 5 << 20, 20
		f := newFixture(t)
		c := f.connect()
		c.send(askFor(size))
		for range steps {
			time.Sleep(stallGrace * 3 / 4)
			if held := f.Stats().HeldBytes; held < testNetwork.ResponseBytes || held > size*3/2 {
				t.Fatalf("an answer of %d bytes holds %d", size, held)
			}
			if _, err := io.CopyN(io.Discard, c, size/steps); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestAnOrdinaryRequestPassesACrowdOfHugeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for range 40 {
			f.connect().send(askFor(1 << 20))
		}
		f.expectWithinLedger(2 << 20)
		c, began := f.connect(), time.Now()
		c.send(askFor(2 * allowance))
		if c.expect(1); time.Since(began) > 2*stallGrace {
			t.Errorf("it waited %v", time.Since(began))
		}
	})
}

func TestAnswersThatGrowLeaveRoomForOrdinaryRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(4 << 20)
		for range 20 {
			h := &holder{ledger: l}
			go func() {
				for range 100 {
					if h.take(t.Context(), 10<<10) != nil {
						return
					}
				}
			}()
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := (&holder{ledger: l}).take(ctx, 256<<10); err != nil {
			t.Errorf("with %d bytes held: %v", l.used.Load(), err)
		}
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
		f.expectWithinLedger(0)
		close(f.replicated)
		for id := range int32(20) {
			c.expect(id)
		}
	})
}

func TestAGuestThatOnlyWritesLetsTheNextAnswerGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLedger(4 << 20)
		guest, next := &holder{ledger: l}, &holder{ledger: l}
		next.charge(3 << 20)
		guest.charge(2 * allowance)
		if err := guest.take(t.Context(), 256<<10); err != nil {
			t.Fatal(err)
		}
		grown := make(chan error, 1)
		go func() { grown <- next.take(t.Context(), 256<<10) }()
		if synctest.Wait(); len(grown) > 0 {
			t.Fatal("two answers grew in the headroom at once")
		}
		guest.built()
		if err := <-grown; err != nil {
			t.Fatal(err)
		}
		if next.give(int(next.bytes.Load())); l.guest != nil {
			t.Error("a holder of nothing is still the guest")
		}
	})
}
