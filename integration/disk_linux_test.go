package integration

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	diskBytes    = 64 << 20
	diskReserved = 4 << 20
	// One record of this size makes a batch, and two do not fit in a segment.
	slabBytes = 900 << 10
)

// crampedBroker is a broker whose log directory is on a small file system.
type crampedBroker struct {
	*harness.Broker
	t    *testing.T
	disk harness.Disk
}

func startCramped(t *testing.T, settings ...harness.Settings) crampedBroker {
	t.Helper()
	disk := harness.SmallDisk(t, diskBytes)
	own := harness.Settings{
		"log.dirs":                filepath.Join(disk.Dir, "data"),
		"log.dirs.min.free.bytes": strconv.Itoa(diskReserved),
		"log.dirs.evict.percent":  "90",
		"log.segment.bytes":       "1048576",
	}
	return crampedBroker{harness.StartBroker(t, own.With(settings...)), t, disk}
}

// onSmallDisks runs a test, which may call startCramped, for each S3 driver.
func onSmallDisks(t *testing.T, test func(*testing.T, *harness.Bucket)) {
	t.Parallel()
	harness.Tool(t, "minio")
	harness.InOwnMounts(t, func() { harness.EachDriver(t, test) })
}

// fill produces until the broker refuses with an error that clients retry, and has
// no uploaded segment left to evict. A bucket on the same disk gives space back
// whenever an upload fails, so one refusal is not enough.
func (b crampedBroker) fill(ledger *harness.Ledger, others ...*harness.Ledger) {
	b.t.Helper()
	producer, term := b.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(0)), terminal{t: b.t, Endpoint: &b.Endpoint}
	send := func() error { return ledger.Send(harness.Context(b.t), producer, ledger.Next(0, slabBytes)) }
	harness.Eventually(b.t, "the disk is full", func() error {
		err := send()
		for ; err == nil; err = send() {
			if ledger.End()[0] > diskBytes/slabBytes {
				b.t.Fatal("the broker has taken more than its disk holds")
			}
		}
		if !errors.Is(err, kerr.KafkaStorageError) || !kerr.IsRetriable(err) {
			b.t.Fatalf("produce gave %v, want %v", err, kerr.KafkaStorageError)
		}
		for _, l := range append(others, ledger) {
			if tiered, local := b.Offsets(l.Topic, harness.LatestTiered)[0], b.LocalSegments(l.Topic, 0); local[0] <= tiered {
				return fmt.Errorf("%s is tiered through %d and has segments at %v", l.Topic, tiered, local)
			}
		}
		free, metric, status := b.disk.Free(), b.Metric("firn_disk_full"), term.succeeds("tier status")
		if free > diskReserved+slabBytes+4096 || free < diskReserved/2 || metric != 1 || !strings.Contains(status, "PROBLEM: broker 1 refuses produce") {
			return fmt.Errorf("%d bytes are free, firn_disk_full is %v, and the status is:\n%s", free, metric, status)
		}
		return nil
	})
	if end := b.Offsets(ledger.Topic, harness.Latest)[0]; end != ledger.End()[0] {
		b.t.Errorf("the log ends at %d, and the last acknowledgement at %d", end, ledger.End()[0])
	}
	if status, body := b.Get("/readyz"); status != http.StatusOK {
		b.t.Errorf("/readyz answers %d: %s", status, body)
	}
}

// outwait has a producer with the usual retries refused, calls relieve, and
// requires that the producer goes on without an error.
func (b crampedBroker) outwait(ledger *harness.Ledger, relieve func()) {
	b.t.Helper()
	refusals := func() float64 { return b.Metric("firn_request_errors_total", `request="Produce"`) }
	before, ctx, producer, outcome := refusals(), harness.Context(b.t), b.Client(), make(chan error, 1)
	var refused atomic.Bool
	go func() {
		var err error
		for err == nil && !refused.Load() {
			err = ledger.Send(ctx, producer, ledger.Next(0, slabBytes))
		}
		outcome <- err
	}()
	harness.Eventually(b.t, "the producer has been refused twice", func() error {
		if n := refusals() - before; n < 2 {
			return fmt.Errorf("it has been %v times", n)
		}
		return nil
	})
	refused.Store(true)
	relieve()
	if err := <-outcome; err != nil {
		b.t.Fatalf("produce to %s: %v", ledger.Topic, err)
	}

	ledger.Produce(b.t, producer, harness.Load{Batches: 5, Records: 1, Size: slabBytes})
	b.MakeCold(ledger.Topic)
	b.Verify(ledger)
	if b.Metric("firn_disk_full") != 0 {
		b.t.Error("the metrics still show a full disk")
	}
}

