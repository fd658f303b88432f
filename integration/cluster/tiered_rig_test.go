package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// tieredRig is a cluster on MinIO in which each broker has a store proxy of its
// own, and rolls its segments at other offsets than its peers do.
type tieredRig struct {
	*harness.Cluster
	t          *testing.T
	partitions int // of a topic
	stores     map[int32]*storeproxy.Proxy
	producer   *kgo.Client
}

// newTieredRig does not start the brokers. Tests share the drivers out by name.
func newTieredRig(t *testing.T, spec harness.ClusterSpec) *tieredRig {
	t.Helper()
	if spec.Bucket == nil {
		drivers := harness.Drivers()
		spec.Bucket = harness.SharedMinIO(t).NewBucket(t, drivers[crc32.ChecksumIEEE([]byte(t.Name()))%uint32(len(drivers))])
	}
	r := &tieredRig{t: t, partitions: harness.Size(3, 50), stores: map[int32]*storeproxy.Proxy{}}
	for id := range int32(cmp.Or(spec.Brokers, 3)) { // before the brokers, so as to outlast them
		r.stores[id+1] = storeproxy.Start(t, spec.Bucket.Server.Addr)
	}
	spec.Settings = harness.Settings{"auto.leader.rebalance.enable": "false", "log.index.interval.bytes": "0"}.With(spec.Settings)
	r.Cluster = harness.NewCluster(t, spec)
	for _, b := range r.Brokers {
		b.Settings["remote.storage.endpoint"] = r.stores[b.ID].URL
	}
	r.sizeSegments(1)
	r.producer = r.Client()
	return r
}

// sizeSegments has each broker roll after some multiple of scale batches.
func (r *tieredRig) sizeSegments(scale int) {
	batches := []int{4, 5, 7, 6}
	for i, b := range r.Brokers {
		b.Settings["log.index.size.max.bytes"] = harness.SegmentsOf(scale * batches[i])["segment.index.bytes"]
	}
}

func startTieredRig(t *testing.T, spec harness.ClusterSpec) *tieredRig {
	t.Helper()
	r := newTieredRig(t, spec)
	r.Start()
	return r
}

// startUnderLoad starts a cluster whose controller is broker 1, and a workload on
// the topic "orders". It returns once every partition has records in the bucket.
func startUnderLoad(t *testing.T, spec harness.ClusterSpec) (*tieredRig, *harness.Workload) {
	t.Helper()
	r := newTieredRig(t, spec)
	r.sizeSegments(harness.Size(2, 6))
	r.Start(r.Broker(1))
	r.Controller()
	r.Start()
	ledger := r.topic("orders", ledInTurn(0), harness.EvictAtOnce())
	w := r.StartWorkload(ledger, harness.Pace{Every: harness.Size(80*time.Millisecond, 200*time.Millisecond)})
	r.awaitTieredPast("orders", ledger.Start())
	return r, w
}

// trickle starts a workload that is slow enough for the shortest segments.
func (r *tieredRig) trickle(ledger *harness.Ledger) *harness.Workload {
	r.t.Helper()
	return r.StartWorkload(ledger, harness.Pace{Every: harness.Size(150*time.Millisecond, time.Second)})
}

// A leaderPlan gives each partition one of brokers 1 to 3.
type leaderPlan func(partition int32) int32

func allLedBy(id int32) leaderPlan { return func(int32) int32 { return id } }

// ledInTurn spreads the leaders, and gives every partition another in each round.
func ledInTurn(round int) leaderPlan {
	return func(partition int32) int32 { return (partition+int32(round))%3 + 1 }
}

func (plan leaderPlan) replicas(partitions int) (replicas [][]int32) {
	for partition := range int32(partitions) {
		leader := plan(partition)
		replicas = append(replicas, []int32{leader, leader%3 + 1, (leader+1)%3 + 1})
	}
	return replicas
}

func (r *tieredRig) topic(name string, plan leaderPlan, settings ...harness.Settings) *harness.Ledger {
	r.t.Helper()
	return r.NewTopicOn(name, plan.replicas(r.partitions), settings...)
}

// write adds n batches of one record to every partition.
func (r *tieredRig) write(ledger *harness.Ledger, n int) {
	r.t.Helper()
	ledger.Produce(r.t, r.producer, harness.Load{Batches: n, Records: 1, Size: 200})
}

// lead moves all of a topic's leaders at once.
func (r *tieredRig) lead(topic string, plan leaderPlan) {
	r.t.Helper()
	r.place(topic, plan.replicas(len(r.Partitions(topic))))
}

// place gives each partition these replicas, and has the first of them elected.
func (r *tieredRig) place(topic string, replicas [][]int32) {
	r.t.Helper()
	var moves kadm.AlterPartitionAssignmentsReq
	var all kadm.TopicsSet
	for partition, ids := range replicas {
		moves.Assign(topic, int32(partition), ids)
		all.Add(topic, int32(partition))
	}
	moved, err := r.Admin().AlterPartitionAssignments(harness.Context(r.t), moves)
	harness.Check(r.t, errors.Join(err, moved.Error()))
	harness.Eventually(r.t, "the leaders of "+topic+" have moved", func() error {
		ctx, cancel := context.WithTimeout(r.t.Context(), harness.Patience)
		defer cancel()
		elected, err := r.Admin().ElectLeaders(ctx, kadm.ElectPreferredReplica, all)
		for partition, p := range r.Partitions(topic) {
			if want := replicas[partition]; p.Leader != want[0] || !slices.Equal(p.Replicas, want) {
				return errors.Join(fmt.Errorf("partition %d is %+v", partition, p), err, elected[topic][int32(partition)].Err)
			}
		}
		return nil
	})
}

