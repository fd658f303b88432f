package tier

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/remote"
)

// heirsEpoch is that of the first attempt at generation 1.
const heirsEpoch = 1<<24 + 1

// inherit is the bucket's side of a restore into generation 1, with a log start of at least start.
func (r *rig) inherit(start int64) Pointer {
	r.t.Helper()
	heir, err := Succeed(r.t.Context(), &link{cloud: r.cloud}, clusterID, 1, "token")
	r.must(err)
	l := r.archived()
	l.Start = max(l.Start, start)
	pointers, err := heir.Inherit(r.t.Context(), []ArchivedLog{l}, heirsEpoch)
	r.must(err)
	return pointers[0]
}

// startRestored replaces the broker with one of generation 1, on an empty disk.
func (r *rig) startRestored(start int64, pointer Pointer) {
	r.t.Helper()
	r.kill()
	r.locked(func() {
		r.states[orders] = State{Epoch: heirsEpoch, Start: start}
		r.commit(orders, pointer)
	})
	for r.end() > pointer.End {
		r.batches = r.batches[:len(r.batches)-1]
	}
	r.disk, r.generation = memfs.New(), 1
	r.start()
	settle()
}

// blindly hides generation 1 while the old broker does something, as if it had looked just before.
func (r *rig) blindly(do func()) {
	const key = clusterID + "/generation/1"
	var marker []byte
	r.locked(func() {
		marker = r.objects[key]
		delete(r.objects, key)
	})
	do()
	r.locked(func() { r.objects[key] = marker })
}

func TestLateManifestsOfAnEarlierGenerationCountForNothing(t *testing.T) {
	for _, uploaded := range []int{0, 9} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.fill(uploaded)
			r.makeCold()
			pointer, sequence := r.inherit(0), r.state(orders).Pointer.Sequence
			r.blindly(func() {
				for range 4 {
					r.fill(1)
					r.roll()
					pass(deleteDelay / 10)
				}
			})
			equal(t, "the old cluster's later commits", r.state(orders).Pointer.Sequence-sequence, 4)
			equal(t, "what another restore would take", r.archived().Pointer, pointer)

			r.startRestored(0, pointer)
			r.verify()
			equal(t, "orphans", fmt.Sprint(r.orphans()), "[]")
			r.fill(3)
			r.makeCold()
			r.verify()
			r.must(r.engine.Err())
		})
	}
}

func TestARestoredClusterStillNoticesThatItsEtcdWentBack(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		pointer := r.inherit(0)
		r.startRestored(0, pointer)
		r.kill()
		r.locked(func() {
			r.objects[fmt.Sprintf("%smanifest.%d.%d-0123456789abcdef.json", r.dirs[orders], heirsEpoch+1, r.states[orders].Pointer.Sequence+2)] = []byte("{}")
		})
		r.start()
		settle()
		equal(t, "stopped", errors.Is(r.engine.Err(), remote.ErrRolledBack), true)
	})
}

func TestAnInheritedManifestKeepsAHigherLogStart(t *testing.T) {
	for _, start := range []int64{7, 18} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.fill(9)
			r.makeCold()
			pointer := r.inherit(start)
			equal(t, "the start that another restore would take", r.archived().Start, start)
			r.startRestored(start, pointer)
			r.fill(3)
			r.verify()
			equal(t, "orphans", fmt.Sprint(r.orphans()), "[]")
		})
	}
}

func TestANewReplicaOfARestoredLogNeedsOnlyItsManifest(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		r.makeCold()
		pointer := r.inherit(0)
		r.locked(func() { r.fault = failing("get", ".meta", errors.New("no index is needed yet")) })
		r.startRestored(0, pointer)
		equal(t, "the replica's end", r.log.view().end, pointer.End)
		m := r.log.view().manifest // The sweep has made a commit by now.
		equal(t, "the next manifest's sequence and bytes of snapshot", fmt.Sprint(m.Sequence, len(m.Producers)), "2 0")

		r.locked(func() { r.fault = nil })
		r.fill(3)
		r.makeCold()
		r.verify()
	})
}

func TestASecondRestoreKeepsTheSnapshotThatTheFirstCopied(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		r.makeCold()
		r.inherit(0)
		r.kill()
		for _, key := range r.keys(".meta") {
			r.locked(func() { delete(r.objects, key) })
		}
		l := r.archived()
		equal(t, "damage, and a snapshot", fmt.Sprint(l.Damage != nil, len(l.frontier.Producers) > 0), "true true")
	})
}

func TestAtMostOneOfTwoRestoresGetsAGeneration(t *testing.T) {
	for lag := time.Duration(0); lag < 20*latency; lag += latency / 2 {
		synctest.Test(t, func(t *testing.T) {
			var (
				racing sync.WaitGroup
				errs   [2]error
			)
			bucket := &link{cloud: newCloud(t)}
			for i, token := range []string{"first", "second"} {
				racing.Go(func() {
					time.Sleep(time.Duration(i) * lag)
					_, errs[i] = Succeed(t.Context(), bucket, clusterID, 1, token)
				})
			}
			racing.Wait()
			if !errors.Is(errs[1], ErrContested) || lag > 10*latency && errs[0] != nil {
				t.Fatalf("with %v between them: %v", lag, errs)
			}
			next, err := NewArchiveReader(bucket, clusterID).FreeGeneration(t.Context(), 1, "second")
			equal(t, "the loser's next try", fmt.Sprint(next, err), "2 <nil>")
		})
	}
}

func TestEarlierGenerationsDescriptionsGoOnceThereIsANewOne(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		ctx := t.Context()
		r.must(r.engine.Archive().Describe(ctx, 500, []byte("{}")))
		r.startRestored(0, r.inherit(0))
		archive := r.engine.Archive()
		r.must(archive.PruneDescriptions(ctx, 3))
		old := r.keys("/cluster/")
		equal(t, "descriptions", len(old), 1)

		r.must(archive.Describe(ctx, 3, []byte("{}")))
		newest, err := archive.Described(ctx)
		r.must(errors.Join(err, archive.PruneDescriptions(ctx, newest)))
		equal(t, "the newest", newest, 3)
		left := r.keys("/cluster/")
		equal(t, "only that one is left", len(left) == 1 && !slices.Equal(left, old), true)
	})
}