// recoversByDeletion fills the disk with one topic, and deletes it for another's sake.
func (b crampedBroker) recoversByDeletion(hog *harness.Ledger, whileFull func()) {
	kept := b.NewTopic("kept", 1)
	kept.Produce(b.t, b.Client(), harness.Load{Batches: 3, Records: 1, Size: slabBytes})
	b.AwaitUploaded(kept.Topic)

	b.fill(hog, kept)
	whileFull()
	b.Verify(kept)
	b.Verify(hog)
	b.outwait(kept, func() { b.DeleteTopic(hog.Topic) })
}

func TestAFullDiskRefusesProduceUntilATopicIsDeleted(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, bucket *harness.Bucket) {
		b := startCramped(t, bucket.Settings())
		b.recoversByDeletion(b.NewTopic("hog", 1, harness.Settings{"remote.storage.enable": "false"}), func() {
			term := terminal{t: t, Endpoint: &b.Endpoint, stdin: strings.Repeat("x", 1_000_000)}
			term.fails("produce kept --timeout 2s", "line 1 was not acknowledged", "disk may be full")
			// Consumers go on, since the groups' topic may use the reserve.
			var read kadm.Offsets
			read.AddOffset("hog", 0, 1, -1)
			harness.Check(t, b.Admin().CommitAllOffsets(harness.Context(t), "readers", read))
		})
	})
}

func TestAFullDiskThatHoldsTheBucketRefusesProduceUntilATopicIsDeleted(t *testing.T) {
	t.Parallel()
	harness.InOwnMounts(t, func() {
		for name, whileFull := range map[string]func(crampedBroker){
			"running": func(crampedBroker) {},
			"restarted with no byte free": func(b crampedBroker) {
				b.takeTheRest()
				b.Restart()
				b.Kill()
				b.takeTheRest()
				b.Start()
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				b := startCramped(t)
				b.recoversByDeletion(b.NewTopic("hog", 1), func() { whileFull(b) })
			})
		}
	})
}

// takeTheRest uses up the disk, as another program might.
func (b crampedBroker) takeTheRest() {
	ballast, err := os.CreateTemp(b.disk.Dir, "ballast")
	check(b.t, err)
	defer ballast.Close()
	if _, err = ballast.Write(make([]byte, diskBytes/2)); !errors.Is(err, syscall.ENOSPC) {
		b.t.Fatalf("filling the disk gave %v, want %v", err, syscall.ENOSPC)
	}
}

func TestAFullDiskEvictsNothingThatIsNotUploaded(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, bucket *harness.Bucket) {
		store := storeproxy.Start(t, bucket.Server.Addr)
		b := startCramped(t, bucket.Settings(), harness.Settings{"remote.storage.endpoint": store.URL})
		outage := store.Inject(storeproxy.Fault{Hold: true}, storeproxy.Writes())
		ledger := b.NewTopic("orders", 1, harness.EvictAtOnce())
		b.fill(ledger)
		if local := b.LocalSegments(ledger.Topic, 0); local[0] != 0 {
			t.Errorf("nothing is uploaded, and the disk has only the segments at %v", local)
		}
		b.outwait(ledger, outage.Lift)
	})
}

func TestALowDiskEvictsUploadedSegmentsEarlyAndOldestFirst(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, bucket *harness.Bucket) {
		const wantFree = diskBytes / 2
		b := startCramped(t, bucket.Settings(), harness.Settings{"log.dirs.evict.percent": "50"})
		// Uneven turns tell the oldest segment from the largest topic's, or each topic's in turn.
		busy, quiet := b.NewTopic("busy", 1), b.NewTopic("quiet", 1)
		turns, producer := []*harness.Ledger{quiet, busy, busy, busy}, b.Client(kgo.RecordRetries(0))

		var written []string // the segments' files, oldest first
		evicted := 0
		for i := range harness.Size(44, 400) {
			ledger := turns[i%len(turns)]
			ledger.Produce(t, producer, harness.Load{Batches: 1, Records: 1, Size: slabBytes})
			written = append(written, slices.Max(b.LocalFiles(ledger.Topic, 0, "*.log")))
			b.AwaitUploaded(ledger.Topic)
			harness.Eventually(t, "the disk is half free", func() error {
				// The broker rounds a hundredth of the disk down.
				if free := b.disk.Free(); free < wantFree-100 {
					return fmt.Errorf("%d bytes are free", free)
				}
				return nil
			})
			harness.Eventually(t, "only the oldest segments have left the disk", func() error {
				for !exists(written[evicted]) {
					evicted++
				}
				if at := slices.IndexFunc(written[evicted:], func(path string) bool { return !exists(path) }); at >= 0 {
					return fmt.Errorf("%s went before %s", written[evicted+at], written[evicted])
				}
				return nil
			})
			if free := b.disk.Free(); evicted > 0 && free > wantFree+3*slabBytes {
				t.Fatalf("%d segments are evicted, which leaves %d bytes free where %d would do", evicted, free, wantFree)
			}
		}
		b.Verify(busy)
		b.Verify(quiet)
	})
}
