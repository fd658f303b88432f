package integration

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// quickGroups has groups form at once, and change hands soon.
var quickGroups = harness.Settings{
	"offsets.topic.num.partitions": "3", "group.initial.rebalance.delay.ms": "0",
	"group.consumer.heartbeat.interval.ms": "100", "group.consumer.min.heartbeat.interval.ms": "100",
	"group.consumer.assignment.interval.ms": "0",
}

func groupTerminal(t *testing.T) (terminal, *harness.Broker) {
	t.Parallel()
	b := harness.StartBroker(t, quickGroups)
	return terminal{t: t, Endpoint: &b.Endpoint}, b
}

// eventually runs a command line until it succeeds and prints a text.
func (term terminal) eventually(line, text string) {
	term.t.Helper()
	awaitPrinted(term.t, func() string { return strings.Join(strings.Fields(term.CLI("", strings.Fields(line)...).Stdout), " ") }, text)
}

func TestCLIGroupConsumerCommitsOnlyWhatItPrinted(t *testing.T) {
	term, b := groupTerminal(t)
	term.CreateTopic("orders", 1)
	term.typing("a\nb\nc\nd\n").succeeds("produce orders")
	term.prints("consume orders -g billing -n 1", "a\n")
	term.prints("consume orders -g billing -n 2", "b\nc\n")
	term.succeeds("group describe billing", `^State: Empty`, `^orders +0 +3 +4 +1 +-$`)

	reader, writer, err := os.Pipe()
	harness.Check(t, err)
	defer writer.Close()
	reader.Close()
	unread := harness.Firn(t, "consume", "orders", "-g", "billing", "-b", b.Addr)
	unread.Stdout = writer
	if err := unread.Run(); unread.ProcessState.ExitCode() != 1 {
		t.Errorf("a consumer with no reader ended with %v", err)
	}
	term.succeeds("group describe billing", `^State: Empty`, `^Lag: 1$`)

	tail := term.spawn("consume orders -g billing")
	term.eventually("group describe billing", "Lag: 0")
	b.Restart()
	term.typing("e\n").succeeds("produce orders")
	awaitPrinted(t, tail.Stdout, "e\n")
	tail.Signal(syscall.SIGINT)
	if result := tail.Wait(t); result.Code != 0 || result.Stdout != "d\ne\n" {
		t.Errorf("the interrupted consumer ended with %+v", result)
	}
	term.prints("consume orders -g billing -e", "")
	term.typing("f\ng\n").succeeds("produce orders")
	term.prints("consume orders -g billing -e", "f\ng\n")
	term.prints("consume orders -g audit -n 1", "a\n")

	var before kadm.Offsets
	before.AddOffset("orders", 0, 2, -1)
	_, err = term.Admin().DeleteRecords(harness.Context(t), before)
	harness.Check(t, err)
	term.fails("consume orders -g audit", "committed offset 1.*between 2 and 7.*firn group reset")
}

func TestCLIGroupConsumerSaysWhenACommitIsLost(t *testing.T) {
	t.Parallel()
	// The client's commits carry its member id as their metadata.
	b := harness.StartBroker(t, quickGroups, harness.Settings{"offset.metadata.max.bytes": "0"})
	term := terminal{t: t, Endpoint: &b.Endpoint}
	term.typing("a\n").succeeds("produce orders")
	term.fails("consume orders -g billing -n 1", "may read again what was printed from 1 partition.*OFFSET_METADATA_TOO_LARGE")
}

