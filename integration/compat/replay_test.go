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

// Each broker leads a third of the partitions, and its cache holds less than a third of their records.
func TestClientGroupReplaysColdPartitionsFromADateAndNoneStarves(t *testing.T) {
	harness.OnlyFull(t)
	const topic, width, members = "replay", 100, 2
	replay := harness.CompileJava(t, harness.KafkaVersion, "testdata/Replay.java")
	store := storeproxy.Start(t, harness.SharedMinIO(t).Addr)
	c := startCluster(t, harness.Settings{"remote.storage.endpoint": store.URL, "remote.storage.cache.bytes": strconv.Itoa(64 << 20)})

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

	// A member's fetches from one broker are independent of all others, so only the
	// partitions of such a lane take turns with each other.
	type lane struct{ member, broker int32 }
	next, lanes := maps.Clone(from), map[lane][]int32{}
	for line := range strings.Lines(group.Stdout()) {
		var member, partition int32
		var offset, key int64
		if _, err := fmt.Sscan(line, &member, &partition, &offset, &key); err != nil || offset != next[partition] || key != offset {
			t.Fatalf("got %q where offset %d was due: %v", line, next[partition], err)
		}
		next[partition]++
		l := lane{member, replicas[partition][0]}
		lanes[l] = append(lanes[l], partition)
	}
	if !maps.Equal(next, end) {
		t.Errorf("the group read up to %v, not %v", next, end)
	}
	for l, turns := range lanes {
		// No partition waits for another's download, so one slow GET can span half the replay.
		if first, later := longestWaits(turns); first > len(turns)/2 || later > len(turns)*4/5 {
			t.Errorf("%+v: of %d records, a partition waited for %d before its first, and one for %d between two", l, len(turns), first, later)
		}
	}
}

// longestWaits takes the partition of each record in turn. It returns the most records
// that came before a partition's first, and between two of one partition's.
func longestWaits(turns []int32) (first, later int) {
	last := map[int32]int{}
	for i, p := range turns {
		if before, begun := last[p]; begun {
			later = max(later, i-before-1)
		} else {
			first = i
		}
		last[p] = i
	}
	return first, later
}
