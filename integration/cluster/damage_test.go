package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestADiskRestoredFromAnEarlierCleanStopDoesNotLead(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{})
	ledger, load, b := c.NewTopicOn("orders", [][]int32{{1, 2, 3}}), harness.Load{Batches: 10, Records: 1, Size: 100}, c.Broker(1)
	ledger.Produce(t, c.Client(), load)
	b.Stop()
	restore := harness.BackUp(t, b.LogDirs()[0])
	b.Start()
	c.AwaitInSync("orders")
	ledger.Produce(t, c.Client(), load)

	c.Broker(3).Stop()
	c.Broker(2).Stop()
	b.Stop() // alone in the ISR
	restore()
	c.Start()
	c.AwaitInSync("orders")
	c.Verify(ledger)
	c.ExpectEqualReplicas("orders")
}

func TestADamagedLeaderHandsOverAndIsMended(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{})
	ledger := c.NewTopicOn("orders", [][]int32{{1, 2, 3}})
	c.Broker(3).Stop()
	ledger.Produce(t, c.Client(), harness.Load{Batches: 10, Records: 1, Size: 10 << 10})
	rot(t, c.Broker(1))
	c.Broker(3).Start()
	expectCopiedAgain(t, c, c.Broker(1), ledger)
}

func TestTheScrubHasAFollowerCopyWhatIsDamaged(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Settings: harness.Settings{"log.scrub.interval.ms": "100"}})
	ledger := c.NewTopicOn("orders", [][]int32{{1, 2, 3}}, harness.Settings{"remote.storage.enable": "false"})
	ledger.Produce(t, c.Client(), harness.Load{Batches: 10, Records: 1, Size: 10 << 10})
	rot(t, c.Broker(2))
	expectCopiedAgain(t, c, c.Broker(2), ledger)
}

func TestALeaderThatStallsAConsumerHandsOverAndIsMended(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{})
	ledger := c.NewTopicOn("orders", [][]int32{{1, 2, 3}})
	ledger.Produce(t, c.Client(), harness.Load{Batches: 10, Records: 1, Size: 10 << 10})
	rot(t, c.Broker(1))
	consumer := c.Consumer("orders", ledger.Start())
	harness.Eventually(t, "the consumer gets past the damage", func() error {
		if fetches := consumer.PollFetches(harness.Context(t)); fetches.NumRecords() == 0 {
			return fmt.Errorf("it has no record, and the error %w", fetches.Err())
		}
		return nil
	})
	expectCopiedAgain(t, c, c.Broker(1), ledger)
}

func TestTwoReplicasThatAreDamagedInDifferentPlacesLoseNothing(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Settings: harness.Settings{"log.scrub.interval.ms": "100"}})
	ledger := c.NewTopicOn("orders", [][]int32{{1, 2}}, harness.Settings{"remote.storage.enable": "false", "min.insync.replicas": "1"})
	ledger.Produce(t, c.Client(), harness.Load{Batches: 10, Records: 1, Size: 10 << 10})
	c.Stop()
	places := map[int32]int64{1: 200, 2: 55 << 10}
	for id, at := range places {
		overwrite(t, c.Broker(id), at, []byte(rotten))
	}
	c.Start()

	var kept string
	harness.Eventually(t, "the status names the log that was set aside", func() error {
		printed := c.Broker(3).CLI("", "tier", "status").Stdout
		if kept = regexp.MustCompile(`\S+\.damaged`).FindString(printed); kept == "" {
			return errors.New(printed)
		}
		return nil
	})
	leader := int32(1)
	if filepath.Dir(kept) == c.Broker(1).LogDirs()[0] {
		leader = 2
	}
	sound, err := os.ReadFile(filepath.Join(kept, filepath.Base(c.Broker(leader).LocalFiles("orders", 0, "*.log")[0])))
	harness.Check(t, err)
	overwrite(t, c.Broker(leader), places[leader], sound[places[leader]:][:len(rotten)])
	c.AwaitInSync("orders")
	c.ExpectEqualReplicas("orders")
	c.Verify(ledger)
	harness.Eventually(t, "it is deleted", func() error {
		if _, err := os.Stat(kept); err == nil {
			return fmt.Errorf("%s is still there", kept)
		}
		return nil
	})
}

const rotten = "\x00\x01rot"

// rot spoils the records of a replica's first batch.
func rot(t *testing.T, b *harness.Broker) { overwrite(t, b, 200, []byte(rotten)) }

func overwrite(t *testing.T, b *harness.Broker, at int64, data []byte) {
	f, err := os.OpenFile(b.LocalFiles("orders", 0, "*.log")[0], os.O_RDWR, 0)
	harness.Check(t, err)
	defer f.Close()
	_, err = f.WriteAt(data, at)
	harness.Check(t, err)
}

func expectCopiedAgain(t *testing.T, c *harness.Cluster, b *harness.Broker, ledger *harness.Ledger) {
	harness.Eventually(t, "the damaged log has been dropped", func() error {
		if restarts := b.Metric("firn_log_restarts_total"); restarts != 1 {
			return fmt.Errorf("it has restarted %v times", restarts)
		}
		return nil
	})
	c.AwaitInSync("orders")
	c.ExpectEqualReplicas("orders")
	c.MoveLeader("orders", 0, b)
	c.Verify(ledger)
}

func TestOneDamagedLogDoesNotBlockTheElectionAfterAllCrash(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{})
	ledger := c.NewTopicOn("orders", [][]int32{{1, 2, 3}}, harness.SegmentPerBatch(), harness.Settings{"remote.storage.enable": "false"})
	ledger.Produce(t, c.Client(), harness.Load{Batches: 5, Records: 1, Size: 100})
	c.Kill()
	harness.Check(t, os.Remove(c.Broker(3).LocalFiles("orders", 0, "*.log")[0]))
	// Broker 3 comes last, so that it is still in the ISR, whatever the leases do.
	c.Start(c.Broker(1), c.Broker(2))
	c.Broker(3).Start()
	c.AwaitInSync("orders")
	c.Verify(ledger)
	c.ExpectEqualReplicas("orders")
}