func TestCLISharesAGroupOfEitherProtocol(t *testing.T) {
	for protocol, opts := range map[string][]kgo.Opt{"classic": {kgo.HeartbeatInterval(100 * time.Millisecond)}, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(protocol, func(t *testing.T) {
			term, _ := groupTerminal(t)
			term.prints("group list", "")
			term.CreateTopic("orders", 2)
			app := term.Client(append(opts, kgo.ClientID("app\x1b[2J"), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())...)
			term.eventually("group describe billing", "orders 1 - 0 -")
			term.fails("group reset billing --to start", "while it has members: stop its consumers")
			term.fails("group delete billing", "while it has members")
			term.succeeds("group reset billing --to end --dry-run", "^Would reset 2 partitions")

			tail := term.spawn("consume orders -g billing")
			term.eventually("group describe billing", "firn 127.0.0.1 1")
			term.typing("a\nb\n").succeeds("produce orders")
			theirs := app.PollRecords(harness.Context(t), 1).Records()[0]
			harness.Check(t, app.CommitRecords(context.Background(), theirs))
			term.eventually("group list", "billing "+protocol+" Stable 2 0 orders")
			term.eventually("group describe billing", fmt.Sprintf("orders %d 1 1 0", 1-theirs.Partition))
			term.succeeds("group describe billing", "^Protocol: "+protocol+", with the", `app\\x1b\[2J +127.0.0.1 +1$`)
			tail.Signal(syscall.SIGTERM)
			read := append(strings.Fields(tail.Wait(t).Stdout), string(theirs.Value))
			if slices.Sort(read); !slices.Equal(read, []string{"a", "b"}) {
				t.Errorf("the two members read %q", read)
			}

			// The end comes only once the other member has committed its share too.
			term.typing("c\nd\n").succeeds("produce orders")
			last := term.spawn("consume orders -g billing -e")
			term.eventually("group list", "Stable 2 1 orders")
			app.Close()
			if result := last.Wait(t); result.Code != 0 || len(strings.Fields(result.Stdout)) != 2 {
				t.Errorf("the consumer with an end ended with %+v", result)
			}

			term.succeeds("group reset billing --shift -1")
			term.succeeds("group list", "^billing +"+protocol+" +Empty +0 +2 +orders$")
			term.fails("group delete billing biling", `"biling" does not exist`)
			term.prints("group delete billing", "Deleted group billing.\n")
			term.fails("group describe billing", "does not exist; see 'firn group list'")
		})
	}
}

func TestCLIResetsAGroupIntoEitherTier(t *testing.T) {
	term, b := groupTerminal(t)
	ledger, now := b.NewTopic("orders", 2, harness.SegmentPerBatch()), time.Now()
	producer := b.Client()
	for hours := 5; hours > 0; hours-- { // offsets 0 to 4
		at := now.Add(-time.Duration(hours) * time.Hour)
		harness.Check(t, ledger.Send(harness.Context(t), producer, ledger.NextAt(0, 10, at), ledger.NextAt(1, 10, at)))
	}
	b.MakeCold("orders")
	term.CreateTopic("refunds", 1)
	committed := func(line, want string) {
		t.Helper()
		offsets, err := term.Admin().FetchOffsets(harness.Context(t), "billing")
		harness.Check(t, err)
		var got []string
		for _, o := range offsets.Sorted() {
			got = append(got, fmt.Sprint(o.At))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("after %q the offsets are %v, want %s", line, got, want)
		}
	}

	term.fails("group reset billing --to start", "does not exist")
	for _, step := range [][2]string{
		{"--to 2 -t orders -p 1", "2"},
		{"--shift 1", "3"},
		{"--to end --dry-run", "3"},
		{"--to latest", "5 5"},
		{"--to 3h30m", "2 2"},
		{"--to " + now.Add(-4*time.Hour-time.Minute).UTC().Format(time.RFC3339) + " -t orders -p 0", "1 2"},
		{"--shift -2", "0 0"},
		{"--shift 99", "5 5"},
		{"--to start -t orders,refunds", "0 0 0"},
		{"--to 2999-01-01", "5 5 0"},
	} {
		term.succeeds("group reset billing " + step[0])
		committed(step[0], step[1])
	}
	term.fails("group reset billing --to 3", `partition 0 of topic "refunds": it has no offset 3`)
	term.fails("group reset billing --to start -t orders,typo", `"typo" does not exist`)
	term.fails("group reset billing --to start -t orders -p 2", "has no partition 2")
	committed("resets that failed", "5 5 0")
	term.succeeds("group reset billing --to 4 -t orders -p 1", `^Reset 1 partition of group billing to offset 4\.$`, `^orders +1 +5 +4 +1$`)
	term.succeeds("consume orders -g billing -e --show-offsets", "\\A1\t4\t")
}
