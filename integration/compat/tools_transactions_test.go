package compat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

func TestKafkaToolsShowAndEndTransactions(t *testing.T) {
	// Only with the check off can a transaction be left hanging.
	c := startCluster(t, harness.Settings{"transaction.partition.verification.enable": "false"})
	runOn(t, c, "features", func(t *testing.T, c *harness.Cluster) {
		harness.ExpectMatches(t, c.KafkaTool("FeatureCommand", "describe"),
			`Feature: transaction\.version\s+SupportedMinVersion: \d\s+SupportedMaxVersion: 2\s+FinalizedVersionLevel: 2\s`, 1)
	})
	runOn(t, c, "describe", testDescribeTransactions)
	runOn(t, c, "hanging", testHangingTransaction)
	runOn(t, c, "force-terminate", testForceTerminate)
	runOn(t, c, "dump-log", testDumpTransactions)
}

// openTransaction is a producer, named as its topic of one partition is, that has
// committed offsets 0 to 2, in the bucket by now, and has a transaction open at 4 to 6.
type openTransaction struct {
	*transactor
	c         *harness.Cluster
	name      string
	id        int64
	epoch     int16
	committed []*kgo.Record
}

func newOpenTransaction(t *testing.T, c *harness.Cluster, opts ...kgo.Opt) *openTransaction {
	o := &openTransaction{transactor: newTransactor(t, c, subject(t), opts...), c: c, name: subject(t)}
	c.NewTopic(o.name, 1, harness.SegmentPerBatch())
	o.committed = o.sendThree(o.name, "committed")
	o.end(kgo.TryCommit)
	awaitStable(t, c, o.name)
	c.MakeCold(o.name)
	last := o.sendThree(o.name, "open")[2]
	o.id, o.epoch = last.ProducerID, last.ProducerEpoch
	return o
}

// sendThree writes three batches of one record to partition 0.
func (x *transactor) sendThree(topic, value string) (records []*kgo.Record) {
	x.t.Helper()
	for i := range 3 {
		records = append(records, x.send(&kgo.Record{Topic: topic, Key: fmt.Append(nil, i), Value: []byte(value)})...)
	}
	return records
}

// tool runs kafka-transactions, and returns the rows of its table with single spaces
// between the columns.
func (o *openTransaction) tool(args ...string) (rows []string) {
	o.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(o.c.KafkaTool("TransactionsCommand", args...))) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	return rows[min(1, len(rows)):]
}

// expectRow checks that the tool prints one row, which matches a pattern.
func (o *openTransaction) expectRow(pattern string, args ...string) {
	o.t.Helper()
	if rows := o.tool(args...); len(rows) != 1 || !regexp.MustCompile("^"+pattern+"$").MatchString(rows[0]) {
		o.t.Errorf("%v prints %q, want one row of %q", args, rows, pattern)
	}
}

func (o *openTransaction) expectNoRow(args ...string) {
	o.t.Helper()
	if rows := o.tool(args...); len(rows) > 0 {
		o.t.Errorf("%v prints %q, want no row", args, rows)
	}
}

// expectAborted checks that the transaction no longer holds back consumers or uploads,
// and that its records are hidden.
func (o *openTransaction) expectAborted() {
	o.t.Helper()
	awaitStable(o.t, o.c, o.name)
	expectSameRecords(o.t, readCommitted(&o.c.Endpoint, o.name), o.committed)
	o.c.MakeCold(o.name)
	expectSameRecords(o.t, readCommitted(&o.c.Endpoint, o.name), o.committed)
}

