package server

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAThrottledClientIsAnsweredAtOnceAndThenNotHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c, began := f.connect(), time.Now()
		c.send(slices.Concat(produceFrame(1, "throttled", nil), produceFrame(2, "ready", nil)))
		c.expect(1)
		if f.connect().ping(); time.Since(began) >= time.Second {
			t.Errorf("its answer, or another client's, took %v", time.Since(began))
		}
		if c.expect(2); time.Since(began) != scriptedPause {
			t.Errorf("the request behind it was answered after %v", time.Since(began))
		}
	})
}

func TestWhatAThrottledClientSentBeforeItLeftIsStillRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.connect()
		c.send(slices.Concat(produceFrame(1, "throttled", nil), produceFrame(2, "silent", nil)))
		c.expect(1)
		c.Close()
		if time.Sleep(scriptedPause + time.Second); f.produces.Load() != 2 {
			t.Errorf("%d of 2 requests were handled", f.produces.Load())
		}
	})
}

func TestAPauseDoesNotHoldUpTheServersClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c, began := f.connect(), time.Now()
		c.send(produceFrame(1, "throttled", nil))
		c.expect(1)
		if f.Close(); time.Since(began) > 0 {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}
