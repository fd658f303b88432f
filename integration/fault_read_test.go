package integration

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// Aiven 479.
func TestADownloadOutlivesTheFetchThatBeganIt(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.coldTopic("slow", 1, mebibytes(harness.Size(4, 64)), segmentsOfMiB(harness.Size(2, 16)))
		r.store.Forget()
		r.store.Inject(storeproxy.Fault{Delay: harness.Size(200*time.Millisecond, 2*time.Second)}, storeGets)

		// Half a second is the default of the Java client and of librdkafka.
		finish := r.beginReading(ledger, kgo.FetchMaxWait(harness.Size(20*time.Millisecond, 500*time.Millisecond)))
		if harness.Full() {
			keys := r.Kcat("", "-C", "-t", "slow", "-o", "0", "-e", "-f", `%k\n`, "-X", "auto.offset.reset=error")
			if got, want := int64(strings.Count(keys, "\n")), ledger.End()[0]; got != want {
				t.Errorf("kcat read %d records of %d", got, want)
			}
		}
		finish()

		downloads := r.store.Requests(storeGets, keysOf("slow", `.*\.(log|meta)$`))
		if len(downloads) == 0 {
			t.Fatal("nothing was downloaded")
		}
		slices.SortFunc(downloads, func(a, b storeproxy.Request) int {
			return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.From, b.From))
		})
		for i, next := range downloads[1:] {
			if last := downloads[i]; last.Key == next.Key && (last.To < 0 || last.To > next.From) {
				t.Errorf("these overlap:\n%v\n%v", last, next)
			}
		}
	})
}

func TestAFailedGetNeverEndsOrResetsAColdConsumer(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		faults := map[string]storeproxy.Fault{
			"denied": {Refuse: storeproxy.AccessDenied},
			"absent": {Refuse: storeproxy.NoSuchKey},
			"broken": {Refuse: storeproxy.InternalError},
			"short":  {ShortBody: true},
			"lost":   {LoseAnswer: true},
		}
		var finishes []func()
		for topic, fault := range faults {
			ledger := r.coldTopic(topic, 1, smallSegments(2), nil)
			// Each object fails more often than one call to the store is retried.
			var rules []*storeproxy.Rule
			for _, object := range []string{`.*\.meta$`, `.*\.log$`} {
				rules = append(rules, r.store.Inject(fault, storeGets, keysOf(topic, object), storeproxy.First(harness.Size(4, 9))))
			}
			finish := r.beginReading(ledger, kgo.FetchMaxWait(50*time.Millisecond))
			finishes = append(finishes, func() {
				if finish(); rules[0].Hits() == 0 || rules[1].Hits() == 0 {
					t.Errorf("%s was read without meeting its fault", topic)
				}
			})
		}
		for _, finish := range finishes {
			finish()
		}
	})
}

func TestADamagedObjectIsNamedAndNeverServed(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.coldTopic("damaged", 1, smallSegments(3), harness.SegmentPerBatch())
		key := r.bucket.Segments("damaged", 0)[1]
		whole := r.bucket.Get(key)
		flipped := slices.Clone(whole)
		flipped[7] ^= 2 // in the base offset, which the batch's own checksum does not cover
		r.bucket.Put(key, flipped)

		finish := r.beginReading(ledger, kgo.FetchMaxWait(50*time.Millisecond))
		r.awaitSaid(r.tierStatus, key[strings.LastIndexByte(key, '/'):])
		r.VerifyFrom(ledger, harness.Offsets{0: 2})

		r.bucket.Put(key, whole)
		finish()
	})
}

// coldRequestHook calls sent when its client first sends a fetch or a lookup.
type coldRequestHook struct{ sent func() }

func (h coldRequestHook) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() || key == kmsg.ListOffsets.Int16() {
		h.sent()
	}
}

// KAFKA-15859.
func TestStalledDownloadsDoNotHoldUpHotRequests(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		waiters, segments := harness.Size(40, 500), harness.Size(10, 250)
		ledger := r.NewTopic("stalled", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
		first := time.Now().UnixMilli() - int64(segments)
		for i := range int64(segments) {
			if err := ledger.Send(harness.Context(t), r.producer, ledger.NextAt(0, 100, time.UnixMilli(first+i))); err != nil {
				t.Fatal(err)
			}
		}
		r.MakeCold("stalled")
		tiered := ledger.End()
		r.store.Forget()
		stall := r.store.Inject(storeproxy.Fault{Hold: true}, storeGets)

		sent := make(chan struct{}, waiters)
		var finishes []func()
		for i := range waiters {
			offset := int64(i / 2 % segments)
			hook := kgo.WithHooks(coldRequestHook{sync.OnceFunc(func() { sent <- struct{}{} })})
			if i%2 == 0 {
				from := harness.Offsets{0: offset}
				consumer := r.Consumer("stalled", from, hook, kgo.FetchMaxWait(time.Minute), kgo.FetchMaxBytes(1))
				finishes = append(finishes, harness.InBackground(t, "a cold fetch", func(ctx context.Context) error {
					defer consumer.Close()
					return harness.Drain(ctx, consumer, from, harness.Offsets{0: offset + 1}, func(*kgo.Record) {})
				}))
			} else {
				admin := kadm.NewClient(r.Client(hook))
				finishes = append(finishes, harness.InBackground(t, "a cold lookup", func(ctx context.Context) error {
					return lookUpPatiently(ctx, admin, "stalled", first+offset, offset)
				}))
			}
		}
		r.awaitCount("cold requests", waiters, func() int { return len(sent) })
		r.awaitCount("stalled downloads", min(segments, 32), stall.Hits)

		// The same partition is written, rolled and read at its tail.
		r.AlterTopic("stalled", harness.Settings{"local.retention.bytes": ""})
		r.write(ledger, smallSegments(harness.Size(10, 100)))
		r.VerifyFrom(ledger, tiered)
		r.expectOffset("stalled", harness.Earliest, 0)
		other := r.NewTopic("other", 1)
		r.write(other, smallSegments(3))
		r.Verify(other)
		r.awaitSaid(r.tierStatus, "stalled")
		r.awaitMetric(waiters, "firn_connections")
		if answered := r.store.Requests(storeGets, keysOf("stalled", `.*\.(log|meta)$`), storeproxy.Request.OK); len(answered) > 0 {
			t.Fatalf("not every download was stalled: %v", answered)
		}

		stall.Lift()
		for _, finish := range finishes {
			finish()
		}
	})
}

// lookUpPatiently asks for a timestamp's offset until the answer is final.
func lookUpPatiently(ctx context.Context, admin *kadm.Client, topic string, timestamp, want int64) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	for {
		listed, err := admin.ListOffsetsAfterMilli(ctx, timestamp, topic)
		got := listed[topic][0]
		if err = cmp.Or(err, got.Err); kerr.IsRetriable(err) {
			continue
		}
		if err != nil || got.Offset != want {
			return fmt.Errorf("got offset %d, want %d (%w)", got.Offset, want, err)
		}
		return nil
	}
}
