package cache

import (
	"errors"
	"sync"
	"testing"
	"time"
)

// A cache of one block could keep only two a second for readers that never come back.
func TestSeeksThatAreGivenUpDoNotPileUpBeforeAConsumer(t *testing.T) {
	simulate(t, 2*mib, func(t *testing.T, r *rig) {
		const seeks, apart = 300, 100 * time.Millisecond
		sought, consumed := r.evenLog(1, 2*seeks, mib/2), r.evenLog(1, 40, mib/2)
		var consuming sync.WaitGroup
		consuming.Go(func() {
			time.Sleep(seeks / 3 * apart)
			if longest := consumed.consumeAll(); longest > 4*grace {
				t.Errorf("the consumer stood still for %s", longest)
			}
		})
		var most int64
		for i := range int64(seeks) {
			_, _ = sought.read(2*i, mib, true)
			time.Sleep(apart)
			most = max(most, r.cache.claims.Load())
		}
		consuming.Wait()
		if most > int64(4*grace/apart) {
			t.Errorf("%d claims waited at once", most)
		}
	})
}

func TestALongPollKeepsItsBlockHoweverLongThatTakes(t *testing.T) {
	simulate(t, 2*mib, func(t *testing.T, r *rig) {
		r.store.latency = 10 * grace
		var logs []*coldLog
		for range 5 {
			logs = append(logs, r.evenLog(1, 2, mib/2))
		}
		var polling sync.WaitGroup
		for _, l := range logs {
			polling.Go(func() {
				for {
					woken := l.nextWake()
					if _, err := l.read(0, mib, true); !errors.Is(err, ErrPending) {
						return
					}
					<-woken
					time.Sleep(grace / 4) // Meanwhile the next block is after its memory.
				}
			})
		}
		polling.Wait()
		r.wantEachRangeOnce()
	})
}
