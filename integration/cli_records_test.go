package integration

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

// inTerminal runs a test of commands that send only Kafka's own requests.
func inTerminal(t *testing.T, test func(*testing.T, terminal)) {
	t.Parallel()
	test(t, terminal{t: t, Endpoint: &harness.StartBroker(t).Endpoint})
}

func TestCLISendsEachLineAndReadsItBack(t *testing.T) {
	inTerminal(t, func(t *testing.T, term terminal) {
		long := strings.Repeat("x", 1_048_588-96)
		for _, acks := range []string{"0", "1", "all"} {
			term.CreateTopic(acks, 1)
			term.typing("a\r\n\n\xff\x1b\n" + long + "\nlast").succeeds("produce --acks " + acks + " " + acks)
			term.prints("consume -n 5 "+acks, "a\n\n\xff\x1b\n"+long+"\nlast\n")
		}

		term.CreateTopic("limited", 1, harness.Settings{"max.message.bytes": "200"})
		fits := strings.Repeat(strings.Repeat("x", 104)+"\n", 20)
		term.typing(fits+strings.Repeat("x", 105)+"\nnever\n").fails("produce limited", `line 21 is longer.*max\.message\.bytes`, "20 of 20 records")
		term.prints("consume limited -e", fits)

		term.CreateTopic("keyed", 1)
		term.typing("k\tv\tw\n\tempty\nbare\nnever\t\n").fails(`produce keyed --key-separator \t`, "line 3 has no key separator")
		term.typing("x\n").succeeds("produce keyed --key fixed")
		term.prints("consume keyed -e --key-separator = --show-offsets", "0\t0\tk=v\tw\n0\t1\t=empty\n0\t2\tfixed=x\n")
	})
}

func TestCLIProducerCreatesATopicOnlyIfTheBrokerAllows(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{"num.partitions": "2"})
	term := terminal{t: t, Endpoint: &b.Endpoint, stdin: "a\n"}
	for _, created := range []bool{true, false} {
		if result := b.CLI("a\n", "produce", "orders"); result.Code != 0 || strings.Contains(result.Stderr, "Created topic orders") != created {
			t.Errorf("the producer ended with %+v, and a note of the creation was due: %t", result, created)
		}
	}
	term.prints("consume orders -e", "a\na\n")
	term.succeeds("topic list", `^orders +2 `)

	b.Settings["auto.create.topics.enable"] = "false"
	b.Restart()
	term.fails("produce other", `"other" does not exist.*firn topic create`)
}

func TestCLIChoosesPartitionsAsJavaDoes(t *testing.T) {
	inTerminal(t, func(t *testing.T, term terminal) {
		const partitions = 7
		term.CreateTopic("spread", partitions)
		term.typing(strings.Repeat("x\n", 3*partitions)).succeeds("produce spread")
		for partition, end := range term.Offsets("spread", harness.Latest) {
			if end != 3 {
				t.Errorf("partition %d got %d of the records without a key", partition, end)
			}
		}

		// What Utils.murmur2 returns in Kafka's Java client.
		hashes := map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107}
		term.CreateTopic("keyed", partitions)
		for key, hash := range hashes {
			term.typing(key + ":x\n").succeeds("produce keyed --key-separator :")
			term.succeeds(fmt.Sprintf("consume keyed -e --show-keys -p %d", hash&math.MaxInt32%partitions), "^"+key+"\tx$")
		}
		term.typing("x\n").succeeds("produce keyed -k abc -p 0")
		term.succeeds("consume keyed -e --show-keys -p 0", "^abc\tx$")
		term.fails("produce keyed -p 7", "has no partition 7; it has 7 partitions")
	})
}

