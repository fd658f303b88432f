package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

var threeBatches = harness.Load{Batches: 3, Records: 5, Size: 500}

func TestALostOrOldPartitionDirRestartsAtTheTieredEnd(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		// One idempotent producer writes all that the ledger holds, so its sequence
		// must come back from the bucket too.
		ledger, producer := b.NewTopic("orders", 1), b.Client(kgo.StopProducerOnDataLossDetected())
		dir := b.PartitionDir(ledger.Topic, 0)
		upload := func() {
			ledger.Produce(t, producer, threeBatches)
			b.MakeCold(ledger.Topic)
		}
		// It leaves records that are on the disk alone, and a copy of that disk.
		stopWithTail := func() (restore func()) {
			harness.NewLedger(ledger.Topic, 1).Produce(t, b.Client(), harness.Load{Batches: 1, Records: 100, Size: 10})
			b.Stop()
			return harness.BackUp(t, dir)
		}
		restartsAtTieredEnd := func(after string) {
			t.Helper()
			b.Start()
			if end, want := b.Offsets(ledger.Topic, harness.Latest)[0], ledger.End()[0]; end != want {
				t.Fatalf("after %s the log ends at %d, want %d", after, end, want)
			}
			expectMatches(t, b.Log(), fmt.Sprintf(`restarts at the tiered end.* offset=%d\b`, ledger.End()[0]), 1)
			b.Verify(ledger)
			upload()
		}

		ledger.Produce(t, producer, threeBatches)
		b.Stop()
		restoreShorter := harness.BackUp(t, dir)
		b.Start()
		upload()

		restoreLonger := stopWithTail()
		check(t, os.RemoveAll(dir))
		restartsAtTieredEnd("the loss of the directory")

		// This copy reaches past the tiered end, with other records at the same offsets.
		stopWithTail()
		restoreLonger()
		restartsAtTieredEnd("a copy that has diverged")

		stopWithTail()
		restoreShorter()
		restartsAtTieredEnd("a copy that is behind")

		b.Restart()
		b.Verify(ledger)
	})
}

// harms are ways to spoil a segment's .log file.
var harms = map[string]func(path string, size int64) error{
	"removed": func(path string, _ int64) error { return os.Remove(path) },
	"emptied": func(path string, _ int64) error { return os.Truncate(path, 0) },
	"halved":  func(path string, size int64) error { return os.Truncate(path, size/2) },
	"zeroed":  func(path string, size int64) error { return os.WriteFile(path, make([]byte, size), 0o644) },
}

// spoil gives a broker a topic for each harm, and does it to the second of the
// topic's uploaded segments. It calls pause just before.
func spoil(t *testing.T, b *harness.Broker, pause func()) (ledgers []*harness.Ledger) {
	producer := b.Client()
	for name := range harms {
		ledger := b.NewTopic(name, 1, harness.SegmentPerBatch())
		ledger.Produce(t, producer, harness.Load{Batches: 8, Records: 5, Size: 500})
		b.AwaitUploaded(name)
		ledgers = append(ledgers, ledger)
	}
	pause()
	for name, harm := range harms {
		path := b.LocalFiles(name, 0, "*.log")[1]
		check(t, harm(path, int64(len(readFile(t, path)))))
	}
	return ledgers
}

// expectMended checks that all the records are served, with those that were on
// the disk alone, and that the damage was reported.
func expectMended(t *testing.T, b *harness.Broker, ledgers []*harness.Ledger) {
	for _, ledger := range ledgers {
		b.Verify(ledger)
		expectMatches(t, b.Log(), `damaged segment.*`+regexp.QuoteMeta(b.PartitionDir(ledger.Topic, 0)), 1)
		ledger.Produce(t, b.Client(), threeBatches)
	}
	b.Restart()
	for _, ledger := range ledgers {
		b.Verify(ledger)
	}
}

func TestASegmentFoundDamagedAtTheStartIsServedFromTheBucket(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledgers := spoil(t, b, b.Stop)
		b.Start()
		expectMended(t, b, ledgers)
	})
}

