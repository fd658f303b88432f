package restore

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

var (
	offsetsID, ordersID = meta.TopicID{1}, meta.TopicID{2}
	savedAt             = time.UnixMilli(1_800_000_000_000).UTC()
)

// bucketWithOffsets has a group in partition 0 of generation 0's offsets topic.
func bucketWithOffsets(t *testing.T) store.Store {
	bucket, err := store.Open(store.Config{URL: "file://" + t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(bucket.Close)
	var c group.Copier
	for index, offset := range []int64{15, 25, 5, 7, 1} {
		c.Add("billing", group.Offset{Partition: group.Partition{Topic: "orders", Index: int32(index)}, TopicID: ordersID, Offset: offset})
	}
	c.Add("former", group.Offset{Partition: group.Partition{Topic: "orders"}, TopicID: meta.TopicID{3}, Offset: 12})
	copies := map[int32]group.Copy{0: c.Copy(savedAt.UnixMilli())}
	if err := backup.RestoreGroups(t.Context(), tier.OpenGroupObjects(bucket, "c", 0, offsetsID), 0, 1, copies); err != nil {
		t.Fatal(err)
	}
	return bucket
}

// planWithOrders has three partitions that hold offsets 10 to end, and one that never tiered.
func planWithOrders(generation int32, end int64) *Plan {
	tiered := meta.RestoredPartition{LogStart: 10, Pointer: meta.Pointer{End: end}}
	return &Plan{Cluster: meta.Cluster{ID: "c", Generation: generation}, Contents: meta.Contents{Topics: []meta.RestoredTopic{
		{ID: offsetsID, Name: group.Topic, Partitions: make([]meta.RestoredPartition, 2)},
		{ID: ordersID, Name: "orders", Partitions: []meta.RestoredPartition{tiered, tiered, tiered, {}}},
	}}}
}

func restoreOffsets(t *testing.T, bucket store.Store, described int32, plan *Plan, want ...Group) {
	t.Helper()
	groups, err := planGroups(t.Context(), bucket, described, plan)
	if err == nil {
		err = groups.store(t.Context(), 1)
	}
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(groups.Groups, want) || !slices.Equal(groups.Unsaved, []int32{1}) || plan.OffsetsTopic != offsetsID {
		t.Fatalf("got %+v, unsaved %v and topic %s\nwant %+v", groups.Groups, groups.Unsaved, plan.OffsetsTopic, want)
	}
}

func TestOffsetsAreFittedToWhatIsRestoredAndStaySoThroughASecondRestore(t *testing.T) {
	bucket := bucketWithOffsets(t)
	for range 2 { // as after an interruption
		restoreOffsets(t, bucket, 0, planWithOrders(1, 20),
			Group{ID: "billing", Saved: savedAt, Offsets: 4, Dropped: 1, Clamped: []Clamp{{"orders", 1, 25, 20}, {"orders", 2, 5, 10}, {"orders", 3, 7, 0}}},
			Group{ID: "former", Saved: savedAt, Dropped: 1, Clamped: []Clamp{}})
	}
	// Partition 1 has grown past the old offset, with other records. A lower end shows where the group is.
	restoreOffsets(t, bucket, 1, planWithOrders(2, 30), Group{ID: "billing", Saved: savedAt, Offsets: 4, Clamped: []Clamp{}})
	restoreOffsets(t, bucket, 2, planWithOrders(3, 19), Group{ID: "billing", Saved: savedAt, Offsets: 4, Clamped: []Clamp{{"orders", 1, 20, 19}}})
}

func TestWithKeptDisksOffsetsAreLeftForTheCoordinatorsToFit(t *testing.T) {
	plan := planWithOrders(1, 20)
	plan.Kept = []int32{1}
	restoreOffsets(t, bucketWithOffsets(t), 0, plan,
		Group{ID: "billing", Saved: savedAt, Offsets: 5, Clamped: []Clamp{}}, Group{ID: "former", Saved: savedAt, Offsets: 1, Clamped: []Clamp{}})
}