func testDescribeTransactions(t *testing.T, c *harness.Cluster) {
	o := newOpenTransaction(t, c)
	found := c.Admin().FindTxnCoordinators(harness.Context(t), o.name)[o.name]
	harness.Check(t, found.Err)

	listed := fmt.Sprintf("%s %d %d Ongoing", o.name, found.NodeID, o.id)
	if rows := o.tool("list"); !slices.Contains(rows, listed) {
		t.Errorf("%q is not among %q", listed, rows)
	}
	o.expectRow(listed, "list", "--transactional-id-pattern", "desc.*e", "--duration-filter", "1")
	o.expectNoRow("list", "--transactional-id-pattern", "desc.*e", "--duration-filter", fmt.Sprint(transactorTimeout.Milliseconds()))
	// After the timeout come the transaction's start, its duration and its partitions.
	o.expectRow(fmt.Sprintf(`%d %s %d %d Ongoing %d \d{13} \d+ %[2]s-0`, found.NodeID, o.name, o.id, o.epoch, transactorTimeout.Milliseconds()),
		"describe", "--transactional-id", o.name)
	// After the epoch come the coordinator's, the last sequence and timestamp, and the transaction's first offset.
	producer := fmt.Sprintf(`%d %d \d+ 2 \d{13} 4`, o.id, o.epoch)
	o.expectRow(producer, "describe-producers", "--topic", o.name, "--partition", "0")
	follower := c.Others(c.Leader(o.name, 0))[0]
	o.expectRow(producer, "describe-producers", "--topic", o.name, "--partition", "0", "--broker-id", fmt.Sprint(follower.ID))
	// It is old enough to be a suspect, but its coordinator knows it.
	o.expectNoRow("find-hanging", "--topic", o.name, "--max-transaction-timeout", "0")
}

// testHangingTransaction has a write of the older flow arrive after its transaction
// has been aborted, which opens one that no coordinator will end.
func testHangingTransaction(t *testing.T, c *harness.Cluster) {
	o := newOpenTransaction(t, c, kgo.MaxVersions(kversion.V3_6_0()))
	o.end(kgo.TryAbort)
	awaitStable(t, c, o.name)
	producer := &record.Producer{ID: o.id, Epoch: o.epoch, Sequence: 6, Transactional: true}
	late := record.Build(record.None, producer, record.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("late")})
	req := kmsg.NewPtrProduceRequest()
	req.TransactionID, req.Acks = &o.name, -1
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: o.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: late}}}}
	resp, err := req.RequestWith(harness.Context(t), o.Broker(int(c.Leader(o.name, 0).ID)))
	harness.Check(t, err)
	harness.Check(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))

	// After the epoch come the coordinator's, the first offset, the last timestamp and the minutes since.
	find := []string{"find-hanging", "--topic", o.name, "--max-transaction-timeout", "0"}
	o.expectRow(fmt.Sprintf(`%s 0 %d %d \d+ 8 \d{13} \d+`, o.name, o.id, o.epoch), find...)
	o.expectNoRow("abort", "--topic", o.name, "--partition", "0", "--start-offset", "8")
	o.expectNoRow(find...)
	o.expectAborted()
}

func testForceTerminate(t *testing.T, c *harness.Cluster) {
	o := newOpenTransaction(t, c)
	o.tool("forceTerminateTransaction", "--transactionalId", o.name)
	o.expectAborted()
	err := o.EndTransaction(harness.Context(t), kgo.TryCommit)
	if !errors.Is(err, kerr.ProducerFenced) {
		t.Errorf("the producer's commit gets %v, want PRODUCER_FENCED", err)
	}
}

