package server

import (
	"slices"
	"testing"
	"testing/synctest"
)

func TestProducesAreAppendedWhileAnEarlierOneWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		c.send(slices.Concat(
			produceFrame(1, "ready", nil), produceFrame(2, "pending", nil), produceFrame(3, "ready", nil),
			metadataFrame(4), produceFrame(5, "ready", nil),
		))
		c.expect(1) // not held back by the one behind it
		synctest.Wait()
		if produces, others := f.produces.Load(), f.others.Load(); produces != 3 || others != 0 {
			t.Fatalf("%d produces and %d others were handled, want 3 and none", produces, others)
		}
		close(f.replicated)
		for id := int32(2); id <= 5; id++ {
			c.expect(id)
		}
	})
}

func TestUnsentAnswersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		var frames [][]byte
		for id := range int32(3 * maxQueued) {
			frames = append(frames, produceFrame(id, "pending", nil))
		}
		c.send(frames...)
		synctest.Wait()
		// One is being awaited, and one waits for room in the queue.
		if got := f.produces.Load(); got != maxQueued+2 {
			t.Fatalf("%d produces were handled, want %d", got, maxQueued+2)
		}
		close(f.replicated)
		for id := range int32(len(frames)) {
			c.expect(id)
		}
	})
}

func TestAnswersBeforeARefusalAreSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		c.send(slices.Concat(produceFrame(1, "pending", nil), produceFrame(2, "refused", nil), produceFrame(3, "ready", nil)))
		synctest.Wait()
		close(f.replicated)
		c.expect(1)
		c.expectClosed()
		if got := f.produces.Load(); got != 2 {
			t.Errorf("%d produces were handled, want none after the refusal", got)
		}
		if got := f.Stats().Dropped["refused"]; got != 1 {
			t.Errorf("%d connections counted as refused, want 1", got)
		}
	})
}

func TestAnswerIsNotHeldBackByTheNextRequest(t *testing.T) {
	next := map[string][]byte{
		"half a size":        produceFrame(2, "ready", nil)[:2],
		"half a small frame": produceFrame(2, "ready", make([]byte, 4<<10))[:100],
		"half a large frame": produceFrame(2, "ready", make([]byte, 1<<20))[:100],
		"a long poll":        fetchFrame(2),
	}
	for name, next := range next {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newFixture(t).connect()
				c.send(slices.Concat(produceFrame(1, "ready", nil), next))
				synctest.Wait()
				if c.calls.writes.Load() != 1 {
					t.Fatal("the server waits without having written its answer")
				}
				c.expect(1)
			})
		})
	}
}
