package meta_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

// Restored clusters hold these bytes: a change here needs a new FormatVersion.
func TestStoredFormatOfARestore(t *testing.T) {
	s := metatest.Restored(meta.Restore{Brokers: []int32{1, 2}, DescribedGeneration: 1, DescribedRevision: 9, OffsetsTopic: meta.TopicID{3}}, meta.Contents{
		Topics: []meta.RestoredTopic{{ID: meta.TopicID{1}, Name: "a", Config: map[string]string{"retention.ms": "5"}, Partitions: []meta.RestoredPartition{
			{Former: []int32{1, 2}, Pointer: meta.Pointer{Manifest: "m", Sequence: 1, End: 8}, LogStart: 4}, {Former: []int32{2, 1}},
		}}},
		Tombstones: []meta.Tombstone{{ID: meta.TopicID{2}, Name: "gone"}},
		ACLs:       []meta.ACL{allowance("a")},
		Quotas:     map[meta.Entity]meta.Quota{{User: meta.QuotaName{Name: "u"}}: {"a": 1}},
	})
	tr := s.Image.Topic("a").Transition(1)
	tr.Replicas = []int32{7}
	s.Transit(tr)

	const want = `
acls {}
acls/topic/literal/a/User:billing/%2A/read/allow {}
catalog {}
cluster {"version":2,"id":"c","generation":2}
partitions/AQAAAAAAAAAAAAAAAAAAAA/placed/0 {"epoch":33554433,"replicas":[[1,2],[2,1]],"isr":[null,null],"brokers":null,"restored":true}
partitions/AQAAAAAAAAAAAAAAAAAAAA/pointer/0 {"manifest":"m","sequence":1,"end":8,"last_epoch":0,"bytes":0,"newest":0}
partitions/AQAAAAAAAAAAAAAAAAAAAA/start/0 {"offset":4}
partitions/AQAAAAAAAAAAAAAAAAAAAA/state/1 {"replicas":[7],"epoch":33554433,"isr":null,"former":[2,1]}
quotas {}
quotas/u/ {"limits":{"a":1}}
restore {"token":"t","attempt":1,"complete":true,"brokers":[1,2],"described_generation":1,"described_revision":9,"offsets_topic":"AwAAAAAAAAAAAAAAAAAAAA"}
tombstones/AgAAAAAAAAAAAAAAAAAAAA {"name":"gone"}
topics/a {"id":"AQAAAAAAAAAAAAAAAAAAAA","name":"a","partitions":2,"config":{"retention.ms":"5"}}`
	var got strings.Builder
	for _, e := range s.Keys() {
		fmt.Fprintf(&got, "\n%s %s", e.Key, e.Value)
	}
	if got.String() != want {
		t.Errorf("got:%s\nwant:%s", &got, want)
	}
}

func TestARestoreAndANewClusterExcludeEachOther(t *testing.T) {
	stake := meta.Claim{Cluster: meta.Cluster{ID: "c", Generation: 1}, Token: "t", Attempt: 1}.Stake()
	if metatest.New().Commit(stake) {
		t.Error("a restore has claimed the etcd of a cluster")
	}
	s := metatest.Blank()
	if !s.Commit(stake) || !s.Restoring || s.Commit(meta.CreateCluster()) || s.Commit(stake) {
		t.Error("a claimed etcd is open to others")
	}
}

func TestARestoreOfManyPartitionsFitsEtcdsLimits(t *testing.T) {
	topic := meta.RestoredTopic{ID: meta.TopicID{1}, Name: "wide"}
	for i := range 2600 {
		topic.Partitions = append(topic.Partitions, meta.RestoredPartition{Former: []int32{int32(i)}, LogStart: int64(i)})
	}
	s := metatest.Restored(meta.Restore{}, meta.Contents{Topics: []meta.RestoredTopic{topic}})
	for i, p := range s.Image.Topic("wide").Partitions {
		if p.Former[0] != int32(i) || p.LogStart != int64(i) || p.Leader != meta.NoLeader {
			t.Fatalf("partition %d is %+v", i, p)
		}
	}
}
