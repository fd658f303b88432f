package integration

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// servesWithoutABucket starts a broker whose log and status must say the words,
// and checks that it serves its hot tier, evicts nothing and keeps trying.
func (r *storeRig) servesWithoutABucket(ledger *harness.Ledger, words ...string) {
	r.t.Helper()
	r.awaitSaid(r.Log, words...)
	r.awaitSaid(r.tierStatus, words...)
	tried := r.Metric("firn_store_requests_total")
	r.write(ledger, smallSegments(3))
	r.Verify(ledger)
	r.awaitMetric(int(tried)+1, "firn_store_requests_total")
	r.expectLocalStart(ledger.Topic, 0)
	if status, _ := r.Get("/readyz"); status != http.StatusOK || r.Metric("firn_bucket_usable") != 0 {
		r.t.Errorf("want a ready broker whose bucket is shown as unusable; /readyz answers %d", status)
	}
	if secret := r.Settings["remote.storage.secret.key"]; strings.Contains(r.Log()+r.tierStatus(), secret) {
		r.t.Error("the broker gave its secret key away")
	}
}

func TestAWrongEndpointOrKeyIsNamedWhileTheHotTierServes(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		r := newStoreRig(t, bucket)
		right := r.Settings
		var ledger *harness.Ledger
		mistakes := []struct{ setting, value, words string }{
			{"remote.storage.endpoint", "http://" + harness.FreeAddr(t), "nothing is listening"},
			{"remote.storage.secret.key", "not-the-secret", "does not belong to the access key"},
			{"remote.storage.access.key", "nobody", "does not know the access key"},
			{"remote.storage.endpoint", strings.Replace(r.store.URL, "http:", "https:", 1), "does not speak TLS"},
		}
		for _, wrong := range harness.Size(mistakes[:2], mistakes) {
			r.Settings = right.With(harness.Settings{wrong.setting: wrong.value})
			r.Start()
			// It is named at start, before any topic needs the bucket.
			r.awaitSaid(r.Log, wrong.words)
			if ledger == nil {
				ledger = r.NewTopic("hot", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
			}
			r.servesWithoutABucket(ledger, wrong.words, wrong.setting)
			r.Stop()
		}

		r.Settings = right
		r.Start()
		r.AwaitEvicted("hot")
		r.Verify(ledger)
	})
}

func TestAMissingBucketIsNamedAndUsedOnceItExists(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		bucket.Name += "-missing"
		r := newStoreRig(t, bucket)
		r.Start()
		ledger := r.NewTopic("hot", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
		r.servesWithoutABucket(ledger, "has no bucket", bucket.Name, "remote.storage.url", "remote.storage.create.bucket")

		operator, err := minio.New(bucket.Server.Addr, &minio.Options{
			Creds: credentials.NewStaticV4(harness.AccessKey, harness.SecretKey, ""), Region: harness.Region,
			Transport: &http.Transport{DisableKeepAlives: true},
		})
		if err == nil {
			err = operator.MakeBucket(harness.Context(t), bucket.Name, minio.MakeBucketOptions{})
		}
		if err != nil {
			t.Fatal(err)
		}
		r.AwaitEvicted("hot")
		r.Verify(ledger)
		// Each of a partition's jobs keeps its error until its own next attempt.
		harness.Eventually(t, "the problem is no longer shown", func() error {
			if status := r.tierStatus(); r.Metric("firn_bucket_usable") != 1 || strings.Contains(status, "has no bucket") {
				return errors.New(status)
			}
			return nil
		})
	})
}

func TestAMissingBucketIsCreatedOnRequest(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		bucket.Name += "-created"
		r := newStoreRig(t, bucket, harness.Settings{"remote.storage.create.bucket": "true"})
		r.Start()
		r.awaitTidy(r.coldTopic("first", 1, smallSegments(1), nil))
	})
}

// copyPrefix copies what a broker wrote in one bucket to a prefix of another.
func copyPrefix(from, to *harness.Bucket, prefix string) {
	for _, key := range from.Keys() {
		to.Put(prefix+strings.TrimPrefix(key, harness.Prefix), from.Get(key))
	}
}

func TestABucketThatLacksTheManifestsIsNamedAsWrongAndNeverWrittenTo(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"empty", "stale copy"} {
		t.Run(kind, func(t *testing.T) {
			onEachStore(t, nil, func(t *testing.T, r *storeRig) { testWrongBucket(t, r, kind == "stale copy") })
		})
	}
}

