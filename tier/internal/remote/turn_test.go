package remote

import (
	"context"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// The limit in these tests is one part a second.
const part = maxDeposit

// partedStore takes objects in parts, four at a time, from the moment that it is up.
type partedStore struct {
	store.Store
	up time.Time
}

func (s partedStore) PutPaced(ctx context.Context, _ string, body *io.SectionReader, _ store.Class, pace store.Pace) error {
	time.Sleep(time.Until(s.up))
	var parts errgroup.Group
	parts.SetLimit(4)
	for range body.Size() / part {
		parts.Go(func() error { return pace(ctx, part) })
	}
	return parts.Wait()
}

// idleFence leaves the repeating of rounds to the test.
type idleFence struct{ Fence }

func (idleFence) Again() {}

// sendRounds has partitions, a moment apart, upload a segment each, and returns the second in which each ends.
func sendRounds(t *testing.T, partitions int, bytes int64, outage time.Duration) []int {
	limit, began, ended := new(pace.Limiter), time.Now(), make([]int, partitions)
	limit.SetRate(part)
	b := NewBucket(Config{Store: partedStore{up: began.Add(outage)}, UploadLimit: limit})
	var all sync.WaitGroup
	for i := range ended {
		all.Go(func() {
			w := b.NewWriter("", 0, idleFence{}, nil)
			var round *turn
			var err error
			for round == nil && err == nil {
				round, _, err = w.awaitTurn(t.Context(), []Source{{Segment: segment.Segment{Bytes: bytes}}})
			}
			if err == nil {
				err = round.put(t.Context(), b.cfg.Store, "", io.NewSectionReader(nil, 0, bytes))
				round.end()
			}
			if ended[i] = int(time.Since(began).Round(time.Second).Seconds()); err != nil {
				t.Error(err)
			}
		})
		time.Sleep(time.Millisecond)
	}
	all.Wait()
	return ended
}

func TestLargeSegmentsEndOneAfterAnotherAtTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const parts = 64
		for i, second := range sendRounds(t, 10, parts*part, 0) {
			if want := (i+1)*parts - 1; second < want || second > want+2 {
				t.Errorf("segment %d ended in second %d, want %d", i, second, want)
			}
		}
	})
}

func TestRoundsThatAnOutageHeldUpMakeNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = 1000
		inSecond := map[int]int{}
		for _, second := range sendRounds(t, 100, part, outage*time.Second) {
			inSecond[second]++
		}
		// The first second has the savings too.
		if inSecond[outage] > 3 || len(inSecond) < 95 {
			t.Errorf("parts sent in each second: %v", inSecond)
		}
	})
}
