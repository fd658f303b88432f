package server

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// hog starts a frame that takes the whole budget, and returns the rest of it.
func (f *fixture) hog() (c *client, rest []byte) {
	whole := produceFrame(1, "ready", make([]byte, testNetwork.MemoryBytes-100))
	c = f.connect()
	c.send(whole[:100])
	synctest.Wait()
	return c, whole[100:]
}

func TestSmallRequestsNeedNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.hog()
		f.hog()
		began := time.Now()
		c := f.connect()
		c.send(produceFrame(1, "ready", make([]byte, 32<<10)))
		c.expect(1)
		if waited := time.Since(began); waited != 0 {
			t.Errorf("a small request waited %v", waited)
		}
		if held := f.Stats().FrameBytes; held == 0 || held > testNetwork.MemoryBytes {
			t.Errorf("frames hold %d bytes of a budget of %d", held, testNetwork.MemoryBytes)
		}
	})
}

func TestHalfSentFramesCannotStarveOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		first, rest := f.hog()
		go func() { // a trickle is no better than silence
			for chunk := range slices.Chunk(rest, 10) {
				if _, err := first.Write(chunk); err != nil {
					return
				}
				time.Sleep(10 * time.Millisecond)
			}
		}()
		for range 5 {
			f.hog()
		}
		began := time.Now()
		c := f.connect()
		c.send(produceFrame(1, "ready", make([]byte, 500<<10)))
		c.expect(1)
		if waited := time.Since(began); waited > 2*paceGrace {
			t.Errorf("a large request waited %v", waited)
		}
		first.expectClosed()
		time.Sleep(time.Second) // until the trickle has noticed
	})
}

func TestFramesThatAreOnlyAnnouncedDoNotStandInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		whole := produceFrame(1, "ready", make([]byte, 4<<20-100))
		for range 100 {
			f.connect().send(whole[:100])
		}
		synctest.Wait()
		began := time.Now()
		c := f.connect()
		c.send(whole)
		c.expect(1)
		if waited := time.Since(began); waited > 2*paceGrace {
			t.Errorf("a request of the same size waited %v", waited)
		}
	})
}

func TestFramesThatWaitForTheBudgetArriveWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.hog()
		c := f.connect()
		c.send(slices.Concat(produceFrame(1, "ready", make([]byte, maxSmall)), produceFrame(2, "ready", make([]byte, windowSize))))
		c.expect(1)
		c.expect(2)
	})
}

func TestSlowSenderIsToleratedWhileItHarmsNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, rest := newFixture(t).hog()
		time.Sleep(testNetwork.ReadTimeout / 2)
		c.send(rest)
		c.expect(1)
	})
}

func TestWaitingRequestsHoldNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.connect().send(produceFrame(1, "pending", make([]byte, 1<<20)))
		poll := append(fetchFrame(1), make([]byte, 1<<20)...)
		poll[1] += 1 << 4 // the size grows by the same MiB
		f.connect().send(poll)
		synctest.Wait()
		if f.produces.Load() != 1 || f.polling.Load() != 1 {
			t.Fatal("the requests are not waiting")
		}
		if held := f.Stats().FrameBytes; held != 0 {
			t.Errorf("they hold %d bytes", held)
		}
	})
}

func TestBudgetForgetsAWaiterThatGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget{limit: 10}
		if err := b.acquire(t.Context(), 25); err != nil {
			t.Fatalf("a frame above the limit does not pass alone: %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if b.acquire(ctx, 1) == nil {
			t.Fatal("a full budget granted more")
		}
		b.release(25)
		if used, waiting := b.load(); used != 0 || waiting != 0 {
			t.Errorf("%d bytes used and %d waiting, want none", used, waiting)
		}
	})
}
