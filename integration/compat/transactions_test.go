package compat

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// A copier is a program that also takes this:
//
//	copy ADDRESSES TOPIC GROUP TARGET
//
// It consumes with read_committed, and prints, as consume does. Whatever it has
// polled goes into two transactions, whose id is the group's. The first copies the
// records to the same partitions of TARGET and commits, with the offsets that follow
// them. The second writes their keys again with the value "aborted", sends offsets
// that are 1000 too high, and aborts.
type copier struct {
	name    string
	program program
	version int // of transactions; under 2 each has an epoch of its own
}

func TestClientsCopyInTransactions(t *testing.T) {
	c := startCluster(t)
	inGo := buildGoClients(t)
	for _, cp := range []copier{
		{"java", harness.CompileJava(t, harness.KafkaVersion, "testdata/WithJava.java"), 2},
		{"java-" + oldKafka, harness.CompileJava(t, oldKafka, "testdata/WithJava.java"), 1},
		{"confluent-kafka", inPython("with_confluent_kafka.py"), 1},
		{"sarama", inGo("sarama"), 1},
		{"sarama-newest-requests", inGo("sarama-newest"), 1},
		{"kafkajs", kafkaJS, 1},
	} {
		runOn(t, c, cp.name, cp.test)
	}
}

// test has one run copy transactions that lie across the tier boundary, and a
// second, with the same ids, resume after it and copy more such.
func (cp copier) test(t *testing.T, c *harness.Cluster) {
	source, target := newWeave(t, c, cp.name), cp.name+"-copy"
	// kafkajs takes note of one aborted transaction a record. Where two overlap it
	// lets aborted records through, from Apache Kafka too.
	source.abortsOverlap = cp.name != "kafkajs"
	c.NewTopic(target, wovenPartitions, harness.SegmentPerBatch())

	var copied []*kgo.Record
	for range 2 {
		records := source.write()
		copied = append(copied, records...)
		m := startMember(t, cp.program(t, "copy", c.Addr, source.topic, cp.name, target), placed)
		expectRead(t, records, m)
		m.leave()
		awaitOffsets(t, &c.Endpoint, cp.name, following(copied))
	}

	awaitStable(t, c, target)
	c.MakeCold(target)
	expectSameRecords(t, readCommitted(&c.Endpoint, target), copied)
	aborted, epochs := 0, map[int16]bool{}
	for _, r := range readRecords(&c.Endpoint, target) {
		if epochs[r.ProducerEpoch] = true; string(r.Value) == "aborted" {
			aborted++
		}
	}
	if aborted != len(copied) {
		t.Errorf("read_uncommitted shows %d aborted records, want %d", aborted, len(copied))
	}
	if perRun := len(epochs) == 2; perRun != (cp.version == 1) || len(epochs) < 2 {
		t.Errorf("two runs under transaction version %d wrote in the epochs %v", cp.version, slices.Sorted(maps.Keys(epochs)))
	}
}

// wovenPartitions is how many partitions a weave has.
const wovenPartitions = 3

// weave writes a topic in transactions that overlap, and of which some abort.
type weave struct {
	t                      *testing.T
	c                      *harness.Cluster
	topic                  string
	random                 *rand.Rand
	commits, aborts, brief *transactor
	sent                   int
	abortsOverlap          bool // every other brief transaction aborts; else all commit
}

// A round of a weave gives each partition 3*wovenSteps records of wovenSize bytes.
const wovenSteps, wovenSize = 8, 1000

func newWeave(t *testing.T, c *harness.Cluster, topic string) *weave {
	halfARound := fmt.Sprint(3 * wovenSteps * wovenSize / 2)
	c.NewTopic(topic, wovenPartitions, harness.SegmentsOf(3), harness.Settings{"local.retention.bytes": halfARound})
	return &weave{
		t: t, c: c, topic: topic, random: rand.New(rand.NewPCG(1, 1)),
		commits: newTransactor(t, c, topic+"-commits"),
		aborts:  newTransactor(t, c, topic+"-aborts"),
		brief:   newTransactor(t, c, topic+"-brief"),
	}
}

