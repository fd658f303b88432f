package console

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestACrowdOfViewersGetsAThirdOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = 100 * time.Millisecond
		ctx, cancel := context.WithTimeout(t.Context(), 30*cost-1)
		defer cancel()
		drawing, drawn := make(turns, 1), 0
		var viewers sync.WaitGroup
		for range 100 {
			viewers.Go(func() {
				drawing.take(ctx, func() {
					drawn++
					time.Sleep(cost)
				})
			})
		}
		if viewers.Wait(); drawn != 10 {
			t.Errorf("%d answers were drawn in the time of 30", drawn)
		}
	})
}
