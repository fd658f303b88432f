package integration

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestALargeSegmentGoesUpInPartsThatOverlap(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		parts := storeproxy.Ops(storeproxy.PutPart)
		held := r.store.Inject(storeproxy.Fault{Hold: true}, parts)
		ledger := r.NewTopic("large", 1)
		r.write(ledger, mebibytes(harness.Size(17, 300)))
		r.roll(ledger)
		r.awaitRequests("parts under way at once", 2, parts, storeproxy.Request.Open)
		r.expectOffset("large", harness.LatestTiered, -1)

		held.Lift()
		r.AwaitUploaded("large")
		r.awaitTidy(ledger)
		local := readFile(t, r.LocalFiles("large", 0, "*.log")[0])
		if object := r.bucket.Get(r.bucket.Segments("large", 0)[0]); !bytes.Equal(object, local) {
			t.Errorf("the object, of %d bytes, differs from the segment, of %d", len(object), len(local))
		}
		sent := int64(0)
		for _, part := range r.store.Requests(parts) {
			sent += part.Size
		}
		if sent != int64(len(local)) {
			t.Errorf("the parts came to %d bytes for a segment of %d", sent, len(local))
		}
	})
}

func TestUploadsRunInParallelAcrossPartitions(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		const partitions = 4
		held := r.store.Inject(storeproxy.Fault{Hold: true}, storePuts, logObjects)
		// Each partition has a backlog that could take every slot.
		ledger := r.NewTopic("parallel", partitions, harness.SegmentPerBatch())
		r.write(ledger, smallSegments(harness.Size(3, 40)))
		r.awaitPartitionsBusy(partitions, storePuts)
		held.Lift()
		r.MakeCold("parallel")
		r.Verify(ledger)
	})
}

func TestAnUploadFollowsARollAndEvictionAnUploadWithoutATick(t *testing.T) {
	onEachStore(t, harness.Settings{"log.retention.check.interval.ms": anHour}, func(t *testing.T, r *storeRig) {
		ledger := r.NewTopic("prompt", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
		r.write(ledger, smallSegments(4))
		r.awaitLocalStart("prompt", 3)
		r.Verify(ledger)
	})
}

func TestNothingIsEvictedBeforeItsManifestIsStored(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		manifests := r.store.Inject(storeproxy.Fault{Hold: true}, storePuts, keysOf("ordered", `0/manifest`))
		ledger := r.NewTopic("ordered", 1, harness.EvictAtOnce())
		r.write(ledger, smallSegments(3))
		r.roll(ledger)
		r.awaitCount("manifests on their way", 1, manifests.Hits)
		objects := r.bucket.TopicKeys("ordered")
		if len(objects) != 2 {
			t.Fatalf("the manifest was sent when the bucket held %q", objects)
		}

		// Meanwhile another topic goes the whole way, and is swept.
		control := r.coldTopic("control", 1, smallSegments(1), nil)
		r.write(control, smallSegments(1))
		r.MakeCold("control")
		r.awaitTidy(control)
		r.expectOffset("ordered", harness.LatestTiered, -1)
		r.expectLocalStart("ordered", 0)

		manifests.Lift()
		r.AwaitCold("ordered")
		if swept := namesLacking(r.bucket.TopicKeys("ordered"), objects); len(swept) > 0 {
			t.Errorf("%q were swept before their commit", swept)
		}
		r.Verify(ledger)
	})
}

var clusterDescriptions = storeproxy.Key(`/cluster/[^/]*\.json$`)

func TestTheClustersDescriptionPrecedesATopicsFirstUpload(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		described := r.NewTopic("described", 1, harness.SegmentPerBatch())
		r.write(described, smallSegments(2))
		r.AwaitUploaded("described")

		held := r.store.Inject(storeproxy.Fault{Hold: true}, storePuts, clusterDescriptions)
		ledger := r.NewTopic("new", 2, harness.SegmentPerBatch())
		r.write(ledger, smallSegments(3))
		r.awaitCount("descriptions on their way", 1, held.Hits)
		r.write(described, smallSegments(3))
		r.AwaitUploaded("described")
		if early := r.store.Requests(storeproxy.Writes(), keysOf("new", "")); len(early) > 0 {
			t.Fatalf("before the description came %v", early)
		}

		held.Lift()
		r.AwaitUploaded("new")
		type topic struct {
			Name       string
			Partitions int
		}
		shown := slices.ContainsFunc(r.bucket.Keys(), func(key string) bool {
			var description struct{ Topics []topic }
			data, _ := r.bucket.TryGet(key) // An old one may just have been deleted.
			return strings.Contains(key, "/cluster/") && json.Unmarshal(data, &description) == nil &&
				slices.Contains(description.Topics, topic{"new", 2})
		})
		if !shown {
			t.Errorf("no description among %q shows the topic", r.bucket.Keys())
		}
	})
}
