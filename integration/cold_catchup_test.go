package integration

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

var distantStore = storeproxy.Fault{Delay: 50 * time.Millisecond}

// Aiven 297.
func TestCatchUpOfOnePartitionOverlapsGetsAndNeverPausesAtASegmentEnd(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.coldTopic("behind", 1, mebibytes(harness.Size(8, 400)), segmentsOfMiB(harness.Size(2, 32)))
		r.store.Inject(distantStore, storeGets)
		r.Verify(ledger)
		if most := storeproxy.Overlap(r.store.Requests(storeGets, logObjects)); most < harness.Size(2, 4) {
			t.Errorf("at most %d GETs ran at once", most)
		}

		// A reader that stops short of each segment finds it already asked for.
		r.Restart()
		r.store.Forget()
		reader, offset := r.Client(), int64(0)
		for _, key := range r.bucket.Segments("behind", 0)[1:] {
			last := offset
			for base := harness.BaseOffset(key); offset < base; {
				last, offset = offset, r.fetchOneBatch(reader, "behind", offset)
			}
			// Only a read moves read-ahead on, and the last may have come before the next segment's index.
			harness.Eventually(t, "the next segment is asked for", func() error {
				if len(r.store.Requests(storeGets, storeproxy.Key(regexp.QuoteMeta(key)))) > 0 {
					return nil
				}
				r.fetchOneBatch(reader, "behind", last)
				return fmt.Errorf("there is no GET of %s", key)
			})
		}
	})
}

// fetchOneBatch asks for the batch at offset in a topic's first partition, and
// for nothing ahead of it as a consumer would. It returns the offset after it.
func (r *storeRig) fetchOneBatch(client *kgo.Client, topic string, offset int64) int64 {
	r.t.Helper()
	topics, err := r.Admin().ListTopics(harness.Context(r.t), topic)
	if err != nil {
		r.t.Fatal(err)
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, 1
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxWaitMillis = 1, int32(harness.Patience.Milliseconds())
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(harness.Context(r.t), client.SeedBrokers()[0])
	if err != nil {
		r.t.Fatal(err)
	}
	answer := resp.Topics[0].Partitions[0]
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(answer.RecordBatches); err != nil {
		r.t.Fatalf("the fetch at %d gave error code %d and no batch: %v", offset, answer.ErrorCode, err)
	}
	return batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
}

// Aiven 297.
func TestCatchUpOfManyPartitionsStarvesNone(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		partitions := harness.Size(8, 50)
		ledger := r.coldTopic("wide", partitions, harness.Size(smallSegments(3), mebibytes(12)),
			harness.Size(harness.SegmentPerBatch(), segmentsOfMiB(4)))
		blocks := r.store.Inject(storeproxy.Fault{Hold: true}, storeGets, logObjects)
		r.store.Inject(distantStore, storeGets)
		firstPartition := r.store.Inject(storeproxy.Fault{Hold: true}, storeGets, keysOf("wide", `0/.*\.log$`))

		from, end := ledger.Start(), ledger.End()
		consumer, audit := r.Consumer("wide", from), ledger.Audit(from)
		// No partition waits for another's download before it begins its own.
		r.awaitPartitionsBusy(partitions, storeGets)
		blocks.Lift()

		// Nor does one that is stuck keep the others from their ends.
		others := ledger.Start()
		delete(others, 0)
		read, begun, lastBegan := 0, map[int32]bool{}, 0
		err := harness.Drain(t.Context(), consumer, others, end, func(record *kgo.Record) {
			audit.Observe(record)
			if read++; !begun[record.Partition] {
				begun[record.Partition], lastBegan = true, read
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		// It takes many fetches to tell turns from chance.
		if harness.Full() && lastBegan > read/2 {
			t.Errorf("a partition got its first record as number %d of %d", lastBegan, read)
		}
		firstPartition.Lift()
		if err := harness.Drain(t.Context(), consumer, harness.Offsets{0: 0}, end, audit.Observe); err != nil {
			t.Fatal(err)
		}
		if err := audit.Err(); err != nil {
			t.Error(err)
		}
	})
}

func cacheOfMiB(n int) harness.Settings {
	return harness.Settings{"remote.storage.cache.bytes": strconv.Itoa(n << 20)}
}

// KAFKA-19763.
func TestMemoryStaysFlatUnderMixedHotAndColdFetches(t *testing.T) {
	cache := harness.Size(1, 64) // MiB
	onEachStore(t, cacheOfMiB(cache), func(t *testing.T, r *storeRig) {
		// The ledger leaves the fifth partition empty, as the idle tail.
		r.CreateTopic("mixed", 5, segmentsOfMiB(2*cache), harness.EvictAtOnce())
		ledger := harness.NewLedger("mixed", 4)
		r.write(ledger, mebibytes((10*cache+3)/4))
		r.MakeCold("mixed")
		r.Restart() // What the uploads left on the heap would hide growth.

		from := ledger.Start()
		from[4] = 0
		audit, perSample, read := ledger.Audit(ledger.Start()), int(4*ledger.End()[0]/20), 0
		var resident []float64
		r.Scan("mixed", from, func(record *kgo.Record) {
			audit.Observe(record)
			if read++; read%perSample != 0 {
				return
			}
			resident = append(resident, r.Metric("process_resident_memory_bytes")/(1<<20))
			if held := r.Metric("firn_cache_bytes"); held > float64(cache<<20) {
				t.Errorf("the cache holds %.0f bytes", held)
			}
		}, kgo.FetchMaxWait(20*time.Millisecond))
		if err := audit.Err(); err != nil {
			t.Fatal(err)
		}
		// A quarter of the way in, the cache has been full for a while.
		t.Logf("resident MiB: %.0f", resident)
		for _, mib := range resident[5:] {
			if !harness.Race() && mib > resident[4]+harness.Size(12.0, 32.0) {
				t.Fatalf("memory grew from %.0f to %.0f MiB", resident[4], mib)
			}
		}
	})
}

// Redpanda 18756.
func TestScatteredReadersAllAdvanceThroughATinyCache(t *testing.T) {
	cache := harness.Size(1, 4) // MiB
	onEachStore(t, cacheOfMiB(cache), func(t *testing.T, r *storeRig) {
		const partitions = 4
		readers, data := harness.Size(8, 200), harness.Size(12, 100*cache)
		ledger := r.coldTopic("scattered", partitions, mebibytes(data/partitions), segmentsOfMiB(harness.Size(2, 16)))

		// Each has a stretch of its own, which is longer than a block.
		stretch := ledger.End()[0] / int64(readers/partitions)
		var finishes []func()
		for i := range readers {
			partition, offset := int32(i%partitions), int64(i/partitions)*stretch
			from := harness.Offsets{partition: offset}
			consumer := r.Consumer("scattered", from, kgo.FetchMaxPartitionBytes(512<<10))
			finishes = append(finishes, harness.InBackground(t, fmt.Sprint("read from ", from), func(ctx context.Context) error {
				defer consumer.Close()
				return harness.Drain(ctx, consumer, from, harness.Offsets{partition: offset + stretch}, func(record *kgo.Record) {
					if want := strconv.FormatInt(offset, 10); string(record.Key) != want {
						t.Errorf("partition %d gave record %s in place of %s", partition, record.Key, want)
					}
					offset++
				})
			}))
		}
		for _, finish := range finishes {
			finish()
		}
		t.Logf("downloaded %.0f MiB to read %d", r.Metric("firn_cache_downloaded_bytes_total")/(1<<20), data)
	})
}
