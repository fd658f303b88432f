package tier

import (
	"context"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
)

// exposes checks the exposure against the batches from an offset on, the first of which came then.
func (r *rig) exposes(from int64, since time.Time) {
	r.t.Helper()
	got := r.log.Status().Exposure
	if got.Bytes != r.bytesFrom(from) || !got.Since.Equal(since) {
		r.t.Fatalf("the exposure is %+v, and should be %d bytes since %v", got, r.bytesFrom(from), since)
	}
}

func TestWithoutAnIntervalTheActiveSegmentIsExposed(t *testing.T) {
	simulate(t, unrolled(), func(t *testing.T, r *rig) {
		equal(t, "the exposure of an empty log", r.log.Status().Exposure, Exposure{})
		began := time.Now()
		r.fill(3)
		pass(time.Hour)
		r.exposes(0, began)
		equal(t, "it is overdue", r.log.Status().Exposure.Overdue, false)

		r.roll()
		began = time.Now()
		r.fill(1)
		settle()
		r.exposes(6, began)
		r.configure(Keep)
		equal(t, "the exposure of a log that does not upload", r.log.Status().Exposure, Exposure{})
	})
}

func TestRecordsThatAreUncommittedOrDeletedAreNotExposed(t *testing.T) {
	simulate(t, unrolled(), func(t *testing.T, r *rig) {
		r.replicated(0)
		r.fill(2)
		equal(t, "the exposure", r.log.Status().Exposure, Exposure{})
		r.replicated(2)
		equal(t, "the bytes exposed", r.log.Status().Exposure.Bytes, int64(len(r.batches[0])))

		pass(time.Minute)
		began := time.Now()
		r.append(batchAt(nil, make([]int64, 9)...))
		r.replicated(Alone)
		r.deleteBefore(4)
		settle()
		r.exposes(4, began)
	})
}

func TestTheExposureGrowsThroughAnOutageAndOutlastsItsLeader(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		f := r.peer()
		defer f.kill()
		write := func(records int) {
			times := make([]int64, records)
			times[0] = time.Now().UnixMilli()
			r.append(batchAt(nil, times...))
			f.catchUp(r)
		}
		write(50)
		pass(24 * time.Hour)
		equal(t, "the exposure", r.log.Status().Exposure, Exposure{})

		r.inject(storeDown)
		began := time.Now()
		for i := range 300 {
			write(1 + i%3)
			pass(time.Second)
			r.exposes(50, began)
			equal(t, "it is overdue", r.log.Status().Exposure.Overdue, time.Since(began) > testInterval)
		}
		f.takeOver(r)
		f.exposes(50, began)

		f.stop()
		f.start()
		settle()
		f.exposes(50, began)
		f.inject(nil)
		settle()
		equal(t, "the exposure afterwards", f.log.Status().Exposure, Exposure{})
	})
}

func TestADrainUploadsAtOnceAndWaitsOnlyAsLongAsItIsLet(t *testing.T) {
	simulate(t, unrolled(), func(t *testing.T, r *rig) {
		drain := func() (time.Duration, error) {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			began := time.Now()
			err := r.engine.Drain(ctx)
			return time.Since(began).Round(time.Second), err
		}
		r.fill(1)
		_, err := drain()
		r.must(err)
		equal(t, "the tiered end without an interval", r.offsets().TieredEnd, 0)

		r.uploadEvery(24 * time.Hour)
		r.append(within(7))
		took, err := drain()
		r.must(err)
		equal(t, "the wait", took, 0)
		equal(t, "the tiered end, before the open transaction", r.offsets().TieredEnd, 2)

		r.mark(record.Marker{ProducerID: 7})
		r.inject(failing("put", "", errDown))
		took, err = drain()
		mentions(t, err, "lacks the latest records of 1 of the partitions")
		equal(t, "the wait for a store that refuses", took, 3*time.Second)

		r.inject(storeDown)
		settle()
		took, err = drain()
		is(t, "a drain in an outage", err, errDown)
		equal(t, "the wait in an outage", took, 0)
	})
}