func TestCLIConsumesFromWhereItIsTold(t *testing.T) {
	inTerminal(t, func(t *testing.T, term terminal) {
		term.CreateTopic("orders", 2)
		term.prints("consume orders -e", "")
		term.typing("a\nb\nc\nd\n").succeeds("produce orders -p 1")
		var before kadm.Offsets
		before.AddOffset("orders", 1, 1, -1)
		if deleted, err := term.Admin().DeleteRecords(harness.Context(t), before); err != nil || deleted.Error() != nil {
			t.Fatal(err, deleted.Error())
		}

		term.prints("consume orders -e", "b\nc\nd\n")
		term.prints("consume orders -p 0,1 -n 2", "b\nc\n")
		term.prints("consume orders -p 1 --from 2 -e", "c\nd\n")
		term.prints("consume orders --from end -e", "")
		term.fails("consume orders -p 1 --from 0", "no offset 0.*between 1 and 4")
		term.fails("consume orders -p 1 --from 5", "no offset 5")
		term.fails("consume orders -p 2", "has no partition 2")

		tail := term.spawn("consume orders --from end")
		harness.Eventually(t, "a new record is printed", func() error {
			if term.typing("new\n").succeeds("produce orders"); tail.Stdout() == "" {
				return io.EOF
			}
			return nil
		})
		tail.Signal(syscall.SIGINT)
		if result := tail.Wait(t); result.Code != 0 || strings.ReplaceAll(result.Stdout, "new\n", "") != "" {
			t.Errorf("the tail ended with %+v", result)
		}

		tail = term.spawn("consume orders")
		awaitPrinted(t, tail.Stdout, "new")
		term.DeleteTopic("orders")
		if result := tail.Wait(t); result.Code != 1 || !strings.Contains(result.Stderr, "was deleted") {
			t.Errorf("the tail of a deleted topic ended with %+v", result)
		}
	})
}

func TestCLIConsumerOutlastsARestartButNeverSkips(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	term := terminal{t: t, Endpoint: &b.Endpoint}
	b.CreateTopic("orders", 1)
	term.typing("a\n").succeeds("produce orders")
	tail := term.spawn("consume orders")
	awaitPrinted(t, tail.Stdout, "a\n")
	b.Stop()
	awaitPrinted(t, tail.Stderr, "still trying")
	b.Start()
	term.typing("b\n").succeeds("produce orders")
	awaitPrinted(t, tail.Stdout, "a\nb\n")

	// The restart ends the fetch that the frozen consumer has in flight.
	tail.Freeze()
	b.Restart()
	term.typing("c\nd\n").succeeds("produce orders")
	var before kadm.Offsets
	before.AddOffset("orders", 0, 3, -1)
	if deleted, err := b.Admin().DeleteRecords(harness.Context(t), before); err != nil || deleted.Error() != nil {
		t.Fatal(err, deleted.Error())
	}
	tail.Signal(syscall.SIGCONT)
	if result := tail.Wait(t); result.Code != 1 || result.Stdout != "a\nb\n" || !strings.Contains(result.Stderr, "offset 2 of partition 0 is no longer") {
		t.Errorf("the consumer ended with %+v", result)
	}
}

// startProducer returns a running producer and its input, once the broker holds
// a first record from it.
func startProducer(t *testing.T, b *harness.Broker, flags ...string) (*harness.Process, io.Writer) {
	t.Helper()
	b.CreateTopic("orders", 1)
	stdin, typist, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	t.Cleanup(func() { typist.Close() })
	cmd := harness.Firn(t, append([]string{"produce", "orders", "-b", b.Addr}, flags...)...)
	cmd.Stdin = stdin
	producer := harness.Spawn(t, cmd)
	fmt.Fprintln(typist, "first")
	terminal{t: t, Endpoint: &b.Endpoint}.prints("consume orders -n 1", "first\n")
	return producer, typist
}

func TestCLIProducerFailsWhenARecordIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*harness.Process){"dead": (*harness.Process).Kill, "frozen": (*harness.Process).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := harness.StartBroker(t)
			producer, typist := startProducer(t, b, "--timeout", "3s")
			fault(b.Process())
			fmt.Fprint(typist, strings.Repeat("more\n", 1000))
			if result := producer.Wait(t); result.Code != 1 || !strings.Contains(result.Stderr, "was not acknowledged") {
				t.Errorf("the producer ended with %+v", result)
			}
			b.Process().Kill()
			b.Wait()
		})
	}
}

func TestCLISecondSignalEndsACommandAtOnce(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	producer, typist := startProducer(t, b, "--timeout", "1h")
	b.Process().Freeze()
	defer b.Process().Signal(syscall.SIGCONT)
	// This is more than a pipe holds, so when it returns records are in flight.
	fmt.Fprint(typist, strings.Repeat(strings.Repeat("x", 1000)+"\n", 2000))

	producer.Signal(syscall.SIGINT)
	producer.Signal(syscall.SIGTERM)
	if result := producer.Wait(t); result.Code != 128+int(syscall.SIGINT) && result.Code != 128+int(syscall.SIGTERM) {
		t.Errorf("the producer ended with %+v", result)
	}
}
