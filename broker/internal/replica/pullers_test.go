package replica

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFailoverInterruptsAPullerSeldomAndLeavesNoOrderWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const held, images, gained = 5000, 100, 50
		o := &orders{drafted: map[*Partition]int32{}, pending: map[*Partition]int32{}, size: held}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var takes, taken int
		go func() {
			for ctx.Err() == nil {
				_, ordered, quiet := o.take(ctx)
				takes, taken = takes+1, taken+len(ordered)
				<-quiet.Done()
			}
		}()
		synctest.Wait()
		for image := range images {
			for range gained {
				o.draft(new(Partition), 1)
			}
			o.order(nil, true)
			if synctest.Wait(); image == 0 && taken != gained {
				t.Error("the first orders did not end the long poll at once")
			}
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Duration(o.size) * restPerPartition)
		if synctest.Wait(); takes > 10 || taken != images*gained {
			t.Errorf("%d fetches began, with %d new partitions", takes, taken)
		}
	})
}
