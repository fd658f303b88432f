package integration

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

func transactionTerminal(t *testing.T, settings ...harness.Settings) (*harness.Broker, terminal) {
	b := harness.StartBroker(t, harness.Settings{
		"transaction.state.log.num.partitions": "2", "offsets.topic.num.partitions": "2", "group.initial.rebalance.delay.ms": "0",
	}.With(settings...))
	return b, terminal{t: t, Endpoint: &b.Endpoint}
}

// begins opens a transaction, and writes a value to the first partition of orders.
func (term terminal) begins(id, value string, opts ...kgo.Opt) *kgo.Client {
	term.t.Helper()
	client := term.Client(append([]kgo.Opt{kgo.TransactionalID(id), kgo.TransactionTimeout(10 * time.Minute)}, opts...)...)
	if err := errors.Join(client.BeginTransaction(),
		client.ProduceSync(harness.Context(term.t), &kgo.Record{Topic: "orders", Value: []byte(value)}).FirstErr()); err != nil {
		term.t.Fatal(err)
	}
	return client
}

// ends ends a transaction, and waits for its marker.
func (term terminal) ends(client *kgo.Client, how kgo.TransactionEndTry) {
	term.t.Helper()
	before := term.Offsets("orders", harness.Latest)[0]
	if err := client.EndTransaction(harness.Context(term.t), how); err != nil {
		term.t.Fatal(err)
	}
	term.awaits("topic describe orders", fmt.Sprintf(`^0 +1 +1 +1 +0 +%d$`, before+1))
}

// awaits repeats a command line until its output matches.
func (term terminal) awaits(line, pattern string) {
	term.t.Helper()
	harness.Eventually(term.t, fmt.Sprintf("firn %s prints %q", line, pattern), func() error {
		if out := term.succeeds(line); !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
			return errors.New(out)
		}
		return nil
	})
}

func TestCLIConsumesTransactionsAtEitherIsolationLevel(t *testing.T) {
	t.Parallel()
	const committed = "consume orders -e --isolation-level read_committed"
	b, term := transactionTerminal(t)
	b.CreateTopic("orders", 1)
	term.ends(term.begins("a", "kept"), kgo.TryCommit)
	term.ends(term.begins("a", "dropped"), kgo.TryAbort)
	term.prints("consume orders -e", "kept\ndropped\n")
	term.prints(committed+" -g billing", "kept\n")
	term.succeeds("group describe billing", `^Lag: 0$`)

	// The last stable offset is 5: behind an aborted record, and before its marker.
	aborted, open := term.begins("a", "hidden"), term.begins("b", "open")
	term.ends(aborted, kgo.TryAbort)
	term.typing("plain\n").succeeds("produce orders")
	alone, member := term.spawn(committed), term.spawn(committed+" -g billing")
	term.prints("consume orders -e -g audit", "kept\ndropped\nhidden\nopen\nplain\n")
	term.prints(committed+" -g audit", "")
	term.prints(committed+" --from 7", "")
	for consumer, want := range map[*harness.Process]string{alone: "kept\n", member: ""} {
		result := consumer.Wait(t)
		if result.Code != 0 || result.Stdout != want || result.Stderr != "Stopping before an open transaction in 1 partition (orders-0).\n" {
			t.Errorf("the consumer ended with %+v, and should have printed %q", result, want)
		}
	}
	term.succeeds("group list", `^billing .* 4 +orders$`)

	term.ends(open, kgo.TryCommit)
	term.prints(committed+" -g billing", "open\nplain\n")
	for _, listing := range []string{"topic list", "tier status"} {
		if out := term.succeeds(listing, "^orders "); strings.Contains(out, "__") {
			t.Errorf("firn %s shows an internal topic:\n%s", listing, out)
		}
	}
	term.succeeds("topic describe __transaction_state", "has 2 partitions")
}

func TestCLITierStatusAndMetricsNameAnOpenTransaction(t *testing.T) {
	t.Parallel()
	b, term := transactionTerminal(t)
	b.CreateTopic("orders", 1, harness.SegmentPerBatch())
	open := term.begins("app\x1b[2J\n1", "open")
	for range 2 {
		term.typing("plain\n").succeeds("produce orders")
	}
	producer, _, err := open.ProducerID(harness.Context(t))
	if err != nil {
		t.Fatal(err)
	}
	term.succeeds("tier status", regexp.QuoteMeta(fmt.Sprintf(`orders-0 uploads nothing until the transaction of "app\x1b[2J\n1" (producer %d) at offset 0 ends`, producer))+
		`; it has been open for \w+, and times out after 10m0s$`)
	if b.Metric("firn_upload_blocked_partitions") != 1 || b.Metric("firn_transactional_ids", `state="Ongoing"`) != 1 ||
		b.Metric("firn_upload_blocked_seconds", `topic="orders"`, `partition="0"`, fmt.Sprintf(`producer_id="%d"`, producer)) <= 0 {
		t.Error("the metrics do not show the transaction")
	}

	term.ends(open, kgo.TryCommit)
	term.awaits("tier status", `^orders +0 .* none +-\n\z`)
	if _, page := b.Get("/metrics"); strings.Contains(page, "firn_upload_blocked_seconds") || b.Metric("firn_upload_blocked_partitions") != 0 {
		t.Error("the metrics still show the transaction")
	}

	for _, id := range []string{"b", "c"} {
		term.ends(term.begins(id, "dropped"), kgo.TryAbort)
	}
	for outcome, want := range map[string]float64{"committed": 1, "aborted": 2, "timed_out": 0} {
		if got := b.Metric("firn_transactions_total", fmt.Sprintf("outcome=%q", outcome)); got != want {
			t.Errorf("%g transactions are %s, want %g", got, outcome, want)
		}
	}
}

func TestKafkaToolEndsAHangingTransactionAsTierStatusAdvises(t *testing.T) {
	t.Parallel()
	harness.Java(t)
	b, term := transactionTerminal(t, harness.Settings{"transaction.partition.verification.enable": "false"})
	b.CreateTopic("orders", 1, harness.SegmentPerBatch())
	term.typing("plain\n").succeeds("produce orders")
	const olderFlow = 11
	req := produceTo(olderFlow, -1, wirePartition{topic: "orders"},
		record.Build(record.None, &record.Producer{ID: 4242, Transactional: true}, record.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("stray")}))
	req.TransactionID = new("forgotten")
	if code := answerTo[*kmsg.ProduceResponse](dialWire(t, b.Addr), req).Topics[0].Partitions[0].ErrorCode; code != 0 {
		t.Fatalf("the batch was refused with code %d", code)
	}
	for range 2 {
		term.typing("plain\n").succeeds("produce orders")
	}

	term.awaits("tier status", `^PROBLEM: orders-0 .* producer 4242 at offset 1 ends, and no coordinator knows that producer; end it with '.*'$`)
	_, advice, _ := strings.Cut(term.succeeds("tier status"), "'kafka-transactions.sh ")
	harness.Output(t, harness.KafkaTool(t, "TransactionsCommand", strings.Fields(strings.TrimSuffix(advice, "'\n"))...))
	term.awaits("tier status", `^orders +0 .* none +-\n\z`)
	term.prints("consume orders -e --isolation-level read_committed", "plain\nplain\nplain\n")
}
