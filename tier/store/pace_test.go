package store

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPacedPutWaitsBeforeEachPartAndNeverStalls(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		for size, requests := range map[int]int64{100: 1, 950: 10} {
			synctest.Test(t, func(t *testing.T) {
				b, _ := openPiped(t, scheme)
				b.partSize = 100
				var calls, paced atomic.Int64
				must(t, b.PutPaced(t.Context(), "a/x", section(noise(size)), Bulk, func(_ context.Context, bytes int64) error {
					calls.Add(1)
					paced.Add(bytes)
					time.Sleep(2 * b.cfg.StallTimeout)
					return nil
				}))
				if calls.Load() != requests || paced.Load() != int64(size) {
					t.Errorf("%d bytes were paced as %d in %d calls", size, paced.Load(), calls.Load())
				}
				wantRange(t, b, "a/x", 0, -1, noise(size))
				wantCount(t, b, opPut, resultStalled, 0)
			})
		}
	})
}

func TestAPutWhosePaceFailsLeavesNothing(t *testing.T) {
	eachService(t, func(t *testing.T, scheme string) {
		b, _ := openFake(t, scheme)
		b.partSize = 100
		for _, size := range []int{50, 950} {
			wantError(t, b.PutPaced(t.Context(), "a/x", section(noise(size)), Bulk, func(_ context.Context, bytes int64) error {
				if bytes < b.partSize {
					return errors.New("called off")
				}
				return nil
			}), "called off")
		}
		wantUnfinished(t, b, "a/", 0)
		if left := list(t, b, "a/"); len(left) > 0 {
			t.Errorf("the bucket holds %v", left)
		}
	})
}
