package integration

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// storeRig is a broker that reaches its bucket through a proxy.
type storeRig struct {
	*harness.Broker
	t        *testing.T
	bucket   *harness.Bucket
	store    *storeproxy.Proxy
	producer *kgo.Client
}

// newStoreRig does not start the broker.
func newStoreRig(t *testing.T, bucket *harness.Bucket, settings ...harness.Settings) *storeRig {
	t.Helper()
	r := &storeRig{t: t, store: storeproxy.Start(t, bucket.Server.Addr)}
	r.Broker = harness.NewBroker(t, harness.Settings{"remote.storage.delete.delay.ms": "100"})
	r.point(bucket)
	r.Settings = r.Settings.With(settings...)
	r.producer = r.Client()
	return r
}

// onEachStore runs a test in parallel with others, on a started rig for each driver.
func onEachStore(t *testing.T, settings harness.Settings, test func(*testing.T, *storeRig)) {
	t.Helper()
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		r := newStoreRig(t, bucket, settings)
		r.Start()
		test(t, r)
	})
}

// point gives the broker another bucket of the same server at its next start.
func (r *storeRig) point(bucket *harness.Bucket) {
	r.bucket = bucket
	r.Settings = r.Settings.With(bucket.Settings(), harness.Settings{"remote.storage.endpoint": r.store.URL})
}

// neverStalls leaves a request that the proxy holds open for the whole test.
func neverStalls() harness.Settings {
	return harness.Settings{"remote.storage.stall.timeout.ms": "3600000"}
}

// keysOf matches the requests for a topic's keys that go on as pattern does,
// such as `0/.*\.log$`.
func keysOf(topic, pattern string) storeproxy.Match {
	return storeproxy.Key(`/topics/` + regexp.QuoteMeta(topic) + `-[\w-]{22}/` + pattern)
}

// The requests that most tests tell apart.
var (
	storeGets    = storeproxy.Ops(storeproxy.Get)
	storePuts    = storeproxy.Ops(storeproxy.Put)
	storeDeletes = storeproxy.Ops(storeproxy.Delete)
	logObjects   = storeproxy.Key(`\.log$`)
)

// smallSegments is a load that makes n segments under SegmentPerBatch.
func smallSegments(n int) harness.Load { return harness.Load{Batches: n, Records: 1, Size: 1000} }

// mebibytes is a load of a little more than n MiB.
func mebibytes(n int) harness.Load { return harness.Load{Batches: 4 * n, Records: 16, Size: 16 << 10} }

// segmentsOfMiB returns the settings of a topic that rolls at n MiB.
func segmentsOfMiB(n int) harness.Settings {
	return harness.Settings{"segment.bytes": strconv.Itoa(n << 20)}
}

func (r *storeRig) write(ledger *harness.Ledger, load harness.Load) {
	r.t.Helper()
	ledger.Produce(r.t, r.producer, load)
}

// coldTopic creates a topic whose every record is in the bucket alone.
func (r *storeRig) coldTopic(topic string, partitions int, load harness.Load, settings harness.Settings) *harness.Ledger {
	r.t.Helper()
	ledger := r.NewTopic(topic, partitions, settings, harness.EvictAtOnce())
	r.write(ledger, load)
	r.MakeCold(topic)
	return ledger
}

// roll closes the active segments of a topic that has no segment.ms of its own.
func (r *storeRig) roll(ledger *harness.Ledger) {
	r.t.Helper()
	r.AlterTopic(ledger.Topic, harness.Settings{"segment.ms": "1"})
	harness.Eventually(r.t, ledger.Topic+" has rolled", func() error {
		for partition, end := range ledger.End() {
			if bases := r.LocalSegments(ledger.Topic, partition); len(bases) == 0 || bases[len(bases)-1] != end {
				return fmt.Errorf("partition %d ends at %d and has segments at %v", partition, end, bases)
			}
		}
		return nil
	})
	r.AlterTopic(ledger.Topic, harness.Settings{"segment.ms": ""})
}

