package compat

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// Each broker leads a third of the partitions, and its cache has less than a block for each.
func TestClientGroupReplaysColdPartitionsFromADateAndNoneStarves(t *testing.T) {
	harness.OnlyFull(t)
	const topic, width, members = "replay", 100, 2
	replay := harness.CompileJava(t, harness.KafkaVersion, "testdata/Replay.java")
	store := storeproxy.Start(t, harness.SharedMinIO(t).Addr)
	c := startCluster(t, harness.Settings{"remote.storage.endpoint": store.URL, "remote.storage.cache.bytes": strconv.Itoa(32 << 20)})

	replicas := make([][]int32, width)
	for i := range replicas {
		replicas[i] = []int32{c.Brokers[i%len(c.Brokers)].ID}
	}
	ledger := c.NewTopicOn(topic, replicas, harness.Settings{"segment.bytes": strconv.Itoa(4 << 20)}, harness.EvictAtOnce())
	producer, quarterMiB := c.Client(), harness.Load{Records: 16, Size: 16 << 10}
	quarterMiB.Batches = 2
	ledger.Produce(t, producer, quarterMiB)
	date, from := time.Now(), ledger.End()
	quarterMiB.Batches = 24
	ledger.Produce(t, producer, quarterMiB)
	end := ledger.End()
	c.MakeCold(topic)
	store.SetLink(storeproxy.S3Like())

	group := startLogged(t, replay(t, c.Addr, topic, strconv.Itoa(members), strconv.FormatInt(date.UnixMilli(), 10)))
	// Only a wait in which nothing comes is too long.
	for read, due := 0, int(sum(end)-sum(from)); read < due; {
		harness.Eventually(t, "the group reads on", func() error {
			if !group.Running() {
				t.Fatal("the group has ended")
			}
			before := read
			if read = strings.Count(group.Stdout(), "\n"); read == before {
				return fmt.Errorf("it has read %d records of %d", read, due)
			}
			time.Sleep(100 * time.Millisecond) // Each look copies all that was printed.
			return nil
		})
	}
	awaitOffsets(t, &c.Endpoint, topic, end)

	// A member's fetches from one broker are independent of all others, so each is a race of its own.
	type lane struct{ member, broker int32 }
	next, leads := maps.Clone(from), map[lane]float64{}
	var worst float64
	for line := range strings.Lines(group.Stdout()) {
		var member, partition int32
		var offset, key int64
		if _, err := fmt.Sscan(line, &member, &partition, &offset, &key); err != nil || offset != next[partition] || key != offset {
			t.Fatalf("got %q where offset %d was due: %v", line, next[partition], err)
		}
		next[partition]++
		l := lane{member, replicas[partition][0]}
		if offset == from[partition] {
			worst = max(worst, leads[l])
		}
		leads[l] = max(leads[l], float64(next[partition]-from[partition])/float64(end[partition]-from[partition]))
	}
	if !maps.Equal(next, end) {
		t.Errorf("the group read up to %v, not %v", next, end)
	}
	t.Logf("no partition had delivered more than %.0f%% when the last beside it began", 100*worst)
	if worst > 0.5 {
		t.Error("a partition had delivered nothing when another had delivered over half")
	}
}
