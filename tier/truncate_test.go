package tier

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
)

// stepDown has r follow in a new epoch, which it returns.
func (r *rig) stepDown() int32 {
	r.depose()
	r.update(false)
	return r.state(orders).Epoch
}

func TestATruncationCutsWhereBothLogsLeftTheEpoch(t *testing.T) {
	// Epoch 1 wrote up to 10, and epoch 3 up to 20.
	for _, c := range []struct {
		lastEpoch int32
		end       int64
		want      Tail
	}{
		{3, 14, Tail{End: 14, Epoch: 3}}, {3, 15, Tail{End: 14, Epoch: 3}}, {3, 30, Tail{End: 20, Epoch: 3}},
		{2, 16, Tail{End: 10, Epoch: 1}}, {2, 4, Tail{End: 4, Epoch: 1}}, {1, 12, Tail{End: 10, Epoch: 1}},
		{0, 8, Tail{End: 0, Epoch: -1}}, {-1, 12, Tail{End: 12, Epoch: 3}},
	} {
		cfg := tiered
		cfg.Tiering = Keep
		simulate(t, cfg, func(t *testing.T, r *rig) {
			r.fill(5)
			r.elect()
			r.elect()
			r.fill(5)
			settle()
			r.inject(storeDown)
			r.must(r.log.Truncate(r.stepDown(), c.lastEpoch, c.end))
			r.must(r.log.Settle(context.Background()))
			c.want.Settled, c.want.LocalStart = true, -1
			equal(t, "the tail", r.tail(), c.want)
			r.batches = r.batches[:c.want.End/2]
			r.verify()
		})
	}
}

func TestASpanFailsOnceItsFileIsTruncated(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		r.fill(5)
		r.roll()
		r.fill(5)
		f, err := r.log.ReadUncommitted(4, 1000, true)
		r.must(err)
		defer f.Records.Release()
		// The first cut lies in another segment than the span.
		epoch := r.stepDown()
		for _, end := range []int64{14, 4} {
			r.must(r.log.Truncate(epoch, -1, end))
			synctest.Wait()
		}
		_, err = r.log.Replicate(epoch, slices.Concat(placed(4, epoch), placed(6, epoch), placed(8, epoch)), 0)
		r.must(err)
		_, err = f.Records.AppendTo(nil)
		mentions(t, err, "closed")
	})
}

func TestALogThatIsElectedDuringACutLeadsFromThere(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		sent := func(sequence int32) record.Batch { return batchAt(&record.Producer{ID: 7, Sequence: sequence}, 1, 2) }
		for sequence := range int32(3) {
			r.append(sent(2 * sequence))
		}
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Truncate {
				return errDown
			}
			return nil
		})
		r.must(r.log.Truncate(r.stepDown(), -1, 2))
		r.elect()
		pass(time.Second)
		_, err := r.log.Append(sent(2), time.Now())
		is(t, "an append during the cut", err, kerr.KafkaStorageError)

		r.disk.Intercept(nil)
		settle()
		_, err = r.log.Append(sent(4), time.Now())
		is(t, "a batch whose predecessor was cut", err, kerr.OutOfOrderSequenceNumber)
		r.batches = r.batches[:1]
		a := r.append(sent(2))
		equal(t, "the batch that was cut is written anew", [2]int64{a.Base, r.offsets().End}, [2]int64{2, 4})
		equal(t, "the epoch's start", r.offsets().EpochStart, 2)
		r.verify()
	})
}

func TestACutBelowTheDiskBeginsAgainFromTheBucket(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(6)
		r.makeCold()
		r.fill(2)
		r.must(r.log.Truncate(r.stepDown(), -1, 4))
		settle()
		r.batches = r.batches[:6]
		equal(t, "the end", r.tail().End, 12)
		r.verify()
	})
}