// write adds a round and returns its committed records. One transaction that commits
// and one that aborts last the whole round, with brief ones between their records.
// Both end up with their first records in the bucket alone and their last on disk.
func (w *weave) write() (committed []*kgo.Record) {
	w.t.Helper()
	var firstAborted, lastCommitted []*kgo.Record
	for step := range wovenSteps {
		lastCommitted = w.commits.send(w.next()...)
		committed = append(committed, lastCommitted...)
		if aborted := w.aborts.send(w.next()...); step == 0 {
			firstAborted = aborted
		}
		brief, commit := w.brief.send(w.next()...), step%2 == 0 || !w.abortsOverlap
		if w.brief.end(kgo.TransactionEndTry(commit)); commit {
			committed = append(committed, brief...)
		}
	}
	w.commits.end(kgo.TryCommit)
	w.aborts.end(kgo.TryAbort)
	awaitStable(w.t, w.c, w.topic)

	harness.Eventually(w.t, "the tier boundary lies within the long transactions", func() error {
		for p, local := range w.c.Offsets(w.topic, harness.EarliestLocal) {
			if from, to := firstAborted[p].Offset, lastCommitted[p].Offset; local <= from || local > to {
				return fmt.Errorf("in partition %d they overlap from %d to %d, and the disk begins at %d", p, from, to, local)
			}
		}
		return nil
	})
	return committed
}

// next makes a record for each partition.
func (w *weave) next() (records []*kgo.Record) {
	for p := range int32(wovenPartitions) {
		records = append(records, &kgo.Record{Topic: w.topic, Partition: p, Key: fmt.Append(nil, w.sent), Value: harness.Text(w.random, wovenSize)})
		w.sent++
	}
	return records
}

// transactor is a transactional producer of franz-go.
type transactor struct {
	*kgo.Client
	t    *testing.T
	open bool
}

func newTransactor(t *testing.T, c *harness.Cluster, id string, opts ...kgo.Opt) *transactor {
	opts = append(opts, kgo.TransactionalID(id), kgo.TransactionTimeout(transactorTimeout))
	return &transactor{Client: c.Client(opts...), t: t}
}

// transactorTimeout outlasts any test, so that none sees the coordinator abort unasked.
const transactorTimeout = 10 * time.Minute

// send writes records in the open transaction, or in a new one, and returns them.
func (x *transactor) send(records ...*kgo.Record) []*kgo.Record {
	x.t.Helper()
	if !x.open {
		harness.Check(x.t, x.BeginTransaction())
		x.open = true
	}
	harness.Check(x.t, x.ProduceSync(harness.Context(x.t), records...).FirstErr())
	return records
}

func (x *transactor) end(how kgo.TransactionEndTry) {
	x.t.Helper()
	harness.Check(x.t, x.EndTransaction(harness.Context(x.t), how))
	x.open = false
}

// unstable returns how many offsets of a topic are withheld from read_committed.
func unstable(t *testing.T, c *harness.Cluster, topic string) (int64, error) {
	// The end comes first, so a transaction that is counted was open after it was read.
	end := c.Offsets(topic, harness.Latest)
	stable, err := c.Admin().ListCommittedOffsets(harness.Context(t), topic)
	if err != nil {
		return 0, err
	}
	var withheld int64
	for p, offset := range end {
		withheld += max(0, offset-stable[topic][p].Offset)
	}
	return withheld, stable.Error()
}

// awaitStable waits until a topic has no open transaction. Markers are written after
// the producer has its answer.
func awaitStable(t *testing.T, c *harness.Cluster, topic string) {
	t.Helper()
	harness.Eventually(t, topic+" has no open transaction", func() error {
		withheld, err := unstable(t, c, topic)
		if err == nil && withheld > 0 {
			return fmt.Errorf("%d offsets are withheld", withheld)
		}
		return err
	})
}

// readRecords returns a topic's records, without the markers that it may end with.
func readRecords(e *harness.Endpoint, topic string, opts ...kgo.Opt) []*kgo.Record {
	all := e.ReadAll(topic, append(opts, kgo.KeepControlRecords())...)
	return slices.DeleteFunc(all, func(r *kgo.Record) bool { return r.Attrs.IsControl() })
}

func readCommitted(e *harness.Endpoint, topic string) []*kgo.Record {
	return readRecords(e, topic, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

// following returns, for each partition, the offset after the last of some records.
func following(records []*kgo.Record) harness.Offsets {
	next := harness.Offsets{}
	for _, r := range records {
		next[r.Partition] = max(next[r.Partition], r.Offset+1)
	}
	return next
}

// expectSameRecords compares keys and values, in order, partition by partition.
func expectSameRecords(t *testing.T, got, want []*kgo.Record) {
	t.Helper()
	lines := func(records []*kgo.Record) (lines []string) {
		byPartition := func(a, b *kgo.Record) int { return int(a.Partition - b.Partition) }
		for _, r := range slices.SortedStableFunc(slices.Values(records), byPartition) {
			lines = append(lines, fmt.Sprint(r.Partition, "\t", keyAndValue(r)))
		}
		return lines
	}
	expectSameLines(t, lines(got), lines(want))
}

func expectSameLines(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("record %d of %d is %.80q, want %.80q", i, len(got), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("there are %d records, want %d", len(got), len(want))
	}
}