// raiseLogStart deletes the records of a topic's first partition below offset.
func (r *storeRig) raiseLogStart(topic string, offset int64) {
	r.t.Helper()
	var below kadm.Offsets
	below.AddOffset(topic, 0, offset, -1)
	resp, err := r.Admin().DeleteRecords(harness.Context(r.t), below)
	if err != nil || resp[topic][0].Err != nil || resp[topic][0].LowWatermark != offset {
		r.t.Fatalf("delete the records of %s below %d: %v, %+v", topic, offset, err, resp)
	}
}

// awaitCount waits until count returns n or more.
func (r *storeRig) awaitCount(what string, n int, count func() int) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("there are %d %s", n, what), func() error {
		if got := count(); got < n {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

func (r *storeRig) awaitMetric(n int, name string, labels ...string) {
	r.t.Helper()
	r.awaitCount(fmt.Sprint("in ", name, labels), n, func() int { return int(r.Metric(name, labels...)) })
}

// awaitRequests waits until the proxy has recorded n that match.
func (r *storeRig) awaitRequests(what string, n int, match ...storeproxy.Match) {
	r.t.Helper()
	r.awaitCount(what, n, func() int { return len(r.store.Requests(match...)) })
}

// awaitPartitionsBusy waits until n partitions each have a request for a .log
// object open at once.
func (r *storeRig) awaitPartitionsBusy(n int, op storeproxy.Match) {
	r.t.Helper()
	r.awaitCount("partitions with a request under way", n, func() int {
		dirs := map[string]bool{}
		for _, req := range r.store.Requests(op, logObjects, storeproxy.Request.Open) {
			dirs[path.Dir(req.Key)] = true
		}
		return len(dirs)
	})
}

// awaitSaid waits until text, such as the broker's log, holds all the words.
func (r *storeRig) awaitSaid(text func() string, words ...string) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("the broker says %q", words), func() error {
		said := text()
		for _, word := range words {
			if !strings.Contains(said, word) {
				return errors.New("it says:\n" + said)
			}
		}
		return nil
	})
}

func (r *storeRig) tierStatus() string { return r.CLI("", "tier", "status").Stdout }

// awaitLocalStart waits until a topic's first partition has no file below offset.
func (r *storeRig) awaitLocalStart(topic string, offset int64) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("the disk holds %s from %d", topic, offset), func() error {
		if bases := r.LocalSegments(topic, 0); len(bases) == 0 || bases[0] != offset {
			return fmt.Errorf("it has segments at %v", bases)
		}
		return nil
	})
}

// expectLocalStart checks by the files and by the broker's word that the disk
// holds a topic's first partition from offset on.
func (r *storeRig) expectLocalStart(topic string, offset int64) {
	r.t.Helper()
	bases, said := r.LocalSegments(topic, 0), r.Offsets(topic, harness.EarliestLocal)[0]
	if len(bases) == 0 || bases[0] != offset || said != offset {
		r.t.Fatalf("the disk holds %s from %d, with segments at %v; want it from %d", topic, said, bases, offset)
	}
}

func (r *storeRig) expectOffset(topic string, place, want int64) {
	r.t.Helper()
	if got := r.Offsets(topic, place)[0]; got != want {
		r.t.Fatalf("ListOffsets(%d) of %s is %d, want %d", place, topic, got, want)
	}
}

// beginReading starts a consumer that audits all that a ledger holds now. The
// function that it returns waits for that, and fails the test on any finding.
func (r *storeRig) beginReading(ledger *harness.Ledger, opts ...kgo.Opt) (finish func()) {
	from, end := ledger.Start(), ledger.End()
	consumer, audit := r.Consumer(ledger.Topic, from, opts...), ledger.Audit(from)
	return harness.InBackground(r.t, "read "+ledger.Topic, func(ctx context.Context) error {
		defer consumer.Close()
		if err := harness.Drain(ctx, consumer, from, end, audit.Observe); err != nil {
			return err
		}
		return audit.Err()
	})
}
