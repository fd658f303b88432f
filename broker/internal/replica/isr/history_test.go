package isr

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

// Fetches, commits and the leader's view are all delayed at will, while followers
// crash and lose their logs.
func TestWhoeverCouldBeElectedHoldsAllThatIsCommitted(t *testing.T) {
	var joins int
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		l := newLeader(1 + random.IntN(3))
		ends := map[int32]int64{}
		var inFlight []func()
		var images []*meta.Image
		var proposed *meta.ISRChange
		var answered bool

		for step := range 200 {
			id, before := 2+random.Int32N(2), l.etcd.Image
			switch random.IntN(14) {
			case 0, 1:
				l.append(random.Int64N(3))
			case 2, 3, 4:
				ends[id] = max(ends[id], l.log.End-random.Int64N(2))
				by, end := l.process(id), ends[id]
				inFlight = append(inFlight, func() { _ = l.fetch(by, end) })
			case 5, 6, 7:
				if len(inFlight) > 0 {
					i := random.IntN(len(inFlight))
					inFlight[i]()
					inFlight = slices.Delete(inFlight, i, i+1)
				}
			case 8:
				l.wait(time.Duration(random.Int64N(int64(maxLag))))
			case 9:
				if clean := random.IntN(2) == 0; l.etcd.Start(id, clean) != nil && !clean {
					ends[id] = 0
				}
			case 10:
				l.drop(id)
			case 11:
				if len(images) > 0 {
					i := random.IntN(len(images))
					l.see(images[i])
					images = images[i+1:]
				}
			default:
				switch {
				case proposed == nil:
					proposed, answered = l.propose(), false
				case !answered:
					l.commit(proposed)
					joins, answered = joins+len(proposed.Joining), true
				default:
					l.see(l.etcd.Image)
					l.Settle(proposed)
					proposed, images = nil, nil
				}
			}
			if l.etcd.Image != before {
				images = append(images, l.etcd.Image)
			}
			for _, m := range slices.Concat(l.state().ISR, l.state().Electable) {
				if m.ID != 1 && l.etcd.Image.Live(m) && ends[m.ID] < l.log.HighWatermark {
					t.Fatalf("seed %d, step %d: broker %d ends at %d, below the high watermark, %d", seed, step, m.ID, ends[m.ID], l.log.HighWatermark)
				}
			}
		}
	}
	if joins < 100 {
		t.Errorf("only %d followers ever asked to join", joins)
	}
}
