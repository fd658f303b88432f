package harness

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Outcome is what a producer knows of its transaction.
type Outcome string

// A transaction is InDoubt from the request to commit it until the answer.
const (
	Open      Outcome = "open"
	InDoubt   Outcome = "in doubt"
	Committed Outcome = "committed"
	Aborted   Outcome = "aborted"
)

// Journal remembers the transactions on a topic, as a Ledger does its plain
// records. It is safe for concurrent use.
type Journal struct {
	Topic string
	// Compacted lets a record go once a later transaction has committed its key.
	Compacted bool

	mu      sync.Mutex
	entries []*Transaction
	clock   time.Time
}

// Transaction is one entry of a journal.
type Transaction struct {
	journal *Journal
	number  int
	id      string // the transactional id
	outcome Outcome
	records []*kgo.Record // as they were made, without padding
	offsets bool          // it has stored its number as an offset of the group id
}

// Begin enters a transaction of a transactional id.
func (j *Journal) Begin(id string) *Transaction {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, &Transaction{journal: j, number: len(j.entries), id: id, outcome: Open})
	return j.entries[len(j.entries)-1]
}

// Count returns how many transactions have an outcome.
func (j *Journal) Count(outcome Outcome) (n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, txn := range j.entries {
		if txn.outcome == outcome {
			n++
		}
	}
	return n
}

// Next makes the transaction's next record. No two of a journal's share a
// timestamp, and all are older than any marker.
func (txn *Transaction) Next(partition int32, key []byte, padding int) *kgo.Record {
	j := txn.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.clock.IsZero() {
		j.clock = time.Now().Add(-time.Hour)
	}
	j.clock = j.clock.Add(time.Millisecond)
	name := fmt.Sprintf("%d/%d", txn.number, len(txn.records))
	txn.records = append(txn.records, &kgo.Record{Partition: partition, Key: key, Value: []byte(name)})
	return &kgo.Record{Topic: j.Topic, Partition: partition, Key: key, Timestamp: j.clock, Value: []byte(name + strings.Repeat(" ", padding))}
}

// Settle enters what has become of the transaction.
func (txn *Transaction) Settle(outcome Outcome) {
	txn.journal.mu.Lock()
	defer txn.journal.mu.Unlock()
	txn.outcome = outcome
}

func (txn *Transaction) storesOffset() {
	txn.journal.mu.Lock()
	defer txn.journal.mu.Unlock()
	txn.offsets = true
}

// Audit checks all that a read_committed consumer was given, from the start of
// every partition to its end.
func (j *Journal) Audit(read []*kgo.Record) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	type stream struct {
		id        string
		partition int32
	}
	var findings []error
	seen, last := map[*Transaction]map[int]bool{}, map[stream][]int{}
	for _, r := range read {
		if r.Attrs.IsControl() {
			continue
		}
		found := func(format string, args ...any) {
			findings = append(findings, fmt.Errorf("offset %d of partition %d: %s", r.Offset, r.Partition, fmt.Sprintf(format, args...)))
		}
		txn, index := j.find(r)
		if txn == nil {
			found("%.20q was never sent there", r.Value)
			continue
		}
		from, place := stream{txn.id, r.Partition}, []int{txn.number, index}
		switch {
		case txn.outcome == Open || txn.outcome == Aborted:
			found("transaction %d of %s shows, though it is %s", txn.number, txn.id, txn.outcome)
		case seen[txn][index]:
			found("record %v is repeated", place)
		case slices.Compare(place, last[from]) < 0:
			found("record %v is out of order", place)
		}
		if last[from] = place; seen[txn] == nil {
			seen[txn] = map[int]bool{}
		}
		seen[txn][index] = true
	}
	findings = append(findings, j.missing(seen)...)
	return errors.Join(findings[:min(len(findings), 10)]...)
}

func (j *Journal) find(r *kgo.Record) (txn *Transaction, index int) {
	first, second, _ := strings.Cut(strings.TrimRight(string(r.Value), " "), "/")
	number, err1 := strconv.Atoi(first)
	index, err2 := strconv.Atoi(second)
	if err1 != nil || err2 != nil || uint(number) >= uint(len(j.entries)) {
		return nil, 0
	}
	if txn = j.entries[number]; uint(index) >= uint(len(txn.records)) || txn.records[index].Partition != r.Partition {
		return nil, 0
	}
	return txn, index
}

