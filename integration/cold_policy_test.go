package integration

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// KAFKA-15047.
func TestAQuietPartitionUploadsAndThenExpires(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		// In the full form local retention alone rolls it, which takes a minute.
		retention := harness.Size(1500*time.Millisecond, 75*time.Second)
		roll := harness.Size(harness.Settings{"segment.ms": "200"}, harness.Settings{"local.retention.ms": "1000"})
		ledger := r.NewTopic("quiet", 1, roll)
		written := time.Now().Truncate(time.Millisecond)
		r.write(ledger, harness.Load{Batches: 1, Records: 10, Size: 100})

		// Only the proxy is watched, so that no produce or fetch wakes the partition.
		r.awaitRequests("uploads", 1, storePuts, logObjects, storeproxy.Request.OK)
		// Set any earlier, it could overtake the upload on a busy machine.
		r.AlterTopic("quiet", harness.Settings{"retention.ms": strconv.FormatInt(retention.Milliseconds(), 10)})
		r.awaitRequests("deletions", 1, storeDeletes, logObjects, storeproxy.Request.OK)
		// Each step comes when it is due: never before, and in the full form not half a minute after.
		expectAge := func(op storeproxy.Op, due time.Duration) {
			t.Helper()
			age := r.store.Requests(storeproxy.Ops(op), logObjects)[0].Began.Sub(written)
			if age < due || harness.Full() && age > due+30*time.Second {
				t.Errorf("the %s of the records came at an age of %v, and was due at %v", op, age, due)
			}
		}
		expectAge(storeproxy.Put, harness.Size(200*time.Millisecond, time.Minute))
		expectAge(storeproxy.Delete, retention)
		r.awaitRemoteStart("quiet", -1)
		r.awaitLocalStart("quiet", 10)
		r.AlterTopic("quiet", harness.Settings{"retention.ms": ""})
		r.write(ledger, smallSegments(1))
		checkLogStart(t, r.Broker, ledger, 10)
	})
}

// Aiven 649.
func TestTieringTurnedOnUploadsAFullTopicThatLostItsIndexes(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.NewTopic("late", 2, segmentsOfMiB(1), harness.Settings{"remote.storage.enable": "false"})
		r.write(ledger, mebibytes(harness.Size(3, 100)))
		r.Stop()
		if keys := r.bucket.TopicKeys("late"); len(keys) > 0 {
			t.Fatalf("an untiered topic uploaded %q", keys)
		}
		for partition := range ledger.End() {
			for _, pattern := range []string{"*.index", "*.timeindex", "*.snapshot"} {
				files := r.LocalFiles("late", partition, pattern)
				if len(files) == 0 {
					t.Fatalf("there is no %s to remove", pattern)
				}
				for _, file := range files {
					if err := os.Remove(file); err != nil {
						t.Fatal(err)
					}
				}
			}
		}

		r.Start()
		r.AlterTopic("late", harness.EvictAtOnce().With(harness.Settings{"remote.storage.enable": "true"}))
		r.AwaitEvicted("late")
		r.write(ledger, smallSegments(1)) // The producer is still known.
		r.MakeCold("late")
		r.awaitTidy(ledger)
		r.Verify(ledger)
		r.expectOffset("late", 0, 0)
	})
}

// partlyCold returns a topic of seven segments of a record each: three in the
// bucket alone, three in both tiers, and the active one.
func (r *storeRig) partlyCold(topic string) *harness.Ledger {
	r.t.Helper()
	ledger := r.NewTopic(topic, 1, harness.SegmentPerBatch())
	r.write(ledger, smallSegments(3))
	r.MakeCold(topic)
	r.write(ledger, smallSegments(4))
	r.AwaitUploaded(topic)
	return ledger
}

func TestCopyDisableStopsUploadsAndKeepsTheBucketsRecords(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.partlyCold("frozen")
		r.AlterTopic("frozen", harness.Settings{"remote.log.copy.disable": "true"})
		r.store.Forget()
		r.write(ledger, smallSegments(4))
		r.Restart()
		r.coldTopic("control", 1, smallSegments(4), harness.SegmentPerBatch())
		if puts := r.store.Requests(storePuts, keysOf("frozen", `.*\.log$`)); len(puts) > 0 {
			t.Fatalf("uploads went on: %v", puts)
		}
		r.expectOffset("frozen", harness.LatestTiered, 5)
		r.expectLocalStart("frozen", 3)
		r.Verify(ledger)

		// What the bucket holds still expires: nine records reach this size.
		r.AlterTopic("frozen", harness.Settings{"retention.bytes": "9500"})
		r.awaitRemoteStart("frozen", 2)

		r.AlterTopic("frozen", harness.Settings{"remote.log.copy.disable": "false"})
		r.MakeCold("frozen")
		r.awaitTidy(ledger)
		checkLogStart(t, r.Broker, ledger, 2)
	})
}

func TestTieringTurnedOffDeletesTheBucketsRecordsOnlyWithConsent(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.partlyCold("off")
		off := []kadm.AlterConfig{{Name: "remote.storage.enable", Value: new("false")}}
		resps, err := r.Admin().AlterTopicConfigs(harness.Context(t), off, "off")
		if err != nil || !errors.Is(resps[0].Err, kerr.InvalidConfig) || !strings.Contains(resps[0].ErrMessage, "remote.log.delete.on.disable") {
			t.Fatalf("turning tiering off without consent gave %v, %+v", err, resps)
		}
		r.Verify(ledger)

		// By the first DELETE of a segment, no client is offered what it held.
		deleting := r.store.Inject(storeproxy.Fault{Hold: true}, storeDeletes, logObjects)
		r.AlterTopic("off", harness.Settings{"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"})
		r.awaitCount("deletions on their way", 1, deleting.Hits)
		r.Kill()
		deleting.Lift()
		r.Start()
		checkLogStart(t, r.Broker, ledger, 3)
		r.write(ledger, smallSegments(2))
		r.awaitRemoteStart("off", -1)
		r.expectOffset("off", harness.LatestTiered, -1)
		r.expectLocalStart("off", 3)

		r.AlterTopic("off", harness.Settings{"remote.storage.enable": "true"})
		r.MakeCold("off")
		r.awaitRemoteStart("off", 3)
		r.awaitTidy(ledger)
		checkLogStart(t, r.Broker, ledger, 3)
	})
}
