package integration

import (
	"errors"
	"path"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/firn/firn/integration/internal/harness"
)

// liveATopicsLife has a broker tier a topic, read it cold after a restart, and delete it
// with an upload that was left unfinished. It gives up once the log tells of a denial.
func liveATopicsLife(t *testing.T, b *harness.Broker, bucket *harness.Bucket) (denied bool) {
	t.Helper()
	reaches := func(what string, reached func() bool) bool {
		t.Helper()
		harness.Eventually(t, what, func() error {
			if denied = strings.Contains(b.Log(), "AccessDenied"); denied || reached() {
				return nil
			}
			return errors.New("it has not, and nothing was denied")
		})
		return !denied
	}
	b.Start()
	ledger := b.NewTopic("orders", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
	tiers := func() bool {
		ledger.Produce(t, b.Client(), harness.Load{Batches: 4, Records: 5, Size: 100})
		return reaches("the topic is evicted", func() bool { return len(b.LocalSegments("orders", 0)) == 1 })
	}
	if !tiers() {
		return true
	}
	if b.Restart(); !tiers() {
		return true
	}
	b.Verify(ledger)

	key := path.Dir(bucket.Segments("orders", 0)[0]) + "/unfinished"
	_, err := bucket.Admin().NewMultipartUpload(harness.Context(t), bucket.Name, key, minio.PutObjectOptions{})
	harness.Check(t, err)
	b.DeleteTopic("orders")
	return !reaches("the topic has left the bucket", func() bool { return len(bucket.TopicKeys("orders"))+len(bucket.Uploads()) == 0 })
}

func brokerUnder(t *testing.T, bucket *harness.Bucket, policy harness.Policy) *harness.Broker {
	settings, env := bucket.Under(policy)
	b := harness.NewBroker(t, settings)
	b.Env = env
	return b
}

func TestTheSamplePolicyIsAllThatABrokerNeeds(t *testing.T) {
	t.Parallel()
	for _, driver := range harness.Drivers()[:harness.Size(1, 2)] {
		bucket := harness.SharedMinIO(t).NewBucket(t, driver)
		if liveATopicsLife(t, brokerUnder(t, bucket, harness.SamplePolicy(t)), bucket) {
			t.Errorf("the %s driver was denied something", driver)
		}
	}
}

func TestABrokerNeedsEachActionOfTheSamplePolicy(t *testing.T) {
	t.Parallel()
	harness.OnlyFull(t)
	policy := harness.SamplePolicy(t)
	for _, action := range policy.Actions() {
		t.Run(action, func(t *testing.T) {
			harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
				if !liveATopicsLife(t, brokerUnder(t, bucket, policy.Without(action)), bucket) {
					t.Error("the broker did without it")
				}
			})
		})
	}
}