func (j *Journal) missing(seen map[*Transaction]map[int]bool) (findings []error) {
	replaced := map[string]bool{}
	for _, txn := range slices.Backward(j.entries) {
		if txn.outcome != Committed && (txn.outcome != InDoubt || seen[txn] == nil) {
			continue
		}
		for index, r := range slices.Backward(txn.records) {
			if !seen[txn][index] && !replaced[string(r.Key)] {
				findings = append(findings, fmt.Errorf("transaction %d of %s is %s, and lacks record %d in partition %d", txn.number, txn.id, txn.outcome, index, r.Partition))
			}
			replaced[string(r.Key)] = j.Compacted
		}
	}
	return findings
}

// offsets returns what each group that a transaction has touched should hold,
// which is -1 if none of those committed.
func (j *Journal) offsets() map[string]int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	want := map[string]int64{}
	for _, txn := range j.entries {
		if _, known := want[txn.id]; txn.offsets && !known {
			want[txn.id] = -1
		}
		if txn.offsets && txn.outcome == Committed {
			want[txn.id] = int64(txn.number)
		}
	}
	return want
}

// ReadCommitted is the options of a read_committed consumer for Drain, which
// has to see the markers to know that it has reached the end.
func ReadCommitted(more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords()}, more...)
}

// VerifyTransactions waits until nothing hangs in the journal's topic, and then
// audits it and its groups' offsets. It reads once in large fetches and once a
// batch at a time, so that every offset is the start of a fetch.
func (e *Endpoint) VerifyTransactions(j *Journal) {
	e.t.Helper()
	e.AwaitStable(j.Topic)
	must(e.t, "verify "+j.Topic, j.Audit(e.ReadAll(j.Topic, ReadCommitted()...)))
	must(e.t, "verify "+j.Topic+" batch by batch", j.Audit(e.ReadAll(j.Topic, ReadCommitted(kgo.FetchMaxPartitionBytes(1))...)))

	want := j.offsets()
	if len(want) > 0 {
		e.AwaitStable("__consumer_offsets")
	}
	for _, group := range slices.Sorted(maps.Keys(want)) {
		var fetched kadm.OffsetResponses
		Eventually(e.t, "the offsets of "+group+" are stable", func() (err error) {
			fetched, err = e.Admin().FetchOffsets(kadm.RequireStable(Context(e.t)), group)
			return errors.Join(err, fetched.Error())
		})
		got := int64(-1)
		if o, ok := fetched.Lookup(j.Topic, 0); ok {
			got = o.At
		}
		if got != want[group] {
			e.t.Fatalf("group %s has the offset of transaction %d, want that of %d", group, got, want[group])
		}
	}
}

// Producers returns what the leader of one of a topic's partitions knows of
// them, by id.
func (e *Endpoint) Producers(topic string, partition int32) (producers kadm.DescribedProducers) {
	e.t.Helper()
	Eventually(e.t, "the producers of "+topic+" are described", func() error {
		described, err := e.Admin().DescribeProducers(Context(e.t), kadm.TopicsSet{topic: {partition: {}}})
		p, answered := described[topic].Partitions[partition]
		if producers = p.ActiveProducers; !answered {
			return errors.Join(errors.New("there is no answer"), err)
		}
		return p.Err
	})
	return producers
}

// AwaitStable waits until no producer has a transaction open in a topic, and the
// last stable offsets are the high watermarks.
func (e *Endpoint) AwaitStable(topic string) {
	e.t.Helper()
	Eventually(e.t, "no transaction hangs in "+topic, func() error {
		for partition := range e.Offsets(topic, Latest) {
			for id, p := range e.Producers(topic, partition) {
				if p.CurrentTxnStartOffset >= 0 {
					return fmt.Errorf("producer %d has one open in partition %d, from %d", id, partition, p.CurrentTxnStartOffset)
				}
			}
		}
		stable, err := e.Admin().ListCommittedOffsets(Context(e.t), topic)
		for partition, end := range e.Offsets(topic, Latest) {
			if o, ok := stable.Lookup(topic, partition); !ok || o.Offset != end {
				return errors.Join(fmt.Errorf("partition %d is stable to %d, and ends at %d", partition, o.Offset, end), err, o.Err)
			}
		}
		return nil
	})
}
