package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

const linesTopic = "lines"

func TestClientKcatGoesOnThroughAFailover(t *testing.T) {
	kcat := harness.Tool(t, "kcat")
	testLinesThroughFailover(t, func(addr string) (producer, consumer *exec.Cmd) {
		// -F keeps the user's own kcat.conf out of it. By default librdkafka would
		// shun the broker that was killed for up to ten seconds after its return.
		common := []string{"-F", os.DevNull, "-b", addr, "-t", linesTopic, "-X", "reconnect.backoff.max.ms=200"}
		return harness.Command(kcat, append(common, "-P", "-X", "enable.idempotence=true")...),
			harness.Command(kcat, append(common, "-C", "-u", "-o", "0", "-X", "check.crcs=true", "-X", "auto.offset.reset=error")...)
	})
}

// librdkafka asks for metadata on whatever connection it has, and opens no other.
func TestClientKcatLeavesTheOnlyBrokerThatItKnewOnceThatIsCutOff(t *testing.T) {
	harness.OnlyFull(t)
	kcat := harness.Tool(t, "kcat")
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Cuttable: true})
	c.NewTopic(linesTopic, 1)
	leader := c.Leader(linesTopic, 0)
	consumer := harness.Spawn(t, harness.Command(kcat, "-F", os.DevNull, "-b", leader.Addr, "-t", linesTopic, "-C", "-u", "-o", "0"))
	send := func(line string) {
		c.Leader(linesTopic, 0).CLI(line, "produce", linesTopic)
		harness.Eventually(t, "kcat has read "+line, func() error {
			if !strings.Contains(consumer.Stdout(), line) {
				return fmt.Errorf("it says %q", consumer.Stderr())
			}
			return nil
		})
	}
	send("before")
	c.CutFromEtcd(leader)
	c.AwaitInSync(linesTopic) // without it
	harness.Eventually(t, "the old leader knows", func() error {
		if !strings.Contains(leader.Log(), "the others can") {
			return errors.New("it has not said so")
		}
		return nil
	})
	send("after")
	c.Heal()
}

func TestClientJavaGoesOnThroughAFailover(t *testing.T) {
	harness.OnlyFull(t)
	harness.Java(t)
	testLinesThroughFailover(t, func(addr string) (producer, consumer *exec.Cmd) {
		return harness.Java(t, "testdata/Lines.java", "produce", addr, linesTopic), harness.Java(t, "testdata/Lines.java", "consume", addr, linesTopic)
	})
}

// testLinesThroughFailover feeds a producer the numbers from 0 on, while one leader
// is killed, the next is stopped and, at full size, a third is cut off from etcd.
// A consumer must print each once, in order.
func testLinesThroughFailover(t *testing.T, clients func(addr string) (producer, consumer *exec.Cmd)) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Cuttable: harness.Full()})
	c.NewTopic(linesTopic, 1)
	produce, consume := clients(c.Addr)
	input, err := produce.StdinPipe()
	harness.Check(t, err)
	producer, consumer := harness.Spawn(t, produce), harness.Spawn(t, consume)

	var fed atomic.Int64
	feeding, stopFeeding := context.WithCancel(t.Context())
	defer stopFeeding()
	finish := harness.InBackground(t, "feed the producer", func(context.Context) error { return feedNumbers(feeding, input, &fed) })
	catchUp := func() {
		t.Helper()
		want := int(fed.Load())
		harness.Eventually(t, "the consumer catches up", func() error {
			if got := strings.Count(consumer.Stdout(), "\n"); got < max(want, 1) {
				return fmt.Errorf("it has %d lines of %d; it says %q, and the producer %q", got, want, consumer.Stderr(), producer.Stderr())
			}
			return nil
		})
	}

	catchUp()
	killed := c.Leader(linesTopic, 0)
	killed.Kill()
	next := c.Leader(linesTopic, 0)
	catchUp()
	c.Start(killed)
	c.AwaitInSync(linesTopic)
	next.Stop()
	catchUp()
	if harness.Full() {
		c.Start(next)
		c.AwaitInSync(linesTopic)
		c.CutFromEtcd(c.Leader(linesTopic, 0))
		c.AwaitInSync(linesTopic) // without it
		catchUp()
		c.Heal()
	}

	stopFeeding()
	finish()
	if result := producer.Wait(t); result.Code != 0 {
		t.Fatalf("the producer exited with %d:\n%s", result.Code, result.Stderr)
	}
	catchUp()
	for i, line := range strings.Fields(consumer.Stdout()) {
		if line != strconv.Itoa(i) {
			t.Fatalf("line %d is %s", i, line)
		}
	}
	if end := c.Offsets(linesTopic, harness.Latest)[0]; end != fed.Load() {
		t.Errorf("the log holds %d records, of %d lines", end, fed.Load())
	}
}

// feedNumbers writes lines until ctx ends, and then closes to.
func feedNumbers(ctx context.Context, to io.WriteCloser, fed *atomic.Int64) error {
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for ; ctx.Err() == nil; <-tick.C {
		// kcat reads a kilobyte at a time, so the padding keeps it from holding lines back.
		if _, err := fmt.Fprintf(to, "%-200d\n", fed.Load()); err != nil {
			return err
		}
		fed.Add(1)
	}
	return to.Close()
}
