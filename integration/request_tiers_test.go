package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// timeline is the timestamps of a partition's records, as distances from recently.
type timeline []int64

// extend writes batches in every codec, whose timestamps rise only on the whole.
func (l *timeline) extend(w *wire, p wirePartition, random *rand.Rand, batches int) {
	for i := range batches {
		var millis []int64
		for range 1 + random.IntN(3) {
			millis = append(millis, int64(len(*l)+random.IntN(12)))
		}
		w.fill(p, draftAfter(millis...).in(i%len(wireCodecs)))
		*l = append(*l, millis...)
	}
}

// check compares every search by time with a scan.
func (l timeline) check(w *wire, when string, p wirePartition, localStart, lastTiered int) {
	w.t.Helper()
	newest := slices.Max(l)
	for at := range newest + 2 {
		want := "-1"
		if i := slices.IndexFunc(l, func(t int64) bool { return t >= at }); i >= 0 {
			want = fmt.Sprintf("%d at %+d", i, l[i])
		}
		w.expect(fmt.Sprintf("%s, time %+d", when, at), w.offsetAt(p, recently+at), want)
	}
	for place, want := range map[int64]string{
		harness.Latest:        strconv.Itoa(len(l)),
		harness.Earliest:      "0",
		harness.Newest:        fmt.Sprintf("%d at %+d", slices.Index(l, newest), newest),
		harness.EarliestLocal: strconv.Itoa(localStart),
		harness.LatestTiered:  strconv.Itoa(lastTiered),
	} {
		w.expect(fmt.Sprintf("%s, timestamp %d", when, place), w.offsetAt(p, place), want)
	}
}

func TestListOffsetsEqualsAScanInEitherTier(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	w, random := dialWire(t, b.Addr), rand.New(rand.NewPCG(5, 6))
	p := w.newTopic(1, "segment.index.bytes=48", "index.interval.bytes=0")
	var l timeline
	l.extend(w, p, random, harness.Size(20, 200))
	b.AwaitUploaded(p.topic)
	l.check(w, "in both tiers", p, 0, int(slices.Max(b.LocalSegments(p.topic, 0)))-1)

	b.MakeCold(p.topic)
	cold := len(l)
	l.check(w, "all cold", p, cold, cold-1)
	for _, version := range w.versions(kmsg.Fetch) {
		got := answerTo[*kmsg.FetchResponse](w, waitingLong(fetchFrom(version, p, 0)))
		if batches := w.decodeBatches(got.Topics[0].Partitions[0].RecordBatches); len(batches) == 0 || batches[0].FirstOffset != 0 {
			t.Errorf("a cold fetch in version %d: %s", version, w.fetchInWords(got))
		}
	}

	b.AlterTopic(p.topic, harness.Settings{"segment.index.bytes": ""})
	w.fill(p, draftAfter(0))
	l = append(l, 0)
	l.check(w, "with the newest record cold", p, cold, cold-1)
	l.extend(w, p, random, 10)
	l.check(w, "with the newest record hot", p, cold, cold-1)
	b.Restart()
	w.redial()
	l.check(w, "after a restart", p, cold, cold-1)
}

// wireUpheavals are what a partition's memory of producers and epochs must outlast.
var wireUpheavals = []struct {
	name string
	run  func(b *harness.Broker, topic string)
}{
	{"a clean restart", func(b *harness.Broker, _ string) { b.Restart() }},
	{"a kill", func(b *harness.Broker, _ string) { b.Kill(); b.Start() }},
	{"eviction and a clean restart", func(b *harness.Broker, topic string) { b.MakeCold(topic); b.Restart() }},
	{"eviction and a kill", func(b *harness.Broker, topic string) { b.MakeCold(topic); b.Kill(); b.Start() }},
}

