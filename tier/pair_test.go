package tier

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/memfs"
)

// simulatePair runs test on a leader and a follower that share a cloud.
func simulatePair(t *testing.T, cfg LogConfig, test func(t *testing.T, leader, follower *rig)) {
	t.Helper()
	simulate(t, cfg, func(t *testing.T, leader *rig) {
		follower := leader.peer()
		defer follower.kill()
		test(t, leader, follower)
	})
}

// peer starts another broker, with an empty disk. The caller must kill it.
func (r *rig) peer() *rig {
	p := &rig{cloud: r.cloud, t: r.t, disk: memfs.New(), cfg: r.cfg, interval: r.interval}
	p.must(p.boot())
	return p
}

// fetch does what a follower and its leader do in one request, and returns the
// tail that it reported, unless that had diverged.
func (r *rig) fetch(leader *rig, maxBytes int) (Tail, error) {
	epoch := r.state(orders).Epoch
	tail, err := r.log.Tail()
	if err != nil {
		return Tail{}, err
	}
	if tail.Epoch >= 0 {
		last, end, err := leader.log.EpochEnd(tail.Epoch)
		if err != nil {
			return Tail{}, err
		}
		if last < tail.Epoch || end < tail.End {
			r.must(r.log.Truncate(epoch, last, end))
			return Tail{}, kerr.KafkaStorageError
		}
	}
	f, err := leader.log.ReadUncommitted(tail.End, maxBytes, true)
	if err != nil {
		return Tail{}, err
	}
	defer f.Records.Release()
	data, err := f.Records.AppendTo(nil)
	r.must(err)
	if err := r.log.Heed(epoch, f.Compaction, f.HighWatermark); err != nil {
		return Tail{}, err
	}
	_, err = r.log.Replicate(epoch, data, f.HighWatermark)
	return tail, err
}

// catchUp follows leader to its end, and takes over what it should hold.
func (r *rig) catchUp(leader *rig) {
	r.t.Helper()
	r.update(false)
	var err error
	for range 3000 {
		var tail Tail
		if tail, err = r.fetch(leader, 1000); err == nil && tail.End == leader.offsets().End {
			r.batches = slices.Clone(leader.batches)
			return
		}
		if err != nil || r.offsets().End == tail.End {
			pass(10 * latency)
		}
	}
	r.t.Fatalf("the follower does not catch up: %v, %+v", err, r.log.Status())
}

// takeOver has r lead in a new epoch, and last follow.
func (r *rig) takeOver(last *rig) {
	r.elect()
	last.update(false)
	synctest.Wait()
}

func (r *rig) tail() Tail {
	r.t.Helper()
	tail, err := r.log.Tail()
	r.must(err)
	return tail
}

func is(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (r *rig) warnedOf(words string) bool { return strings.Contains(r.warnings.String(), words) }
