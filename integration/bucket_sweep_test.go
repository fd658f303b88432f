package integration

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestTheSweepTakesOrphansAfterTheDelayAndNothingElse(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.coldTopic("swept", 1, smallSegments(3), harness.SegmentPerBatch())
		r.awaitTidy(ledger)
		r.Stop()

		live := r.bucket.Segments("swept", 0)[0]
		dir, epoch := path.Dir(live), regexp.MustCompile(`\.(\d+)-`).FindStringSubmatch(path.Base(live))[1]
		orphans := []string{
			fmt.Sprintf("%020d.%s-0123456789abcdef.log", 1, epoch),
			fmt.Sprintf("%020d.%s-0123456789abcdef.meta", 3, epoch),
			fmt.Sprintf("page.%020d.%s-0123456789abcdef.json", 0, epoch),
		}
		// A later leader's upload, and an operator's file.
		spared := []string{fmt.Sprintf("%020d.1000-0123456789abcdef.log", 3), "notes.txt"}
		for _, name := range slices.Concat(orphans, spared) {
			r.bucket.Put(path.Join(dir, name), []byte("planted"))
		}
		if r.tidy("swept", 0, 3, spared...) == nil || r.tidy("swept", 0, 3, slices.Concat(orphans, spared, []string{"absent"})...) == nil {
			t.Fatal("the check of the bucket misses an orphan, or an absent object")
		}

		const delay = time.Second
		r.Settings["remote.storage.delete.delay.ms"] = strconv.FormatInt(delay.Milliseconds(), 10)
		r.store.Forget()
		started := time.Now()
		r.Start()
		r.awaitTidy(ledger, spared...)
		if first := r.store.Requests(storeDeletes, keysOf("swept", ""))[0]; first.Began.Sub(started) < delay {
			t.Errorf("%v came only %v after the start", first, first.Began.Sub(started))
		}
		r.Verify(ledger)
		if swept := r.Metric("firn_swept_objects_total"); swept == 0 {
			t.Error("the sweep was not counted")
		}
	})
}

func TestADroppedSegmentStaysForTheDelayAndOutlastsItsManifest(t *testing.T) {
	const delay = 500 * time.Millisecond
	onEachStore(t, harness.Settings{"remote.storage.delete.delay.ms": strconv.FormatInt(delay.Milliseconds(), 10)}, func(t *testing.T, r *storeRig) {
		ledger := r.coldTopic("dropped", 1, smallSegments(4), harness.SegmentPerBatch())
		r.awaitTidy(ledger)
		r.store.Forget()
		// A refusal only puts the deletion off.
		r.store.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeDeletes, logObjects, storeproxy.First(1))
		r.raiseLogStart("dropped", 2)
		r.awaitRemoteStart("dropped", 2)
		r.awaitTidy(ledger)

		manifests := keysOf("dropped", `0/manifest`)
		unlisted := r.store.Requests(storePuts, manifests)[0]
		manifest, segments := r.store.Requests(storeDeletes, manifests)[0], r.store.Requests(storeDeletes, logObjects)[0]
		if after := segments.Began.Sub(unlisted.Began); after < delay {
			t.Errorf("%v came only %v after the manifest that dropped it", segments, after)
		}
		if !manifest.Began.Before(segments.Began) {
			t.Errorf("%v did not come before %v", manifest, segments)
		}
	})
}

// awaitEmptied waits until the bucket has none of the keys' partitions' objects
// or unfinished uploads.
func (r *storeRig) awaitEmptied(keys []string) {
	r.t.Helper()
	folder := path.Dir(path.Dir(keys[0]))
	harness.Eventually(r.t, folder+" is empty", func() error {
		for _, key := range slices.Concat(r.bucket.Keys(), r.bucket.Uploads()) {
			if path.Dir(path.Dir(key)) == folder {
				return fmt.Errorf("it holds %s", key)
			}
		}
		return nil
	})
}

func TestDeletingATopicEmptiesItsPartOfTheBucket(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		// The full form has more objects than one listing or one delete takes.
		doomed := r.coldTopic("orders", 2, smallSegments(harness.Size(3, 600)), harness.SegmentPerBatch())
		neighbour := r.coldTopic("orders-2", 1, smallSegments(3), harness.SegmentPerBatch())
		keys := r.bucket.TopicKeys("orders")

		// One upload has reached the store, and the broker has not heard so.
		landed := make(chan struct{})
		r.store.Inject(storeproxy.Fault{After: func(storeproxy.Request) {
			select {
			case <-landed:
			case <-t.Context().Done():
			}
		}}, storePuts, keysOf("orders", `0/.*\.log$`), storeproxy.First(1))
		before := len(r.bucket.Segments("orders", 0))
		r.write(doomed, smallSegments(2))
		r.awaitCount("objects with an unsettled one", before+1, func() int { return len(r.bucket.Segments("orders", 0)) })
		r.DeleteTopic("orders")
		close(landed)

		r.producer = r.Client()
		successor := r.coldTopic("orders", 1, smallSegments(3), harness.SegmentPerBatch())
		r.awaitEmptied(keys)
		for _, ledger := range []*harness.Ledger{neighbour, successor} {
			r.awaitTidy(ledger)
			r.Verify(ledger)
		}
	})
}

func TestADeletedTopicsObjectsWaitForADescriptionAndOutlastAKill(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		r.partlyCold("doomed")
		control := r.NewTopic("control", 1, harness.SegmentPerBatch())
		r.write(control, smallSegments(2))
		r.AwaitUploaded("control")
		keys := r.bucket.Segments("doomed", 0)

		held := r.store.Inject(storeproxy.Fault{Hold: true}, storePuts, clusterDescriptions)
		r.DeleteTopic("doomed")
		harness.Eventually(t, "the topic has left the disk", func() error {
			if files := r.LocalFiles("doomed", 0, "*"); len(files) > 0 {
				return fmt.Errorf("it holds %q", files)
			}
			return nil
		})
		r.awaitCount("descriptions on their way", 1, held.Hits)
		r.write(control, smallSegments(2))
		r.AwaitUploaded("control")
		if gone := namesLacking(r.bucket.Keys(), keys); len(gone) > 0 {
			t.Fatalf("%q went before a description showed the deletion", gone)
		}

		r.Kill()
		held.Lift()
		r.Start()
		r.awaitEmptied(keys)
		r.Verify(control)
	})
}