func TestASegmentDamagedUnderARunningBrokerIsServedFromTheBucket(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		expectMended(t, b, spoil(t, b, func() {
			// A file that is still open would outlive its removal.
			harness.Eventually(t, "the idle files are closed", func() error {
				if n := b.Metric("firn_open_files"); n > 0 {
					return fmt.Errorf("%v are open", n)
				}
				return nil
			})
		}))
	})
}

func TestADamagedSegmentIsNamedAndNeverUploaded(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledger := b.NewTopic("orders", 1, harness.SegmentPerBatch(), harness.Settings{"remote.storage.enable": "false"})
		ledger.Produce(t, b.Client(), harness.Load{Batches: 8, Records: 5, Size: 500})
		path := b.LocalFiles(ledger.Topic, 0, "*.log")[1]
		flipBit(t, path)

		b.AlterTopic(ledger.Topic, harness.EvictAtOnce().With(harness.Settings{"remote.storage.enable": "true"}))
		awaitPrinted(t, func() string { return b.CLI("", "tier", "status").Stdout }, filepath.Base(path))
		if tiered := b.Offsets(ledger.Topic, harness.LatestTiered)[0]; tiered >= harness.BaseOffset(path) || !exists(path) {
			t.Fatalf("%s is gone, or the bucket claims it: it is tiered through %d", path, tiered)
		}

		flipBit(t, path)
		b.MakeCold(ledger.Topic)
		b.Verify(ledger)
	})
}

// flipBit spoils the last batch of a file, where only its checksum shows it. A second
// call puts it right.
func flipBit(t *testing.T, path string) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	defer f.Close()
	data := readFile(t, path)
	at := len(data) - 10
	_, err = f.WriteAt([]byte{data[at] ^ 1}, int64(at))
	check(t, err)
}

// readOnAfterErrors audits a ledger with a consumer that asks again for a bad batch.
func readOnAfterErrors(t *testing.T, b *harness.Broker, ledger *harness.Ledger) (finish func()) {
	consumer, audit, end := b.Consumer(ledger.Topic, ledger.Start()), ledger.Audit(ledger.Start()), ledger.End()[0]
	return harness.InBackground(t, "read "+ledger.Topic, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, harness.Patience)
		defer cancel()
		for next := int64(0); next < end; {
			fetches := consumer.PollFetches(ctx)
			if ctx.Err() != nil || errors.Is(fetches.Err(), kerr.OffsetOutOfRange) {
				return fmt.Errorf("at offset %d: %w", next, fetches.Err())
			}
			for r := range fetches.RecordsAll() {
				audit.Observe(r)
				next = r.Offset + 1
			}
		}
		return audit.Err()
	})
}

func TestAConsumerThatStallsOnAFlippedBitIsServedFromTheBucket(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.NewTopic("orders", 1, harness.SegmentPerBatch())
		r.write(ledger, smallSegments(8))
		r.AwaitUploaded(ledger.Topic)
		flipBit(t, r.LocalFiles(ledger.Topic, 0, "*.log")[1])
		readOnAfterErrors(t, r.Broker, ledger)()
		r.awaitMetric(1, "firn_disk_damage_total")
		r.Verify(ledger)
	})
}

func TestTheScrubMendsOrNamesWhatNobodyReads(t *testing.T) {
	t.Parallel()
	r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "s3"), harness.Settings{"log.scrub.interval.ms": "100"})
	r.Start()
	tiered := r.NewTopic("tiered", 1, harness.SegmentPerBatch())
	local := r.NewTopic("local", 1, harness.Settings{"remote.storage.enable": "false"})
	r.write(tiered, smallSegments(8))
	r.write(local, smallSegments(8))
	r.AwaitUploaded(tiered.Topic)
	segments, only := r.LocalFiles(tiered.Topic, 0, "*.log"), r.LocalFiles(local.Topic, 0, "*.log")[0]
	flipBit(t, segments[1])
	flipBit(t, only)

	r.awaitLocalStart(tiered.Topic, harness.BaseOffset(segments[2]))
	r.Verify(tiered)
	r.awaitSaid(r.tierStatus, only+" is damaged at byte")
	r.awaitMetric(1, "firn_partitions_failing")
	r.awaitMetric(2, "firn_disk_damage_total")

	// Verify fails on a bad checksum, so none is served meanwhile.
	finish := r.beginReading(local)
	r.awaitMetric(1, "firn_request_errors_total", `request="Fetch"`)
	flipBit(t, only)
	finish()
	r.awaitNoFault()
}