// testDumpTransactions has DumpLogSegments read what a leader wrote of a commit at
// offsets 0 to 3, an abort at 4 to 7, and a transaction that is open from 8.
func testDumpTransactions(t *testing.T, c *harness.Cluster) {
	name := subject(t)
	c.NewTopic(name, 1, harness.SegmentPerBatch())
	x := newTransactor(t, c, name)
	first := x.sendThree(name, "committed")[0]
	x.end(kgo.TryCommit)
	x.sendThree(name, "aborted")
	x.end(kgo.TryAbort)
	x.sendThree(name, "open")
	dump := func(files []string, flags ...string) string {
		t.Helper()
		result := harness.Run(t, harness.KafkaTool(t, "DumpLogSegments", append(flags, "--files", strings.Join(files, ","))...))
		if said := result.Stdout + result.Stderr; result.Code != 0 || regexp.MustCompile(`(?i)isvalid: false|exception|error|corrupt`).MatchString(said) {
			t.Fatalf("DumpLogSegments exited with %d:\n%.3000s", result.Code, said)
		}
		return result.Stdout
	}
	leader := c.Leader(name, 0)
	id, epoch := first.ProducerID, first.ProducerEpoch

	// Under transaction version 2 a marker has the next transaction's epoch.
	logs := dump(leader.LocalFiles(name, 0, "*.log"), "--deep-iteration")
	const marker = `baseOffset: %d .* producerId: %d producerEpoch: %d .* isTransactional: true isControl: true .*\n\| .* endTxnMarker: %s coordinatorEpoch: \d+\n`
	harness.ExpectMatches(t, logs, fmt.Sprintf(marker, 3, id, epoch+1, "COMMIT"), 1)
	harness.ExpectMatches(t, logs, fmt.Sprintf(marker, 7, id, epoch+2, "ABORT"), 1)
	harness.ExpectMatches(t, logs, `isTransactional: true isControl: false`, 9)

	harness.ExpectMatches(t, dump(leader.LocalFiles(name, 0, "*.txnindex")),
		fmt.Sprintf(`version: 0 producerId: %d firstOffset: 4 lastOffset: 7 lastStableOffset: 8\n`, id), 1)

	var snapshots []string
	harness.Eventually(t, "a roll within the open transaction has left a snapshot", func() error {
		snapshots = leader.LocalFiles(name, 0, "*.snapshot")
		if len(snapshots) == 0 || harness.BaseOffset(snapshots[len(snapshots)-1]) <= 8 {
			return fmt.Errorf("there are %v", snapshots)
		}
		return nil
	})
	harness.ExpectMatches(t, dump(snapshots[len(snapshots)-1:]),
		fmt.Sprintf(`producerId: %d producerEpoch: %d coordinatorEpoch: \d+ currentTxnFirstOffset: OptionalLong\[8\] `, id, epoch+2), 1)

	coordinator := c.Admin().FindTxnCoordinators(harness.Context(t), name)[name]
	harness.Check(t, coordinator.Err)
	states := dump(c.Broker(coordinator.NodeID).LocalFiles("__transaction_state", transactionPartition(name), "*.log"), "--transaction-log-decoder")
	// A decision names the partitions that are owed a marker, and has the markers' epoch.
	const state = `"transactionalId":"%s".*"producerId":%d,.*"producerEpoch":%d,"transactionTimeoutMs":%d,"transactionStatus":"%s","transactionPartitions":%s`
	owed := regexp.QuoteMeta(fmt.Sprintf(`[{"topic":%q,"partitionIds":[0]}]`, name))
	for _, want := range []struct {
		epoch              int16
		status, partitions string
	}{
		{epoch, "Empty", ""},
		{epoch, "Ongoing", owed},
		{epoch + 1, "PrepareCommit", owed},
		{epoch + 1, "CompleteCommit", `\[\]`},
		{epoch + 2, "PrepareAbort", owed},
		{epoch + 2, "CompleteAbort", `\[\]`},
		{epoch + 2, "Ongoing", owed},
	} {
		harness.ExpectMatches(t, states, fmt.Sprintf(state, name, id, want.epoch, transactorTimeout.Milliseconds(), want.status, want.partitions), 1)
	}
}

// transactionPartition is where Kafka keeps an ASCII transactional id, by Java's hash
// of it, among the default 50 partitions of __transaction_state.
func transactionPartition(id string) int32 {
	var hash int32
	for _, char := range id {
		hash = 31*hash + char
	}
	return max(hash, -hash) % 50
}
