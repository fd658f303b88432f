package server

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
)

var sharedListener = listener{name: "BOTH", brokers: true}

func brokersFrame(id int32, req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("firn-broker-2")).AppendRequest(nil, req, id)
}

// ping shows that c is served, and makes it the last to have been used.
func (c *client) ping() *client {
	c.t.Helper()
	time.Sleep(time.Millisecond)
	c.send(produceFrame(1, "ready", nil))
	c.expect(1)
	return c
}

func (f *fixture) connectAsBroker() *client {
	f.t.Helper()
	c := f.connectTo(sharedListener)
	c.send(brokersFrame(1, new(kmsg.ApiVersionsRequest)))
	c.expect(1)
	return c
}

func (f *fixture) expectRefusals(by limit.Limit, want int64) {
	f.t.Helper()
	synctest.Wait()
	if got := f.refusals.Counts()[by]; got != want {
		f.t.Errorf("%s has refused %d, want %d", by, got, want)
	}
}

func TestAConnectionOverTheLimitWaitsBrieflyForAPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.Limit(t.Context(), config.Connections{Max: 1, PerIP: 10})
		first := f.connect().ping()
		began := time.Now()
		if f.connect().expectClosed(); time.Since(began) != lobbyWait {
			t.Errorf("it was closed after %v", time.Since(began))
		}
		time.AfterFunc(lobbyWait/2, func() { first.Close() })
		f.connect().ping()
		f.expectRefusals(limit.Connections, 1)
	})
}

func TestBrokersGetInPastAnyNumberOfClients(t *testing.T) {
	for name, limits := range map[string]config.Connections{"in all": {Max: 2, PerIP: 100}, "by address": {Max: 100, PerIP: 2}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.Limit(t.Context(), limits)
			stale, fresh := f.connectTo(sharedListener).ping(), f.connectTo(sharedListener).ping()
			for range 50 { // far more than the lobby holds
				f.connectTo(sharedListener)
			}
			began := time.Now()
			if f.connectAsBroker(); time.Since(began) > 0 {
				t.Errorf("%s: a broker waited %v", name, time.Since(began))
			}
			if fresh.ping(); limits.Max == 2 {
				stale.expectClosed()
			} else {
				stale.ping()
			}
			time.Sleep(2 * lobbyWait)
			if open := f.Stats().Connections; open != int64(min(limits.Max, 3)) || len(f.door.lobby) > 0 {
				t.Errorf("%s: %d connections are open, and %d wait", name, open, len(f.door.lobby))
			}
		})
	}
}

func TestTheStalestConnectionGivesUpItsDescriptor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.door.capacity = 3
		broker, busy, idle := f.connectAsBroker(), f.connect(), f.connect().ping()
		busy.ping()
		began := time.Now()
		if f.connect().ping(); time.Since(began) < leastQuiet-lobbyCheck {
			t.Errorf("a connection was evicted after %v", time.Since(began))
		}
		idle.expectClosed()
		busy.ping()
		broker.ping()
		f.expectRefusals(limit.Descriptors, 1)
	})
}

func TestSilentConnectionsDisplaceEachOtherAndNeverOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.door.capacity = 4
		polling, producing, resting := f.connect(), f.connect(), f.connect().ping()
		polling.send(fetchFrame(1))
		producing.send(produceFrame(1, "pending", nil))
		for range 20 {
			f.connect()
			time.Sleep(leastQuiet / 2)
		}
		time.Sleep(2 * lobbyWait)
		resting.ping().send(fetchFrame(2))
		f.connect().send(fetchFrame(1))
		time.Sleep(2 * leastQuiet)
		f.connect().expectClosed()
		close(f.replicated)
		if producing.expect(1); f.polling.Load() != 3 {
			t.Errorf("%d polls are left of 3", f.polling.Load())
		}
	})
}

func TestABrokersLargeRequestDoesNotWaitForClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.hog()
		c, began := f.connectAsBroker(), time.Now()
		c.send(brokersFrame(2, &kmsg.ListOffsetsRequest{Version: 1, Topics: []kmsg.ListOffsetsRequestTopic{
			{Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, maxSmall)},
		}}))
		if c.expect(2); time.Since(began) != 2*time.Second {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestARequestThatNoBrokerSendsKeepsItsLimits(t *testing.T) {
	for _, req := range []kmsg.Request{
		&kmsg.JoinGroupRequest{Protocols: []kmsg.JoinGroupRequestProtocol{{Metadata: make([]byte, 8<<20)}}},
		&kmsg.MetadataRequest{Version: 4, Topics: make([]kmsg.MetadataRequestTopic, 100_001)},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			c := f.connectAsBroker()
			c.send(brokersFrame(2, req))
			c.expectClosed()
			f.expectRefusals(limit.Shape, 1)
		})
	}
}

func TestABrokersRequestMayBeLargerAndListMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wide := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			Topics: slices.Repeat([]kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: strings.Repeat("x", 30_000)}}, 150),
		}, {
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Partitions: make([]int32, 100_001)}},
		}}}
		f := newFixture(t)
		broker, client := f.connectTo(sharedListener), f.connectTo(sharedListener)
		broker.send(brokersFrame(1, wide))
		broker.expect(1)
		client.send(frame(1, wide))
		client.expectClosed()

		elsewhere := f.connect()
		elsewhere.send(brokersFrame(1, wide))
		elsewhere.expectClosed()
		f.expectRefusals(limit.Shape, 2)
	})
}