func (r *storeRig) awaitNoFault() {
	r.t.Helper()
	harness.Eventually(r.t, "no partition is failing", func() error {
		if r.Metric("firn_partitions_failing") > 0 {
			return errors.New(r.tierStatus())
		}
		return nil
	})
}

// Each kind of object has a topic, and all are spoilt at once.
func TestADamagedObjectIsNamedAndItsRecordsWaitUntilItIsPutRight(t *testing.T) {
	harness.OnlyFull(t)
	spoilings := map[string]func(sound, other []byte) []byte{
		"flipped": func(sound, _ []byte) []byte {
			spoilt := slices.Clone(sound)
			spoilt[len(spoilt)/2] ^= 1
			return spoilt
		},
		"cut":      func(sound, _ []byte) []byte { return sound[:len(sound)/2] },
		"absent":   func(_, _ []byte) []byte { return nil },
		"replaced": func(_, other []byte) []byte { return other },
	}
	t.Parallel()
	for how, spoil := range spoilings {
		t.Run(how, func(t *testing.T) {
			onEachStore(t, nil, func(_ *testing.T, r *storeRig) { r.spoilObjects(spoil) })
		})
	}
}

func (r *storeRig) spoilObjects(spoil func(sound, other []byte) []byte) {
	patterns := map[string]string{"log": `\.log$`, "meta": `\.meta$`, "manifest": `/manifest\.`, "page": `/page\.`}
	segments := map[string]int{"log": 3, "meta": 3, "manifest": 3, "page": 220, "sound": 3}
	keysOf := func(topic, pattern string) []string {
		return slices.DeleteFunc(r.bucket.TopicKeys(topic), func(key string) bool { return !regexp.MustCompile(pattern).MatchString(key) })
	}
	ledgers := map[string]*harness.Ledger{}
	for topic, n := range segments {
		ledgers[topic] = r.coldTopic(topic, 1, smallSegments(n), harness.SegmentPerBatch())
	}
	for topic := range ledgers {
		harness.Eventually(r.t, "only the committed manifest is left", func() error {
			if keys := keysOf(topic, patterns["manifest"]); len(keys) > 1 {
				return fmt.Errorf("there are %q", keys)
			}
			return nil
		})
	}
	r.Stop()
	sound := map[string][]byte{}
	for topic, pattern := range patterns {
		key := keysOf(topic, pattern)[0]
		sound[key] = r.bucket.Get(key)
		others := append(keysOf("sound", pattern), keysOf("sound", patterns["manifest"])...) // It has no page.
		if spoilt := spoil(sound[key], r.bucket.Get(others[0])); spoilt == nil {
			r.bucket.Delete(key)
		} else {
			r.bucket.Put(key, spoilt)
		}
	}

	// A consumer fails the test on a wrong record, and on any error that it would not retry.
	r.Start()
	var readers []func()
	for topic := range patterns {
		readers = append(readers, r.beginReading(ledgers[topic], kgo.FetchMaxWait(100*time.Millisecond)))
	}
	r.Verify(ledgers["sound"])
	for key := range sound {
		r.awaitSaid(r.tierStatus, filepath.Base(key))
	}
	r.awaitMetric(len(patterns), "firn_partitions_failing")
	for key, data := range sound {
		r.bucket.Put(key, data)
	}
	for _, finish := range readers {
		finish()
	}
	r.awaitNoFault()
}
