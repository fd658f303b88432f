package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkThatYieldsHoldsOthersUpByOneInstalment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Limiter
		l.SetRate(10 * instalment)
		began, done := time.Now(), make(chan error)
		go func() { done <- l.Yield(t.Context(), 100*instalment) }()
		time.Sleep(2 * time.Second)
		if err := l.Wait(t.Context(), time.Now(), 1); err != nil || time.Since(began) > 2101*time.Millisecond {
			t.Errorf("the other has its turn after %v, with %v", time.Since(began), err)
		}
		if err := <-done; err != nil || time.Since(began) < 8*time.Second {
			t.Errorf("ten seconds' worth takes %v, with %v", time.Since(began), err)
		}
	})
}
