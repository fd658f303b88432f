package console

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestViewersShareOneSurveyAndNoneIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = 300 * time.Millisecond
		made := 0
		s := &shared[int]{make: func() int {
			time.Sleep(cost)
			made++
			return made
		}}
		s.get()
		time.Sleep(freshFor + 2*cost - 1)
		var viewers sync.WaitGroup
		for range 100 {
			viewers.Go(func() {
				if got := s.get(); got != 1 {
					t.Errorf("a viewer got survey %d", got)
				}
			})
		}
		viewers.Wait()

		time.Sleep(time.Hour)
		if s.mu.Lock(); s.current != nil || made != 1 {
			t.Errorf("with nobody looking, %d were made, or one is kept", made)
		}
		if s.mu.Unlock(); s.get() != 2 {
			t.Error("the next viewer got an old survey")
		}
	})
}