// ledBy splits a topic's partitions into those that b leads and the rest.
func (r *tieredRig) ledBy(b *harness.Broker, topic string) (led, rest []int32) {
	r.t.Helper()
	for partition, p := range r.AwaitInSync(topic) {
		if p.Leader == b.ID {
			led = append(led, int32(partition))
		} else {
			rest = append(rest, int32(partition))
		}
	}
	if len(led) == 0 {
		r.t.Fatalf("broker %d leads no partition of %s", b.ID, topic)
	}
	return led, rest
}

// tieredEnds returns the offset after each partition's last in the bucket.
func (r *tieredRig) tieredEnds(topic string) harness.Offsets {
	r.t.Helper()
	ends := r.Offsets(topic, harness.LatestTiered)
	for partition := range ends {
		ends[partition]++
	}
	return ends
}

// awaitTieredPast waits until the bucket holds each of these offsets.
func (r *tieredRig) awaitTieredPast(topic string, offsets harness.Offsets) {
	r.t.Helper()
	r.awaitAbove(topic, "the tiered end", offsets, r.tieredEnds)
}

func (r *tieredRig) awaitAbove(topic, what string, floor harness.Offsets, look func(topic string) harness.Offsets) {
	r.t.Helper()
	harness.Eventually(r.t, what+" of "+topic+" has risen", func() error {
		now := look(topic)
		for partition, offset := range floor {
			if now[partition] <= offset {
				return fmt.Errorf("in partition %d it is %d, not above %d", partition, now[partition], offset)
			}
		}
		return nil
	})
}

func (r *tieredRig) logStarts(topic string) harness.Offsets {
	r.t.Helper()
	return r.Offsets(topic, harness.Earliest)
}

func (r *tieredRig) expectOffsets(what string, got, want harness.Offsets) {
	r.t.Helper()
	if !maps.Equal(got, want) {
		r.t.Fatalf("%s are %v, want %v", what, got, want)
	}
}

// awaitLocal waits until check accepts the base offsets of the segments that
// each of these brokers has of each partition.
func (r *tieredRig) awaitLocal(topic, what string, brokers []*harness.Broker, check func(partition int32, bases []int64) bool) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() error {
		for _, b := range brokers {
			for partition := range int32(r.partitions) {
				if bases := b.LocalSegments(topic, partition); len(bases) == 0 || !check(partition, bases) {
					return fmt.Errorf("broker %d has partition %d of %s in segments at %v", b.ID, partition, topic, bases)
				}
			}
		}
		return nil
	})
}

// awaitEvicted waits until the leaders have uploaded their closed segments, and
// these brokers keep no segment that the bucket holds whole.
func (r *tieredRig) awaitEvicted(topic string, brokers ...*harness.Broker) {
	r.t.Helper()
	r.AwaitUploaded(topic)
	tiered := r.tieredEnds(topic)
	r.awaitLocal(topic, "the replicas have evicted what is in the bucket", brokers, func(partition int32, bases []int64) bool {
		return len(bases) == 1 || bases[1] > tiered[partition]
	})
}

// finish ends a workload, once every partition takes writes, and checks its topic.
func (r *tieredRig) finish(w *harness.Workload) {
	r.t.Helper()
	w.AwaitWrites()
	w.Finish()
	r.expectIntact(w.Ledger)
}

// expectIntact checks that the replicas, the bucket and the ledger all agree.
func (r *tieredRig) expectIntact(ledger *harness.Ledger) {
	r.t.Helper()
	r.ExpectEqualReplicas(ledger.Topic)
	r.AwaitUploaded(ledger.Topic)
	r.expectBucketAgrees(ledger.Topic)
	r.Verify(ledger)
}

// objectsOf matches the requests for a topic's keys whose names match a pattern.
func objectsOf(topic, pattern string) storeproxy.Match {
	return storeproxy.Key(`/topics/` + regexp.QuoteMeta(topic) + `-[\w-]{22}/\d+/` + pattern)
}

// until waits for a condition that needs no words beyond what.
func (r *tieredRig) until(what string, holds func() bool) {
	r.t.Helper()
	harness.Eventually(r.t, what, func() error {
		if !holds() {
			return errors.New("it is not so")
		}
		return nil
	})
}

func (r *tieredRig) awaitLogged(b *harness.Broker, words string) {
	r.t.Helper()
	r.until(fmt.Sprintf("broker %d logs %q", b.ID, words), func() bool { return strings.Contains(b.Log(), words) })
}

// throughout keeps a fault in place for a time, and repeats a check meanwhile.
func throughout(d time.Duration, check func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(d / 20) {
		check()
	}
}
