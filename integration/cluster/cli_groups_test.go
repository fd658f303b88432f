package cluster

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestGroupCommandsOutlastTheirCoordinator(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	const offsets = "__consumer_offsets"
	c := harness.StartCluster(t, harness.ClusterSpec{Settings: harness.Settings{
		"offsets.topic.num.partitions": "1", "group.initial.rebalance.delay.ms": "0", "min.insync.replicas": "1",
	}})
	c.NewTopic("orders", 1)
	firn := func(stdin, line string) string {
		result := c.CLI(stdin, strings.Fields(line)...)
		if result.Code != 0 {
			t.Fatalf("firn %s ended with %+v", line, result)
		}
		return result.Stdout
	}
	await := func(text string, output func() string) {
		harness.Eventually(t, fmt.Sprintf("%q is printed", text), func() error {
			if got := output(); !strings.Contains(got, text) {
				return fmt.Errorf("got %q", got)
			}
			return nil
		})
	}
	firn("a\n", "produce orders")
	tail := harness.Spawn(t, harness.Firn(t, "consume", "orders", "--group", "billing", "-b", c.Addr))
	await("Lag: 0", func() string { return c.CLI("", "group", "describe", "billing").Stdout })

	c.AwaitInSync(offsets)
	c.Leader(offsets, 0).Kill()
	harness.ExpectMatches(t, firn("", "group list"), "billing +classic +Stable +1 ", 1)
	firn("b\n", "produce orders")
	await("b\n", tail.Stdout)
	tail.Signal(syscall.SIGINT)
	if result := tail.Wait(t); result.Code != 0 || result.Stdout != "a\nb\n" {
		t.Errorf("the consumer ended with %+v", result)
	}
	harness.ExpectMatches(t, firn("", "group describe billing"), `orders +0 +2 +2 +0 +-`, 1)

	last := c.Leader(offsets, 0)
	c.Reassign(offsets, 0, last.ID)
	c.AwaitISR(offsets, 0, last.ID)
	last.Stop()
	await("groups may be missing", func() string { return c.CLI("", "group", "list").Stderr })
}
