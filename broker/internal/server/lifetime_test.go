package server

import (
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
)

func TestSilentConnectionsAreClosed(t *testing.T) {
	cases := map[string]struct {
		sent   []byte
		after  time.Duration
		reason string
	}{
		"idle":               {nil, testNetwork.IdleTimeout, "idle"},
		"half a small frame": {produceFrame(1, "ready", nil)[:20], testNetwork.ReadTimeout, "slow"},
		"half a large frame": {produceFrame(1, "ready", make([]byte, 1<<20))[:20], testNetwork.ReadTimeout, "slow"},
		"not reading":        {produceFrame(1, "ready", nil), testNetwork.WriteTimeout, "slow"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				if c := f.connect(); tc.sent != nil {
					c.send(tc.sent)
				}
				time.Sleep(tc.after - time.Second)
				if f.Stats().Connections != 1 {
					t.Fatal("closed early")
				}
				time.Sleep(2 * time.Second)
				if s := f.Stats(); s.Connections != 0 || s.Dropped[tc.reason] != 1 || s.FrameBytes != 0 {
					t.Errorf("%d connections, %d bytes held, dropped %v; want only one dropped as %s",
						s.Connections, s.FrameBytes, s.Dropped, tc.reason)
				}
			})
		})
	}
}

func TestATrickleEarnsARequestNoMoreTime(t *testing.T) {
	for _, size := range []int{4 * headSize, 1 << 20} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			c, whole := f.connect(), produceFrame(1, "ready", make([]byte, size))
			for _, chunk := range [][]byte{whole[:1], whole[1:sizeLen], whole[sizeLen:10], whole[10 : 2*headSize]} {
				c.send(chunk)
				time.Sleep(testNetwork.ReadTimeout/4 + paceCheck)
			}
			f.expectRefusals(limit.ReadTimeout, 1)
		})
	}
}

func TestBusyConnectionOutlivesTheIdleTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFixture(t).connect()
		for id := range int32(5) {
			time.Sleep(testNetwork.IdleTimeout * 2 / 3)
			c.send(produceFrame(id, "ready", nil))
			c.expect(id)
		}
	})
}

func TestLongPollEndsWhenItsClientLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		c.send(fetchFrame(1), metadataFrame(2))
		time.Sleep(2 * testNetwork.IdleTimeout)
		if f.polling.Load() != 1 {
			t.Fatal("the poll ended while its client was there")
		}
		c.Close()
		synctest.Wait()
		if f.polling.Load() != 0 {
			t.Error("the poll outlasts its client")
		}
		time.Sleep(2 * time.Second) // what was sent behind the poll is still carried out
		if open := f.Stats().Connections; open != 0 {
			t.Errorf("%d connections remain", open)
		}
	})
}

// A poll may be left the context and the timer of the one before it.
func TestEarlierPollsNeitherEndALaterOneNorLeaveItUnwatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		for _, millis := range []int32{600, 600, 1500, 1500, 1} {
			c.send(frame(1, &kmsg.FetchRequest{Version: 11, MaxWaitMillis: millis}))
			c.expect(1)
		}
		c.send(fetchFrame(2))
		time.Sleep(2 * hangUpDelay)
		if got := f.requestStats(kmsg.Fetch); got.Count != 5 || got.Failed != 0 {
			t.Errorf("%d polls have ended, and %d of them early", got.Count, got.Failed)
		}
		c.Close()
		if synctest.Wait(); f.polling.Load() != 0 {
			t.Error("the poll outlasts its client")
		}
	})
}

func TestLongPollEndsWhenItsClientLeavesUnseen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		c.send(fetchFrame(1), produceFrame(2, "ready", make([]byte, 2*headSize))) // more than it reads ahead
		time.Sleep(2 * hangUpDelay)
		c.Close()
		time.Sleep(testNetwork.IdleTimeout)
		if open := f.Stats().Connections; open != 0 {
			t.Errorf("%d connections remain", open)
		}
	})
}

func TestRequestsSentDuringALongPollAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFixture(t).connect()
		c.send(frame(1, &kmsg.ListOffsetsRequest{Version: 4}), produceFrame(2, "ready", make([]byte, 4*headSize)))
		c.expect(1)
		c.expect(2)
		c.send(produceFrame(3, "ready", nil))
		c.expect(3)
	})
}

func TestCloseAnswersTheRequestsInHand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		idle, polling, working, waiting := f.connect(), f.connect(), f.connect(), f.connect()
		polling.send(fetchFrame(1))
		working.send(metadataFrame(1), metadataFrame(2))
		waiting.send(produceFrame(1, "pending", nil))
		synctest.Wait()

		began := time.Now()
		go f.Close()
		time.AfterFunc(time.Second, func() { close(f.replicated) })
		idle.expectClosed()
		for _, c := range []*client{polling, working, waiting} {
			c.expect(1)
			c.expectClosed()
		}
		if took := time.Since(began); took != time.Second {
			t.Errorf("Close took %v, want the second that the requests needed", took)
		}
		if got := f.requestStats(kmsg.Metadata); got.Count != 1 || got.Failed != 0 || got.Time != time.Second ||
			got.Within[0.3] != 0 || got.Within[1] != 1 || got.Within[30] != 1 {
			t.Errorf("statistics %+v, want one success in a second", got)
		}
	})
}

func TestCloseGivesUpAfterItsGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.connect().send(produceFrame(1, "pending", nil))
		f.connect().send(produceFrame(1, "ready", nil)) // and never reads the answer
		synctest.Wait()
		began := time.Now()
		f.Close()
		if took := time.Since(began); took != closeGrace {
			t.Errorf("Close took %v, want %v", took, closeGrace)
		}
		if got := f.requestStats(kmsg.Produce); got.Count != 2 || got.Failed != 1 {
			t.Errorf("statistics %+v, want one failure of two", got)
		}
	})
}

func TestListenerIsBoundBeforeItIsServed(t *testing.T) {
	f := newFixture(t, config.Listener{Name: "A", Bind: "127.0.0.1:0"})
	addr := f.Addrs()[0].String()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	c := &client{Conn: conn, t: t}
	c.send(produceFrame(1, "ready", nil))
	f.Serve(f.script)
	c.expect(1)

	_, err = Listen(t.Context(), Config{Listeners: []config.Listener{{Name: "B", Bind: addr}}, Table: f.table})
	if err == nil || !strings.Contains(err.Error(), addr) || !strings.Contains(err.Error(), "listeners") {
		t.Errorf("a taken port gives %v, want the address and the setting named", err)
	}
}