func TestIdempotentProducersOutlastRestartsAndEviction(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	w := dialWire(t, b.Addr)
	p := w.newTopic(1, "segment.index.bytes=36", "index.interval.bytes=0")
	quiet, busy := w.newProducer(4), w.newProducer(4)
	given := []int64{quiet, busy}
	w.fill(p, draftOf(2).from(quiet, 3, 0))
	var sequence int32 // busy's batch with this sequence is at offset sequence+2
	for _, upheaval := range wireUpheavals {
		for range 7 {
			w.expect("the next batch", w.write(p, draftOf(1).from(busy, 0, sequence)), fmt.Sprint(sequence+2))
			sequence++
		}
		upheaval.run(b, p.topic)
		w.redial()
		after := " after " + upheaval.name
		w.expect("the quiet producer's retry"+after, w.write(p, draftOf(2).from(quiet, 3, 0)), "0")
		w.expect("its old epoch"+after, w.write(p, draftOf(1).from(quiet, 2, 2)), "INVALID_PRODUCER_EPOCH")
		w.expect("a gap"+after, w.write(p, draftOf(1).from(busy, 0, sequence+1)), "OUT_OF_ORDER_SEQUENCE_NUMBER")
		for retried := sequence - 5; retried < sequence; retried++ {
			w.expect("a retry"+after, w.write(p, draftOf(1).from(busy, 0, retried)), fmt.Sprint(retried+2))
		}
		w.expect("the end"+after, w.offsetAt(p, harness.Latest), fmt.Sprint(sequence+2))
		id := w.newProducer(4)
		if slices.Contains(given, id) {
			t.Errorf("producer id %d was given again%s", id, after)
		}
		given = append(given, id)
	}
	if records := b.ReadAll(p.topic); len(records) != int(sequence)+2 {
		t.Errorf("%d records are stored, want %d", len(records), sequence+2)
	}
}

func TestLeaderEpochsRiseAtEachStartAndKeepTheirEnds(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	w := dialWire(t, b.Addr)
	p := w.newTopic(1)
	current := func() int32 {
		return answerTo[*kmsg.MetadataResponse](w, metadataOf(12, p.topic)).Topics[0].Partitions[0].LeaderEpoch
	}
	var epochs []int32 // the i-th holds offsets 2i and 2i+1, at time i
	for _, upheaval := range wireUpheavals {
		n := int64(len(epochs))
		epochs = append(epochs, current())
		w.fill(p, draftAfter(n, n))
		upheaval.run(b, p.topic)
		w.redial()
		now, last, after := current(), epochs[n], " after "+upheaval.name
		if now <= last {
			t.Fatalf("epoch %d follows %d%s", now, last, after)
		}
		for i, epoch := range epochs {
			w.expect("an epoch's end"+after, w.epochEnd(4, p, now, epoch), fmt.Sprintf("epoch %d ends at %d", epoch, 2*i+2))
			w.expect("a record's epoch"+after, w.epochAt(p, recently+int64(i)), fmt.Sprint("epoch ", epoch))
			w.expect("a batch's epoch"+after, fmt.Sprint(w.batchAt(p, int64(2*i)).PartitionLeaderEpoch), fmt.Sprint(epoch))
		}
		w.expect("the empty, current epoch"+after, w.epochEnd(4, p, now, now), fmt.Sprintf("epoch %d ends at %d", now, 2*n+2))
		w.expect("the end's epoch"+after, w.epochAt(p, harness.Latest), fmt.Sprint("epoch ", now))
		w.expect("the start's epoch"+after, w.epochAt(p, harness.Earliest), fmt.Sprint("epoch ", epochs[0]))
		w.expect("a stale client"+after, w.epochEnd(4, p, last, last), "FENCED_LEADER_EPOCH")

		req := fetchFrom(12, p, 3)
		req.Topics[0].Partitions[0].LastFetchedEpoch = epochs[0]
		w.expect("a consumer that diverged"+after, w.fetch(waitingLong(req)), fmt.Sprintf("epoch %d ends at 2", epochs[0]))
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = last
		w.expect("a stale consumer"+after, w.fetch(req), "FENCED_LEADER_EPOCH")
	}

	empty := current()
	b.Restart()
	w.redial()
	w.fill(p, draftOf(1))
	w.expect("an epoch without records", w.epochEnd(4, p, -1, empty), fmt.Sprintf("epoch %d ends at %d", slices.Max(epochs), 2*len(epochs)))
}

func TestAdminChangesOutlastAKill(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	w := dialWire(t, b.Addr)
	p, deleted := w.newTopic(1), w.newTopic(1)
	w.fill(p, draftOf(3))
	w.fill(deleted, draftOf(3))
	w.expect("delete records", w.deleteRecords(2, p, 2), "2")
	w.expect("alter", w.replaceSettings(2, false, p.resource(), "max.message.bytes=500"), "ok")
	w.expect("delete a topic", w.deleteTopics(deletionOf(6, deleted)), "ok")
	_, err := b.Admin().UpdatePartitions(harness.Context(t), 2, p.topic)
	w.must(err)
	b.Kill()
	b.Start()
	w.redial()
	w.expect("the records", w.fetch(fetchFrom(13, p, 2, 0)), "[0] of 2..3; [] of 0..0")
	w.expect("the limit", w.takesLargeBatch(p)(), "MESSAGE_TOO_LARGE")
	w.expect("the deleted topic", w.partitionsOf(deleted.topic)(), "UNKNOWN_TOPIC_OR_PARTITION")
}
