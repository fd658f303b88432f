package tier

import (
	"math"
	"slices"
	"testing"
	"time"
)

// throttle leaves the upload limit in debt for minutes, and two more segments waiting.
func (r *rig) throttle() (tieredEnd int64) {
	r.t.Helper()
	r.engine.SetRates(1, 0)
	r.fill(4)
	settle()
	tieredEnd = r.offsets().TieredEnd
	r.fill(6)
	settle()
	if s := r.log.Status(); tieredEnd == 0 || s.TieredEnd != tieredEnd || s.Pending.Segments != 2 || s.Err != nil {
		r.t.Fatalf("got %+v, after a tiered end of %d", s, tieredEnd)
	}
	return tieredEnd
}

func TestPartitionsShareTheUploadLimit(t *testing.T) {
	for _, partitions := range []int32{1, 50} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			const seconds = 200
			rate := 100 * int64(partitions)
			var logs []*Log
			for p := range partitions {
				id, state := ID{Topic: "wide", TopicID: [16]byte{2}, Partition: p}, State{Epoch: 1}
				r.locked(func() { r.states[id], r.dirs[id] = state, r.engine.bucket.PartitionDir(id.Topic, id.TopicID, p) })
				l, err := r.engine.OpenLog(id, tiered, state)
				r.must(err)
				state.Leader = true
				l.Update(state)
				l.SetReplicas(1, Replicas{End: Alone})
				logs = append(logs, l)
			}
			r.engine.SetRates(rate, 0)
			for range 300 {
				for _, l := range logs {
					_, err := l.Append(batchAt(nil, 1, 2), time.Now())
					r.must(err)
				}
			}
			pass(seconds * time.Second)

			var sent []int64
			for _, l := range logs {
				sent = append(sent, l.Status().Remote.Bytes)
			}
			stats, round := r.engine.Stats(), maxRoundSegments*tiered.SegmentBytes
			// A first round takes whatever has rolled by then, and two partitions may be one turn apart.
			if over := stats.UploadedBytes - rate*seconds; over < 0 || over > round || slices.Max(sent)-slices.Min(sent) > 2*round {
				t.Errorf("%d bytes over the limit; each sent %v", over, sent)
			}
			if stats.UploadErrors > 0 || (seconds*time.Second-stats.UploadThrottled).Abs() > time.Second {
				t.Errorf("got %+v", stats)
			}
		})
	}
}

func TestLiftingTheUploadLimitEndsTheWait(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.throttle()
		r.engine.SetRates(math.MaxInt64, 0)
		pass(100 * latency)
		equal(t, "pending segments", r.log.Status().Pending.Segments, 0)
		equal(t, "warnings", r.warnings.String(), "")
		r.makeCold()
		r.verify()
	})
}

func TestAChangeOfLeaderOrAStopEndsTheWaitToUpload(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.throttle()
		r.depose()
		r.update(false)
		waited := r.engine.Stats().UploadThrottled
		settle()
		equal(t, "time throttled", r.engine.Stats().UploadThrottled, waited)

		r.elect()
		pass(time.Second)
		began, again := time.Now(), r.engine.Stats().UploadThrottled > waited
		r.stop()
		if !again || time.Since(began) > 0 {
			t.Errorf("waiting again: %v; the stop took %v", again, time.Since(began))
		}
		equal(t, "warnings", r.warnings.String(), "")
	})
}

func TestTheUploadLimitHoldsBackNoDeletion(t *testing.T) {
	for name, drop := range map[string]func(r *rig, tieredEnd int64){
		"expiry": func(r *rig, tieredEnd int64) {
			_, err := r.log.DeleteBefore(r.t.Context(), tieredEnd)
			r.must(err)
		},
		"tiering off": func(r *rig, _ int64) { r.configure(Discard) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, tiered, func(t *testing.T, r *rig) {
				drop(r, r.throttle())
				settle()
				equal(t, "segments in the bucket", len(r.keys(".log")), 0)
				r.verify()
			})
		})
	}
}