func testWrongBucket(t *testing.T, r *storeRig, stale bool) {
	right, wrong := r.bucket, r.bucket.Server.NewBucket(t, r.bucket.Driver)
	// A stale copy has all of this topic, and still must not take its uploads.
	copied := r.NewTopic("copied", 1, harness.SegmentPerBatch())
	r.write(copied, smallSegments(3))
	r.roll(copied)
	r.awaitTidy(copied)
	r.coldTopic("doomed", 1, smallSegments(1), nil)
	if stale {
		r.Stop()
		copyPrefix(right, wrong, harness.Prefix)
		r.Start()
	}
	ledger := r.partlyCold("kept")
	r.Stop()

	r.point(wrong)
	r.store.Forget()
	r.Start()
	r.awaitSaid(r.Log, "wrong bucket", "remote.storage.url")
	r.awaitSaid(r.tierStatus, "wrong bucket")

	// Each of these would write to a bucket that was right.
	fresh := r.NewTopic("fresh", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
	for _, l := range []*harness.Ledger{fresh, copied, ledger} {
		r.write(l, smallSegments(3))
	}
	r.DeleteTopic("doomed")
	r.raiseLogStart("copied", 1)
	r.AlterTopic("kept", harness.EvictAtOnce())

	finish := r.beginReading(ledger)
	r.VerifyFrom(ledger, harness.Offsets{0: 3})
	r.Verify(fresh)
	checks := func() int { return len(r.store.Requests(keysOf("kept", `0/manifest`))) }
	r.awaitCount("further looks for the manifest", checks()+harness.Size(1, 5), checks)
	r.expectOffset("kept", harness.Earliest, 0)
	r.expectLocalStart("kept", 3)
	r.expectLocalStart("fresh", 0)
	if writes := r.store.Requests(storeproxy.Writes()); len(writes) > 0 || r.Metric("firn_bucket_usable") != 0 {
		t.Fatalf("the wrong bucket is shown as usable, or got %v", writes)
	}

	if stale { // The operator finishes the copy, and the broker notices.
		copyPrefix(right, wrong, harness.Prefix)
	} else {
		r.Stop()
		r.point(right)
		r.Start()
	}
	finish()
	r.AwaitEvicted("kept")
	r.AwaitEvicted("fresh")
	r.Verify(ledger)
	r.VerifyFrom(copied, harness.Offsets{0: 1})
}

func TestACopiedPrefixAndANewURLMoveTheColdTier(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.partlyCold("moved")
		r.Stop()

		// The bucket, the prefix and the driver all change.
		old, driver := r.bucket, map[string]string{"s3": "minio", "minio": "s3"}[r.bucket.Driver]
		r.point(old.Server.NewBucket(t, driver))
		r.Settings["remote.storage.url"] = driver + "://" + r.bucket.Name + "/new/home"
		copyPrefix(old, r.bucket, "new/home")
		r.store.Forget()
		r.Start()

		r.Verify(ledger)
		r.write(ledger, smallSegments(3))
		r.MakeCold("moved")
		r.raiseLogStart("moved", 2)
		r.awaitRemoteStart("moved", 2)
		r.awaitTidy(ledger)
		checkLogStart(t, r.Broker, ledger, 2)
		if strayed := r.store.Requests(func(req storeproxy.Request) bool { return req.Bucket == old.Name }); len(strayed) > 0 {
			t.Errorf("the old bucket got %v", strayed)
		}
		if strings.Contains(r.Log(), "wrong bucket") {
			t.Errorf("the new bucket was named as wrong:\n%s", r.Log())
		}
	})
}

func TestAHoleInACopiedBucketIsNamedBeforeAnyoneReadsIt(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.partlyCold("copied")
		r.Stop()
		key := r.bucket.Segments("copied", 0)[1]
		overlooked := r.bucket.Get(key)
		r.bucket.Delete(key)
		r.Start()
		r.awaitSaid(r.tierStatus, "lacks objects that hold offsets between 1 and 1")

		r.bucket.Put(key, overlooked)
		harness.Eventually(t, "the problem is no longer shown", func() error {
			if status := r.tierStatus(); strings.Contains(status, "lacks objects") {
				return errors.New(status)
			}
			return nil
		})
		r.Verify(ledger)
	})
}
